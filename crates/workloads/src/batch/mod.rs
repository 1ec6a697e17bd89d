//! Batch jobs that use every cycle they get, and count their work in small equal units.

mod compute;
mod heap;
mod job;
mod phases;
mod progress;

pub use compute::compute_unit;
pub use job::{DEFAULT_HEAP, DEFAULT_PHASE, Job, Noise, start};
pub use phases::Phase;
pub use progress::Progress;
