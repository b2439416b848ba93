//! The choice of components.

use std::process::Command;

use super::settings;
use crate::command_line::CommandLine;
use crate::open_mpi;

pub const OURS: &str = "rucx";
pub const MONITORED: &str = "rucx,monitoring";

/// Whether a list of components leaves the choice to us: it asks for ucx or rucx, or for none in
/// particular, as `^ucx` does.
fn gives_way(list: &str) -> bool {
    let names = |list: &str, wanted| list.split(',').any(|name| name.trim() == wanted);
    match list.trim().strip_prefix('^') {
        Some(excluded) => !names(excluded, OURS),
        None => list.trim().is_empty() || names(list, "ucx") || names(list, OURS),
    }
}

/// Only an OpenSHMEM job has a reason to.
pub fn names_spml(line: &mut CommandLine) -> bool {
    let (wanted, mut found) = (open_mpi::variable("spml"), false);
    settings::rewrite(line, |name, value| {
        found |= name == wanted && value.is_some();
        None
    });
    found
}

/// Overrides ucx, and any choice from the environment or a parameter file. Another that the user
/// typed stands. `ours` is the list to give instead. Returns whether the job gets rucx.
pub fn select(line: &mut CommandLine, framework: &str, ours: &str) -> bool {
    let (wanted, mut other) = (open_mpi::variable(framework), None);
    settings::rewrite(line, |name, value| {
        let list = value.filter(|_| name == wanted)?;
        if gives_way(list) {
            return Some(ours.into());
        }
        other = Some(list.to_owned());
        None
    });
    if let Some(list) = other {
        eprintln!(
            "rucx: `--mca {framework} {list}` takes the place of `--mca {framework} rucx`; leave it out to use rucx"
        );
        return false;
    }
    settings::read_application_file(line, |name, value| {
        if let Some(list) =
            value.filter(|&list| name == wanted && ![OURS, MONITORED].contains(&list))
        {
            eprintln!(
                "rucx: the application file sets {framework} to {list}, and cannot be translated; write rucx there"
            );
        }
    });
    line.set_default(framework, ours);
    true
}

/// Replaces whatever PML or SPML the line names.
pub fn overrule(line: &mut CommandLine, name: &str) {
    let frameworks = ["pml", "spml"].map(open_mpi::variable);
    settings::rewrite(line, |variable, value| {
        let is_choice = value.is_some() && frameworks.iter().any(|it| it == variable);
        is_choice.then(|| name.into())
    });
}

/// rucx's SPML works only with its own components of these frameworks.
pub fn select_companions(line: &mut CommandLine, launcher: &mut Command) {
    for framework in ["atomic", "sshmem"] {
        let wanted = open_mpi::variable(framework);
        settings::rewrite(line, |name, value| {
            let list = value.filter(|_| name == wanted)?;
            if !gives_way(list) {
                eprintln!("rucx: `--mca {framework} {list}` is ignored, since rucx needs its own");
            }
            Some(OURS.into())
        });
        // The launcher takes it to every host, where it overrides a parameter file.
        launcher.env(wanted, OURS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wish_for_another_component_stands() {
        for list in ["ucx", "ucx\r", "ob1, ucx", "rucx", "^ucx", "^ob1,cm", ""] {
            assert!(gives_way(list), "{list}");
        }
        for list in ["ob1", "ob1,cm", "^rucx", "^ucx,rucx", "ucxx"] {
            assert!(!gives_way(list), "{list}");
        }
    }
}
