//! Whether a job asks for pml/monitoring, which Open MPI loads only if the list of PMLs allows it.
//!
//! The component does nothing unless it is enabled, so a mention is reason enough to list it.

use std::path::Path;
use std::{env, fs};

use rucx_params::FILE_LISTS;

use super::settings;
use crate::command_line::CommandLine;
use crate::open_mpi::{self, OpenMpi};

const ENABLE: &str = "pml_monitoring_enable";
/// The launcher's options that name parameter files.
const FILE_OPTIONS: [&str; 2] = ["tune", "am"];

pub fn is_wanted(ompi: &OpenMpi, line: &mut CommandLine) -> bool {
    let (enable, pml) = (open_mpi::variable(ENABLE), open_mpi::variable("pml"));
    let (mut is_mentioned, mut is_excluded) = (env::var_os(&enable).is_some(), false);
    let mut lists = Vec::from_iter(FILE_LISTS.iter().filter_map(|list| ompi.value(list).ok()));
    let mut note = |name: &str, value: Option<&str>| {
        let value = value.unwrap_or_default().trim();
        let mut names = value.trim_start_matches('^').split(',').map(str::trim);
        let is_listed = name == pml && names.any(|name| name == "monitoring");
        is_excluded |= is_listed && value.starts_with('^');
        is_mentioned |= is_listed || name == enable;
        if name.starts_with(&open_mpi::variable("mca_base_")) && name.contains("_file") {
            lists.push(value.to_owned());
        }
    };
    settings::read_application_file(line, &mut note);
    settings::rewrite(line, |name, value| {
        note(name, value);
        None
    });
    for context in line.contexts() {
        let named = FILE_OPTIONS
            .iter()
            .flat_map(|option| context.values(option));
        lists.extend(named.map(|list| list.to_string_lossy().into_owned()));
    }
    let mut files = lists.iter().flat_map(|list| list.split(','));
    !is_excluded && (is_mentioned || files.any(mentions_it))
}

fn mentions_it(file: &str) -> bool {
    let sets_it = |line: &str| {
        line.split('#')
            .next()
            .is_some_and(|code| code.contains(ENABLE))
    };
    // Opening a FIFO would block.
    Path::new(file).is_file()
        && fs::read(file).is_ok_and(|text| String::from_utf8_lossy(&text).lines().any(sets_it))
}
