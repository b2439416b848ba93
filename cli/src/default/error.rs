//! Why the default could not be changed. In each case the file is as it was.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find this user's parameter file; set HOME")]
    NoHome,

    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),

    #[error("cannot change {0}: {1}{advice}", advice = advice(.1))]
    Write(PathBuf, io::Error),

    #[error(
        "cannot write a trial copy of the parameter file: {0}; set TMPDIR to a writable directory"
    )]
    Trial(io::Error),

    #[error("{0} is not a regular file")]
    NotRegular(PathBuf),

    #[error(
        "{0} has other hard links, which a new file would leave behind; make them symbolic links"
    )]
    HardLinked(PathBuf),

    #[error("{0} holds zero bytes, as UTF-16 does, and Open MPI cannot read it; save it as UTF-8")]
    NotText(PathBuf),

    #[error(
        "{0}:{1}: the lines of `rucx default` lack their first or last comment; remove the rest by hand"
    )]
    Unpaired(PathBuf, usize),

    #[error("this Open MPI does not read {0}, but only {1}")]
    NotRead(PathBuf, String),

    #[error(
        "{file} cannot make rucx the default, as {name} would still be {value:?}, from {origin}; remove that setting"
    )]
    Overruled {
        file: PathBuf,
        name: String,
        value: String,
        origin: String,
    },
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "; that takes write access to it and to its directory, as its owner"
        }
        _ => "",
    }
}
