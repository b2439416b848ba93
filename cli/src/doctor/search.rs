//! Whether Open MPI's search for components comes to this rucx.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::report::Report;
use crate::error::Error;
use crate::install::{COMPONENT, Installation};
use crate::open_mpi::COMPONENT_PATH;
use crate::search_path::{self, SYSTEM, USER};

const SUBJECT: &str = "search path";
const EXPORT: &str = r#"`eval "$(rucx env)"`"#;

enum Outcome {
    Ours,
    Nothing,
    /// The directory of another rucx, which comes first.
    Shadowed(PathBuf),
    /// A missing directory, which ends the search before it comes to ours.
    CutShort(PathBuf),
}

fn expand(path: &OsStr, system: &Path) -> Vec<PathBuf> {
    let user = env::home_dir()
        .unwrap_or_default()
        .join(".openmpi/components");
    let directories = env::split_paths(path).filter(|entry| !entry.as_os_str().is_empty());
    let expanded = directories.map(|entry| match entry.to_str() {
        Some(SYSTEM) => system.to_owned(),
        Some(USER) => user.clone(),
        _ => entry,
    });
    expanded.collect()
}

fn search(directories: &[PathBuf], ours: &Path) -> Outcome {
    let component = |directory: &Path| fs::canonicalize(directory.join(COMPONENT)).ok();
    let is_ours = |directory: &PathBuf| component(directory) == component(ours);
    for directory in directories {
        if is_ours(directory) {
            return Outcome::Ours;
        }
        if component(directory).is_some() {
            return Outcome::Shadowed(directory.clone());
        }
        if !directory.is_dir() && directories.iter().any(is_ours) {
            return Outcome::CutShort(directory.clone());
        }
    }
    Outcome::Nothing
}

/// `has_priority` says whether rucx is meant to compete in jobs that do not name it.
pub fn check(report: &mut Report, installation: &Installation, has_priority: bool) {
    if let Err(error) = judge(report, installation, has_priority) {
        report.error(SUBJECT, &error);
    }
}

fn judge(
    report: &mut Report,
    installation: &Installation,
    has_priority: bool,
) -> Result<(), Error> {
    let (open_mpi, ours) = (&installation.open_mpi, &installation.components);
    let system = open_mpi.directory("pkglibdir")?;
    let configured = open_mpi.configured(COMPONENT_PATH)?;
    let of_run = search_path::including(ours, configured.as_deref().unwrap_or_default())?;
    if let Outcome::Shadowed(directory) = search(&expand(&of_run, &system), ours) {
        let directory = directory.display();
        report.broken(
            SUBJECT,
            format!("the rucx in {directory} hides this one, from `rucx run` too"),
            format!("remove {directory}/mca_*_rucx.so"),
        );
        return Ok(());
    }

    let plain = configured.unwrap_or_else(|| format!("{SYSTEM}:{USER}").into());
    let plain = expand(&plain, &system);
    let selection = installation
        .pml_listing()?
        .text("mca:pml:base:param:pml:value")?;
    let own_system = fs::canonicalize(&system).ok();
    let has_system = (plain.iter()).any(|entry| fs::canonicalize(entry).ok() == own_system);
    let fix = format!("run {EXPORT} before mpirun, or use `rucx run`");
    match search(&plain, ours) {
        _ if !has_system => report.warning(
            SUBJECT,
            format!(
                "{COMPONENT_PATH} leaves out Open MPI's own components, which plain mpirun needs"
            ),
            fix,
        ),
        Outcome::Ours => report.ok(SUBJECT, "plain mpirun finds rucx, as `rucx run` does"),
        Outcome::Nothing if selection.trim() == "rucx" => report.broken(
            SUBJECT,
            "pml is set to rucx, which plain mpirun cannot find",
            fix,
        ),
        Outcome::Nothing if has_priority => report.warning(
            SUBJECT,
            "rucx has a priority, but plain mpirun cannot find it and takes another PML",
            fix,
        ),
        Outcome::Nothing => report.ok(
            SUBJECT,
            format!("`rucx run` finds rucx, and plain mpirun would after {EXPORT}"),
        ),
        Outcome::Shadowed(directory) => report.warning(
            SUBJECT,
            format!("plain mpirun finds the rucx in {}", directory.display()),
            fix,
        ),
        Outcome::CutShort(directory) => report.warning(
            SUBJECT,
            format!(
                "{} does not exist, so plain mpirun stops its search before rucx",
                directory.display()
            ),
            format!("take it out of {COMPONENT_PATH}"),
        ),
    }
    Ok(())
}
