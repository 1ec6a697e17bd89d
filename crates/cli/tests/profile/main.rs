//! `cotenant partition profile`, with real processes.

mod bench;
mod endings;
mod input;
mod sweeps;
