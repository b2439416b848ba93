//! `rucx run`.
//!
//! Settings go on the launcher's command line, which it hands to its daemon on every host, so they
//! also reach the children of `MPI_Comm_spawn`.

use std::convert::Infallible;
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rucx_params::PARAMS;

use crate::command_line::CommandLine;
use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN, OSHRUN, Series};
use crate::{detect, forward, install, preload, search_path};

/// Becomes mpirun or oshrun, so that signals, standard streams and the exit status are its own.
pub fn exec_launcher(args: Vec<OsString>, shmem: bool) -> Result<Infallible, Error> {
    let mut line = CommandLine::parse(&args);
    // The flag may also stand among the launcher's options.
    let shmem = line.remove_flag("shmem") || shmem || detect::is_openshmem(&line);
    let launcher = if shmem { OSHRUN } else { MPIRUN };
    let series = Series::of(launcher)?;
    let ours = install::components(series)?;

    let mut command = Command::new(launcher);
    match series {
        Series::V4_1 => add_components(&mut line, &ours)?,
        Series::V5_0 => export_components(&mut line, &mut command, &ours)?,
    }
    command.envs(search_path::for_pmix(series));
    select_rucx(&mut line, "pml");
    let mut additions = Vec::new();
    if shmem {
        select_rucx(&mut line, "spml");
    }
    // On 5.0 the wrapper also keeps communicators from groups from hanging.
    if shmem || series == Series::V5_0 {
        additions = preload::additions(&ours)?;
    }
    forward::to_ranks(
        series,
        &mut line,
        &mut command,
        &settings(shmem),
        &additions,
    )?;
    let error = command.args(line.into_args()).exec();
    Err(open_mpi::launch_error(launcher, error))
}

fn add_components(line: &mut CommandLine, ours: &Path) -> Result<(), Error> {
    if !line.sets_for_job(COMPONENT_PATH) {
        let configured = open_mpi::configured(COMPONENT_PATH)?;
        line.set_default(COMPONENT_PATH, configured.unwrap_or_default());
    }
    for path in line.mca_values(COMPONENT_PATH) {
        *path = search_path::including(ours, path)?;
    }
    Ok(())
}

/// On 5.0 a path on the command line would be PMIx's too. One in the environment reaches every host.
fn export_components(
    line: &mut CommandLine,
    launcher: &mut Command,
    ours: &Path,
) -> Result<(), Error> {
    let existing = match line.remove_mca(COMPONENT_PATH) {
        Some(typed) => typed,
        None => open_mpi::configured(COMPONENT_PATH)?.unwrap_or_default(),
    };
    let path = search_path::including(ours, &existing)?;
    launcher.env(open_mpi::variable(COMPONENT_PATH), path);
    Ok(())
}

/// Overrides a choice from the environment or a file. One that the user typed stands.
fn select_rucx(line: &mut CommandLine, framework: &str) {
    line.set_default(framework, "rucx");
    if let Some(choice) = line.mca_values(framework).find(|choice| *choice != "rucx") {
        eprintln!(
            "rucx: `--mca {framework} {}` takes the place of `--mca {framework} rucx`",
            choice.display()
        );
    }
}

/// The names of our own variables that rucx or OpenSHMEM reads.
fn settings(shmem: bool) -> Vec<String> {
    let is_read = |name: &String| {
        name.starts_with("RUCX_")
            || shmem && (name.starts_with("SHMEM_") || name.starts_with("SMA_"))
            || PARAMS
                .iter()
                .any(|param| param.ucx_variable() == Some(name))
    };
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(is_read).collect()
}
