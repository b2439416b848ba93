//! Variables for the ranks. Those on other hosts get only what the launcher is told to forward.

mod orte;
mod prrte;

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use crate::command_line::{CommandLine, Context, assigned};
use crate::error::Error;
use crate::open_mpi::{OpenMpi, Series};
use crate::preload::Addition;

/// Gives every rank our own value of each of `names`, unless the user gives another, and each of
/// `additions` after what the user gives.
pub fn to_ranks(
    host: &OpenMpi,
    line: &mut CommandLine,
    launcher: &mut Command,
    names: &[String],
    additions: &[Addition],
) -> Result<(), Error> {
    if names.is_empty() && additions.is_empty() {
        return Ok(());
    }
    for context in line.contexts_mut() {
        extend_env_wrapper(context, additions);
    }
    match host.series {
        Series::V4_1 => orte::to_ranks(host, line, launcher, names, additions)?,
        Series::V5_0 => prrte::to_ranks(line, launcher, names, additions),
    }
    Ok(())
}

/// The `NAME=VALUE` that makes the addition, given the user's items of the form `NAME[=VALUE]`.
fn assignment<'a>(addition: &Addition, items: impl Iterator<Item = &'a OsStr>) -> OsString {
    let name = addition.variable;
    let last = items
        .filter(|&item| item == name || assigned(item, name).is_some())
        .last();
    let inherited = env::var_os(name);
    let existing = last.and_then(|item| assigned(item, name));
    let value = addition.after(existing.or(inherited.as_deref()));
    [name.as_ref(), value.as_os_str()].join(OsStr::new("="))
}

/// `env LD_PRELOAD=... ./app` replaces whatever the launcher has set.
fn extend_env_wrapper(context: &mut Context, additions: &[Addition]) {
    for word in context.wrapper_assignments() {
        for addition in additions {
            if assigned(word, addition.variable).is_some() {
                *word = assignment(addition, [word.as_os_str()].into_iter());
            }
        }
    }
}
