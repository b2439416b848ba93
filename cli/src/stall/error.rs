//! Why a job cannot be asked.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no process {0} on this host; run this where the rank or its launcher runs")]
    NoProcess(u32),

    #[error("cannot look into process {0}: only the job's own user can ask")]
    Denied(u32),

    #[error("process {pid} is no rank on rucx, and has started none on this host; {others}")]
    NoRanks { pid: u32, others: String },

    #[error("cannot read /proc: {0}")]
    Proc(#[from] io::Error),
}
