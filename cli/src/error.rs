//! What can go wrong, each with what the user can do about it.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not on PATH; install Open MPI (on Debian: openmpi-bin) or load its environment module"
    )]
    NoOpenMpi(&'static str),

    #[error("the mpirun on PATH is not Open MPI's, which rucx needs; `mpirun --version` says: {0}")]
    OtherMpi(String),

    #[error("cannot run {0}: {1}")]
    Launch(&'static str, io::Error),

    #[error("ompi_info did not report its component path; it says: {0}")]
    NoComponentPath(String),

    #[error(
        "no build of rucx for Open MPI {series} in {root} (builds there: {builds}); \
         put a matching Open MPI on PATH, or run `make install` with this one on PATH"
    )]
    NoBuild {
        series: String,
        root: PathBuf,
        builds: String,
    },

    #[error("Open MPI cannot search {0}, whose name holds a colon; install rucx elsewhere")]
    ColonInPath(PathBuf),

    #[error("cannot find where this program is installed: {0}")]
    OwnPath(io::Error),

    #[error("cannot write to standard output: {0}")]
    Output(io::Error),
}
