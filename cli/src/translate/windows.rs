//! The choice of the component for MPI windows.
//!
//! osc/rucx wins wherever it is loaded, so it need not be named. But a list that asks for ucx would
//! keep it out.

use super::selection::OURS;
use super::{files, settings};
use crate::command_line::CommandLine;
use crate::open_mpi::{self, OpenMpi};

const OSC: &str = "osc";
const UCX: &str = "ucx";

/// What takes the place of a list of components. `None` unless it asks for ucx.
fn translated(list: &str) -> Option<String> {
    let names = || list.split(',').map(str::trim);
    let asks_for_ucx = !list.trim().starts_with('^') && names().any(|name| name == UCX);
    let others = names().filter(|name| !["", UCX, OURS].contains(name));
    asks_for_ucx.then(|| Vec::from_iter([OURS].into_iter().chain(others)).join(","))
}

/// For a job whose PML is rucx.
pub fn select(ompi: &OpenMpi, line: &mut CommandLine) {
    let (wanted, mut is_settled) = (open_mpi::variable(OSC), false);
    settings::rewrite(line, |name, value| {
        let new = translated(value.filter(|_| name == wanted)?);
        is_settled |= new.is_none();
        new
    });
    settings::read_application_file(line, |name, value| {
        let Some(list) = value.filter(|_| name == wanted) else {
            return;
        };
        is_settled = true;
        if translated(list).is_some() {
            eprintln!(
                "rucx: the application file sets osc to {list}, and cannot be translated; write rucx there"
            );
        }
    });
    // Open MPI cannot be asked what these files choose, and the line would override them.
    if is_settled || files::any_mentions(&files::named_by(line), |word| word == OSC) {
        return;
    }
    let inherited = ompi.configured(OSC).ok().flatten().unwrap_or_default();
    if let Some(list) = translated(&inherited.to_string_lossy()) {
        line.set_default(OSC, list);
    }
}
