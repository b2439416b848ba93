//! What can go wrong in a measurement.

use std::io;
use std::path::PathBuf;

use super::case::Test;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] rucx::Error),
    #[error("cannot run the partner process: {0}")]
    Partner(io::Error),
    #[error("the peer is not a `rucx perf` of this release")]
    Stranger,
    #[error("the {0} test has delivered wrong bytes")]
    WrongBytes(Test),
    #[error("{0} exists; name another file for the plot, or remove it")]
    PlotExists(PathBuf),
    #[error("cannot write the plot to {0}: {1}")]
    Plot(PathBuf, io::Error),
    #[error("cannot write to standard output: {0}")]
    Output(io::Error),
}
