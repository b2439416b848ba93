//! Open MPI 4.1's launcher has two ways to be told, `-x` and a list, and refuses a job that uses both.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use crate::command_line::CommandLine;
use crate::error::Error;
use crate::open_mpi::{ENV_LIST, ENV_LIST_DELIMITER, OpenMpi};
use crate::preload::Addition;

pub fn to_ranks(
    ompi: &OpenMpi,
    line: &mut CommandLine,
    launcher: &mut Command,
    names: &[String],
    additions: &[Addition],
) -> Result<(), Error> {
    if let Some(list) = ompi.configured(ENV_LIST).ok().flatten() {
        line.set_default(ENV_LIST, list);
    }
    // A `-x` on the command line does not reach the programs of an application file.
    if let Some(in_file) = line.application_file() {
        let mut contexts = line.contexts().iter().chain(&in_file);
        if contexts.any(|context| context.value("x").is_some()) {
            leave_to_file(launcher, names, additions);
            return Ok(());
        }
        line.set_default(ENV_LIST, "");
    }
    if line.sets_for_job(ENV_LIST) {
        return extend_list(ompi, line, names, additions);
    }
    for context in line.contexts_mut() {
        names.iter().for_each(|name| context.export_first(name));
        for addition in additions {
            let assignment = addition.assignment(context.values("x"));
            context.export_last(assignment);
        }
    }
    Ok(())
}

/// Sets the variables for the launcher, whose local ranks inherit them, and tells the user the rest.
fn leave_to_file(launcher: &mut Command, names: &[String], additions: &[Addition]) {
    for addition in additions {
        let existing = env::var_os(addition.variable);
        launcher.env(addition.variable, addition.after(existing.as_deref()));
    }
    let added = additions.iter().map(|addition| addition.variable);
    let all: Vec<_> = names.iter().map(String::as_str).chain(added).collect();
    eprintln!(
        "rucx: other hosts get {} only where a line of the application file has `-x NAME` for it",
        all.join(", ")
    );
}

fn extend_list(
    ompi: &OpenMpi,
    line: &mut CommandLine,
    names: &[String],
    additions: &[Addition],
) -> Result<(), Error> {
    let typed = line.mca_values(ENV_LIST_DELIMITER).next().cloned();
    let delimiter = typed
        .or_else(|| ompi.configured(ENV_LIST_DELIMITER).ok().flatten())
        .unwrap_or_else(|| ";".into());
    let is_delimiter = |byte: &u8| delimiter.as_bytes() == [*byte];
    for list in line.mca_values(ENV_LIST) {
        // The last item of a name wins, so plain names go before the user's and additions after.
        let mut items: Vec<_> = names.iter().map(OsString::from).collect();
        items.push(list.clone());
        for addition in additions {
            let given = list.as_bytes().split(is_delimiter).map(OsStr::from_bytes);
            let item = addition.assignment(given);
            if item.as_bytes().iter().any(is_delimiter) {
                return Err(Error::DelimiterInValue(item));
            }
            items.push(item);
        }
        *list = items.join(&delimiter);
    }
    Ok(())
}
