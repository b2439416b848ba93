//! What can keep `rucx compare` from a result.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    SetUp(String),

    #[error(
        "`rucx compare` starts jobs with mpirun, and cannot wrap {0}; inside the allocation, give it the mpirun line"
    )]
    OtherLauncher(PathBuf),

    #[error("the line names no program; give mpirun's options, then the program and its arguments")]
    NoProgram,

    #[error(
        "--report would slow only rucx's runs; take it off the line, and record with `rucx run` afterwards"
    )]
    Report,

    #[error(
        "the program calls mpirun itself, so that one launcher ran inside another (see {0}); \
         give the mpirun line itself, as in `rucx compare -- mpirun -n 2 ./app`"
    )]
    Recursive(PathBuf),

    #[error(
        "the program ran as {count} jobs of one rank each (see {errors}), as happens when it was built for another \
         Open MPI than the launcher's; `ldd PROGRAM` shows its libmpi: start it with the mpirun of that \
         Open MPI, or rebuild it with this one's mpicc"
    )]
    SeparateJobs { count: usize, errors: PathBuf },

    #[error("{0} has files in it already; give --output a new or empty directory")]
    Occupied(PathBuf),

    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),

    #[error("cannot give standard input to the next run: {0}")]
    Input(io::Error),

    #[error("cannot run {0}: {1}")]
    Launch(PathBuf, io::Error),

    #[error("cannot watch for Ctrl-C: {0}")]
    Signals(io::Error),

    #[error("there is nothing to compare rucx with: this Open MPI has no {0}")]
    NoPeers(String),

    #[error("the comparison was interrupted")]
    Interrupted,

    #[error("the job did not work both with rucx and with a peer")]
    NoComparison,
}
