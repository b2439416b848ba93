//! Open MPI 5.0's launcher gives `-x` variables to no spawned job, and its releases disagree on
//! which of two settings of a name wins. So PMIx collects ours, and no name is set twice.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use crate::command_line::{CommandLine, assigned};
use crate::open_mpi::{self, ENV_LIST};
use crate::preload::Addition;

/// The variables of the launcher's own that PMIx gives to every job on every host.
const COLLECTED: &str = "PMIX_MCA_pmdl_ompi_include_envars";
const COLLECTED_BY_DEFAULT: &str = "OMPI_*,OPAL_*";

pub fn to_ranks(
    line: &mut CommandLine,
    launcher: &mut Command,
    names: &[String],
    additions: &[Addition],
) {
    let listed = listed_items(line);
    let in_file = line.application_file().unwrap_or_default();
    let assigns = |item: &OsStr, name: &str| assigned(item, name).is_some();

    let mut collected = env::var_os(COLLECTED).unwrap_or_else(|| COLLECTED_BY_DEFAULT.into());
    for name in names {
        if listed.iter().any(|item| assigns(item, name)) {
            continue;
        }
        let contexts = line.contexts().iter().chain(&in_file);
        let mut exported = contexts.flat_map(|context| context.values("x"));
        if !exported.any(|item| assigns(item, name)) {
            collected.push(format!(",{name}"));
            continue;
        }
        drop(exported);
        for context in line.contexts_mut() {
            if !context.exports(name) {
                context.export_first(name);
            }
        }
    }
    launcher.env(COLLECTED, collected);

    // The launcher itself must not preload anything, so these cannot be collected.
    for addition in additions {
        let name = addition.variable;
        for context in line.contexts_mut() {
            let items = listed.iter().map(AsRef::as_ref).chain(context.values("x"));
            let assignment = addition.assignment(items);
            context.remove_export(name);
            context.export_first(assignment);
        }
        if in_file.iter().any(|context| context.exports(name)) {
            eprintln!("rucx: `-x {name}` in the application file takes the place of rucx's {name}");
        }
    }
}

/// The `NAME[=VALUE]` items of `mca_base_env_list`. 5.0 takes no other delimiter, and no file.
fn listed_items(line: &mut CommandLine) -> Vec<OsString> {
    let inherited = env::var_os(open_mpi::variable(ENV_LIST));
    let typed = line.mca_values(ENV_LIST).map(|list| list.clone());
    let mut items = Vec::new();
    for list in inherited.into_iter().chain(typed) {
        let pieces = list.as_bytes().split(|&byte| byte == b';');
        items.extend(pieces.map(|item| OsStr::from_bytes(item).to_owned()));
    }
    items
}
