//! Collectives over teams and active sets.
//!
//! `routines` checks a call's arguments, and the `circle` of its PEs runs it on the engine's schedules.

mod circle;
mod flag_barrier;
mod messages;
mod routines;
mod strided;

pub use circle::Circle;
pub use messages::{receive, send};
pub use routines::{Collective, Collectives};
