//! The parameters of Open MPI's ucx components, and UCX's own variables.
//!
//! They all stay on the command line, for the components beside rucx that may still use UCX.

use std::collections::{BTreeMap, BTreeSet};
use std::env;

use rucx_params::PARAMS;

use super::settings;
use crate::command_line::CommandLine;
use crate::open_mpi::MCA_PREFIX;

/// Open MPI registers the common parameters under each of these.
pub const PREFIXES: [&str; 6] = [
    "pml_ucx_",
    "osc_ucx_",
    "spml_ucx_",
    "atomic_ucx_",
    "sshmem_ucx_",
    "opal_common_ucx_",
];
const MOST_VERBOSE: i64 = 2;

/// What a user who has set this parameter of ucx's should know. `name` lacks its prefix.
fn advice(name: &str) -> &'static str {
    match name {
        "priority" => ": it is selected by name",
        "tls" | "devices" => {
            ": ucx only uses that to decide whether to run; pml_rucx_tls and pml_rucx_devices choose links"
        }
        "opal_mem_hooks" => ": it hooks no memory calls",
        "async_progress" | "async_tick_usec" => ": its helper thread always serves remote accesses",
        _ => "",
    }
}

#[derive(Default)]
struct Findings {
    verbosity: Option<i64>,
    sets_own_verbosity: bool,
    /// The names that have no equivalent, by their advice.
    unmatched: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Findings {
    fn note(&mut self, variable: &str, value: &str) {
        let mca_name = variable.strip_prefix(MCA_PREFIX).unwrap_or_default();
        self.sets_own_verbosity |= variable == "RUCX_VERBOSE"
            || matches!(mca_name, "pml_rucx_verbose" | "spml_rucx_verbose");
        let Some(name) = PREFIXES.iter().find_map(|&of| mca_name.strip_prefix(of)) else {
            return;
        };
        match (name, value.trim().parse::<i64>()) {
            ("verbose", Ok(level)) => self.verbosity = Some(level.clamp(0, MOST_VERBOSE)),
            _ => self.note_unmatched(mca_name, advice(name)),
        }
    }

    fn note_typed(&mut self, variable: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.note(variable, value);
        }
        // Those that are only inherited are often the site's, and meant for other programs too.
        let is_read = (PARAMS.iter()).any(|param| param.ucx_variable() == Some(variable));
        if variable.starts_with("UCX_") && !is_read {
            self.note_unmatched(variable, "");
        }
    }

    fn note_unmatched(&mut self, name: &str, advice: &'static str) {
        let names = self.unmatched.entry(advice).or_default();
        names.insert(name.to_owned());
    }
}

/// Sets our equivalents of the parameters in the environment and on the line, and names the rest.
pub fn carry_over(line: &mut CommandLine) {
    let mut found = Findings::default();
    for (name, value) in env::vars_os() {
        found.note(&name.to_string_lossy(), &value.to_string_lossy());
    }
    settings::read(line, |name, value| found.note_typed(name, value));

    if let Some(level) = found.verbosity.filter(|_| !found.sets_own_verbosity) {
        line.set_default("pml_rucx_verbose", level.to_string());
    }
    for (advice, names) in found.unmatched {
        let names = Vec::from_iter(names).join(", ");
        eprintln!("rucx: no equivalent of {names}{advice}");
    }
}
