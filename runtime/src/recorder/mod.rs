//! This rank's part of the job's report, if the parameter `report` asks for one.

mod account;
mod adapters;
mod file;
mod life;
mod process;
mod timer;
mod traffic;

pub(crate) use life::{begin, end};
pub use process::is_recording;
pub(crate) use process::{Due, Recorder, blocked_time, rank_in_job, running, times};
pub use timer::Timer;
