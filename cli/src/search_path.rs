//! Open MPI's component search path.
//!
//! Setting the path replaces the default, the first file of a name wins, and the search stops at
//! the first directory that does not exist.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, Listing, OPAL_COMPONENT_PATH};
use crate::series::Series;

// Open MPI expands these on each host, to its own directory and to `~/.openmpi/components`.
pub const SYSTEM: &str = "SYSTEM_DEFAULT";
pub const USER: &str = "USER_DEFAULT";

/// The variable of PMIx's own search path, and a value for it, if the user has given none.
///
/// Where mpirun copies Open MPI's path there, PMIx would warn of every file in it. PMIx
/// searches its own directories whatever this says, so it names none. An empty value would not
/// survive the command line of the launcher's daemons.
pub fn for_pmix(series: Series) -> Option<(&'static str, &'static str)> {
    const VARIABLE: &str = "PMIX_MCA_mca_base_component_path";
    (series.shares_path_with_pmix && env::var_os(VARIABLE).is_none()).then_some((VARIABLE, ":"))
}

/// Keeps the path of `rucx env`, or of a parameter file that Open MPI 5.0 has put in the ranks'
/// environment, from outranking the one that has been given to this launcher.
pub fn let_launcher_decide(launcher: &mut Command) {
    let [plain, outranking] = [COMPONENT_PATH, OPAL_COMPONENT_PATH].map(open_mpi::variable);
    let given = launcher
        .get_envs()
        .find(|(name, _)| *name == plain.as_str());
    match given.and_then(|(_, path)| path).map(OsStr::to_owned) {
        Some(path) => launcher.env(outranking, path),
        None => launcher.env_remove(outranking),
    };
}

/// The path in a listing of the framework `mca`. It is empty if it is the default.
pub fn listed(listing: &Listing) -> Result<&OsStr, Error> {
    let field = |name| listing.field(&format!("mca:mca:base:param:{COMPONENT_PATH}:{name}"));
    match field("source")? == "default" {
        true => Ok(OsStr::new("")),
        false => field("value"),
    }
}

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
