//! Collectives over teams and active sets. Each takes a number of rounds that grows with the
//! logarithm of the members', except an exchange of long blocks between all.
//!
//! `routines` checks a call's arguments and picks one of the engine's schedules, which `channel` runs.

mod channel;
mod flag_barrier;
mod routines;

pub use channel::{PeChannel, receive, send};
pub use routines::{Collective, Collectives};
