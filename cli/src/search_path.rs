//! Open MPI's component search path.
//!
//! Setting the path replaces the default, the first file of a name wins, and the search stops at
//! the first directory that does not exist.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::error::Error;

// Open MPI expands these on each host, to its own directory and to `~/.openmpi/components`.
const SYSTEM: &str = "SYSTEM_DEFAULT";
const USER: &str = "USER_DEFAULT";

/// `existing` with `ours` and the default directories added; applying it twice changes nothing.
pub fn including(ours: &Path, existing: &OsStr) -> Result<OsString, Error> {
    let mut directories: Vec<PathBuf> = env::split_paths(existing)
        .filter(|directory| !directory.as_os_str().is_empty() && directory != ours)
        .collect();
    for default in [SYSTEM, USER].map(PathBuf::from) {
        if !directories.contains(&default) {
            directories.push(default);
        }
    }
    // Ours precede any directory that may be missing or hold an older rucx. They follow Open MPI's
    // own where that comes first, so that a host without rucx can still run other jobs.
    let position = usize::from(directories[0] == Path::new(SYSTEM));
    directories.insert(position, ours.to_owned());
    env::join_paths(directories).map_err(|_| Error::ColonInPath(ours.to_owned()))
}
