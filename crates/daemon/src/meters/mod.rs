//! The counters behind the bandwidth controller, and the choice between it and paired pauses.
//!
//! Reading a counter may interrupt another CPU and wait for it, so the loop never does. A *reader*
//! thread reads them in rounds and posts each round on a *board*, from which the loop copies it.
//! The control thread's [`Watch`] owns the reader, and the loop's [`Meters`] tell it when to work.

mod board;
mod choice;
mod reader;
mod task;
mod watch;

pub(crate) use board::Meters;
pub(crate) use choice::Choice;
pub use choice::Interference;
pub(crate) use task::TaskMeter;
pub(crate) use watch::Watch;

use cotenant_base::Nanos;

/// Anyone may ask for the status, so for this long it is answered with the same figures.
const STATUS_AGE: Nanos = Nanos::from_millis(1000);
