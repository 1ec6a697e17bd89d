//! The model against theory and against the paper's inputs, and the policies under faults.

mod bandwidth;
mod faults;
mod hardware;
mod his;
mod hybrid;
mod pauses;
mod queueing;
mod rig;
mod runs;
mod spy;
