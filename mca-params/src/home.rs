//! A `~` that no shell has expanded, as in `--option=~/dir`, in quotes or in a parameter file.

use std::env;
use std::path::{Path, PathBuf};

/// `path` with a leading `~` read as the home directory. `~user` and `./~` stay as they are, as
/// does every path of a user who has no home.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let expanded = || {
        let rest = path.strip_prefix("~").ok()?;
        Some(env::home_dir()?.join(rest))
    };
    expanded().unwrap_or_else(|| path.into())
}
