//! `rucx stall`: what the ranks of a running job on this host wait for.

mod command;
mod cycles;
mod error;
mod processes;
mod ranks;
mod text;

pub use self::command::{Options, run};
pub use self::error::Error;
