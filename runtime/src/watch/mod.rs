//! Looks at the calls that wait: for the report of a stall, for `rucx stall`, and for the job's report.

mod answer;
mod blocked;
mod polling;
mod stall;
mod watcher;

pub(crate) use blocked::StallTimer;
pub use stall::{Explain, Need, Stall};
pub(crate) use watcher::Watcher;
