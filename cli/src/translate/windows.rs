//! The choice of the component for MPI windows.
//!
//! osc/rucx wins wherever it is loaded, so it need not be named. But a list that asks for ucx would
//! keep it out, and Open MPI 5.0's osc/ucx prints an error for each window even when it loses.

use super::selection::OURS;
use super::{files, settings};
use crate::command_line::CommandLine;
use crate::open_mpi::{self, OpenMpi};

const OSC: &str = "osc";
const UCX: &str = "ucx";

/// What takes the place of a list of components. `None` if it asks for others, and so stands.
fn translated(list: &str) -> Option<String> {
    let list = list.trim();
    let excludes = list.is_empty() || list.starts_with('^');
    let names = list.trim_start_matches('^').split(',').map(str::trim);
    let mut names = Vec::from_iter(names.filter(|name| !name.is_empty()));
    let [has_ucx, has_ours] = [UCX, OURS].map(|name| names.contains(&name));
    if excludes {
        names.extend((!has_ucx).then_some(UCX));
        return (!has_ours).then(|| format!("^{}", names.join(",")));
    }
    names.retain(|name| ![UCX, OURS].contains(name));
    names.insert(0, OURS);
    (has_ucx || has_ours).then(|| names.join(","))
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
        if list.split(',').any(|name| name == UCX) && !list.starts_with('^') {
            eprintln!(
                "rucx: the application file sets osc to {list}, and cannot be translated; write rucx there"
            );
        }
    });
    // Open MPI cannot be asked what these files choose, and the line would override them.
    if is_settled || files::any_mentions(&files::named_by(line), |word| word == OSC) {
        return;
    }
    // A list on the line replaces the site's, so it is better to give none than to lose that.
    let Ok(inherited) = ompi.configured(OSC) else {
        return;
    };
    let inherited = inherited.unwrap_or_default();
    let inherited = inherited.to_string_lossy();
    if let Some(list) = translated(&inherited).filter(|list| *list != inherited) {
        line.set_default(OSC, list);
    }
}
