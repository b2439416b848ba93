//! The parameters, and the files that hold them.

use std::fs;
use std::path::Path;

use rucx_params::Config;

use super::report::Report;
use crate::install::Installation;
use crate::parameters::{InForce, Origin};

const SUBJECT: &str = "parameters";

/// Returns the parameters if they are valid.
pub fn check(report: &mut Report, installation: Option<&Installation>) -> Option<Config> {
    let in_force = InForce::read(installation);
    let in_force = in_force
        .map_err(|error| report.error(SUBJECT, &error))
        .ok()?;
    let set: Vec<_> = (in_force.settings.iter())
        .filter(|setting| !matches!(setting.origin, Origin::Default))
        .map(|setting| format!("{}={}", setting.name, setting.value))
        .collect();
    match set.is_empty() {
        true => report.ok(SUBJECT, "all have their defaults"),
        false => report.ok(SUBJECT, set.join(" ")),
    }
    for warning in &in_force.warnings {
        let fix = "correct the name in the environment or the parameter file";
        report.warning(SUBJECT, warning, fix);
    }
    for file in &in_force.files {
        check_file(report, file);
    }
    Some(in_force.config)
}

/// rucx tidies the values of its own parameters, and Open MPI does not: `pml = rucx` and a CR name
/// no component.
fn check_file(report: &mut Report, file: &str) {
    // Opening a FIFO would block.
    let Some(Ok(text)) = Path::new(file).is_file().then(|| fs::read(file)) else {
        return;
    };
    if text.contains(&b'\r') {
        report.warning(
            SUBJECT,
            format!(
                "{file} has Windows line ends, which Open MPI takes for part of its own values"
            ),
            format!(r"sed -i 's/\r$//' '{file}'"),
        );
    }
}
