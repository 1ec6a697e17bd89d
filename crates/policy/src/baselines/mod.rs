//! The policies that Caladan is compared with. They use only what a policy outside this crate can.

mod clock;
mod elfen;
mod heracles;
mod metronome;
mod parties;
mod partition;
mod roster;
mod shenango;
mod static_split;

pub(crate) use elfen::{Borrow, Elfen};
pub(crate) use heracles::Heracles;
pub(crate) use parties::Parties;
pub(crate) use partition::mask;
pub(crate) use shenango::Shenango;
pub(crate) use static_split::Static;
