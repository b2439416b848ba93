//! What takes this installation out of the environment.
//!
//! It needs no Open MPI, since the shell may have dropped that, or switched to one without a build.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::shell::Change;
use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN, OPAL_COMPONENT_PATH, OpenMpi};
use crate::search_path::{SYSTEM, USER};
use crate::{install, preload};

pub fn changes() -> Result<Vec<Change>, Error> {
    let builds = install::prefix()?.join(install::BUILDS);
    let is_ours = |entry: &Path| entry.starts_with(&builds) || entry == Path::new(preload::LIBRARY);
    let path = open_mpi::variable(OPAL_COMPONENT_PATH);
    let change = |variable: &str| {
        let list = env::var_os(variable)?;
        let (ours, rest): (Vec<_>, Vec<_>) = env::split_paths(&list).partition(|it| is_ours(it));
        if ours.is_empty() {
            return None;
        }
        let is_needless = match variable == path {
            true => says_nothing_new(&rest),
            false => rest.is_empty(),
        };
        Some(Change {
            variable: variable.into(),
            value: (!is_needless).then(|| joined(&rest)),
        })
    };
    let variables = [&path, "LD_PRELOAD", "LD_LIBRARY_PATH"];
    Ok(variables.into_iter().filter_map(change).collect())
}

/// Whether Open MPI would search all these directories without the variable.
fn says_nothing_new(directories: &[PathBuf]) -> bool {
    let beneath = OpenMpi::of(MPIRUN).and_then(|ompi| ompi.configured_beneath(COMPONENT_PATH));
    let beneath = beneath.unwrap_or_else(|_| env::var_os(open_mpi::variable(COMPONENT_PATH)));
    let mut known: Vec<_> = env::split_paths(&beneath.unwrap_or_default()).collect();
    known.extend([SYSTEM, USER].map(PathBuf::from));
    directories
        .iter()
        .all(|directory| known.contains(directory))
}

fn joined(entries: &[PathBuf]) -> OsString {
    let entries: Vec<_> = entries.iter().map(|entry| entry.as_os_str()).collect();
    entries.join(OsStr::new(":"))
}
