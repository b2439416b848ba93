//! Variables for the ranks. Those on other hosts get only what the launcher is told to forward.

mod orte;
mod prrte;

use std::process::Command;

use crate::command_line::{CommandLine, Context, assigned};
use crate::error::Error;
use crate::open_mpi::OpenMpi;
use crate::preload::Addition;
use crate::search_path;
use crate::series::Runtime;

/// Gives every rank our own value of each of `names`, unless the user gives another, and each of
/// `additions` after what the user gives.
pub fn to_ranks(
    ompi: &OpenMpi,
    line: &mut CommandLine,
    launcher: &mut Command,
    names: &[String],
    additions: &[Addition],
) -> Result<(), Error> {
    search_path::let_launcher_decide(launcher);
    if names.is_empty() && additions.is_empty() {
        return Ok(());
    }
    for context in line.contexts_mut() {
        extend_env_wrapper(context, additions);
    }
    match ompi.series.runtime {
        Runtime::Orte => orte::to_ranks(ompi, line, launcher, names, additions)?,
        Runtime::Prrte => prrte::to_ranks(line, launcher, names, additions),
    }
    Ok(())
}

/// `env LD_PRELOAD=... ./app` replaces whatever the launcher has set.
fn extend_env_wrapper(context: &mut Context, additions: &[Addition]) {
    for word in context.wrapper_assignments() {
        for addition in additions {
            if assigned(word, addition.variable).is_some() {
                *word = addition.assignment([word.as_os_str()].into_iter());
            }
        }
    }
}
