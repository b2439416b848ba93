//! What makes the loader preload the library with the OpenSHMEM routines that Open MPI lacks.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::command_line::assigned;
use crate::error::Error;

pub const LIBRARY: &str = "librucx_preload.so";

/// An entry for one of the loader's list variables.
pub struct Addition {
    pub variable: &'static str,
    pub entry: OsString,
}

impl Addition {
    /// `existing` with the entry at its end; applying it twice changes nothing.
    pub fn after(&self, existing: Option<&OsStr>) -> OsString {
        // An empty entry would stand for the working directory.
        let Some(existing) = existing.filter(|list| !list.is_empty()) else {
            return self.entry.clone();
        };
        let mut entries = existing.as_bytes().split(|&byte| byte == b':');
        if entries.any(|entry| entry == self.entry.as_bytes()) {
            existing.to_owned()
        } else {
            [existing, &self.entry].join(OsStr::new(":"))
        }
    }

    /// The `NAME=VALUE` that makes the addition, given the user's items of the form `NAME[=VALUE]`.
    pub fn assignment<'a>(&self, items: impl Iterator<Item = &'a OsStr>) -> OsString {
        let name = self.variable;
        let last = items
            .filter(|&item| item == name || assigned(item, name).is_some())
            .last();
        let inherited = env::var_os(name);
        let existing = last.and_then(|item| assigned(item, name));
        let value = self.after(existing.or(inherited.as_deref()));
        [name.as_ref(), value.as_os_str()].join(OsStr::new("="))
    }
}

/// The additions that preload that library from the directory of the components.
pub fn additions(directory: &Path) -> Result<Vec<Addition>, Error> {
    let library = directory.join(LIBRARY);
    if !library.exists() {
        return Err(Error::NoPreload(library));
    }
    let addition = |variable, entry: &OsStr| Addition {
        variable,
        entry: entry.to_owned(),
    };
    let holds = |byte| directory.as_os_str().as_bytes().contains(&byte);
    // Neither variable has an escape: LD_PRELOAD splits at spaces, LD_LIBRARY_PATH at semicolons.
    match (holds(b' '), holds(b';')) {
        (false, _) => Ok(vec![addition("LD_PRELOAD", library.as_ref())]),
        (true, false) => Ok(vec![
            addition("LD_PRELOAD", LIBRARY.as_ref()),
            addition("LD_LIBRARY_PATH", directory.as_ref()),
        ]),
        (true, true) => Err(Error::CannotPreload(library)),
    }
}
