//! Whether a job asks for pml/monitoring, which Open MPI loads only if the list of PMLs allows it.
//!
//! The component does nothing unless it is enabled, so a mention is reason enough to list it.

use std::env;

use rucx_params::FILE_LISTS;

use super::{files, settings};
use crate::command_line::CommandLine;
use crate::open_mpi::{self, OpenMpi};

const ENABLE: &str = "pml_monitoring_enable";

pub fn is_wanted(ompi: &OpenMpi, line: &mut CommandLine) -> bool {
    let (enable, pml) = (open_mpi::variable(ENABLE), open_mpi::variable("pml"));
    let (mut is_mentioned, mut is_excluded) = (env::var_os(&enable).is_some(), false);
    settings::read(line, |name, value| {
        let value = value.unwrap_or_default().trim();
        let mut names = value.trim_start_matches('^').split(',').map(str::trim);
        let is_listed = name == pml && names.any(|name| name == "monitoring");
        is_excluded |= is_listed && value.starts_with('^');
        is_mentioned |= is_listed || name == enable;
    });
    let mut lists = files::named_by(line);
    lists.extend(FILE_LISTS.iter().filter_map(|list| ompi.value(list).ok()));
    !is_excluded && (is_mentioned || files::any_mentions(&lists, |word| word.contains(ENABLE)))
}
