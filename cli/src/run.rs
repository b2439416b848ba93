//! `rucx run`.
//!
//! Settings go on the launcher's command line, which it hands to its daemon on every host, so they
//! also reach the children of `MPI_Comm_spawn`.

use std::convert::Infallible;
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rucx_params::PARAMS;

use crate::command_line::CommandLine;
use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN, OSHRUN, OpenMpi};
use crate::{detect, forward, install, preload, search_path, translate};

const MPI_LAUNCHERS: [&str; 3] = [MPIRUN, "mpiexec", "orterun"];
const OPENSHMEM_LAUNCHERS: [&str; 2] = [OSHRUN, "shmemrun"];
/// Batch systems' own, which mpirun would start once for each rank.
const OTHER_LAUNCHERS: [&str; 3] = ["srun", "jsrun", "aprun"];

const REPORT_VARIABLE: &str = "RUCX_REPORT";

/// Becomes mpirun or oshrun, so that signals, standard streams and the exit status are its own.
pub fn exec_launcher(
    args: &[OsString],
    shmem: bool,
    report: Option<PathBuf>,
) -> Result<Infallible, Error> {
    let (typed, args) = split_launcher(args)?;
    let mut line = CommandLine::parse(args);
    // The flag may also stand among the launcher's options.
    let shmem = line.remove_flag("shmem")
        || shmem
        || typed.is_some_and(|typed| is_among(typed, &OPENSHMEM_LAUNCHERS))
        || translate::names_spml(&mut line)
        || detect::is_openshmem(&line);
    let report = line.remove_option("report").map(PathBuf::from).or(report);
    let ompi = OpenMpi::of(typed.unwrap_or(Path::new(if shmem { OSHRUN } else { MPIRUN })))?;
    let ours = install::components(ompi.series)?;

    let mut command = Command::new(&ompi.launcher);
    match ompi.series.shares_path_with_pmix {
        false => add_components(&ompi, &mut line, &ours)?,
        true => export_components(&ompi, &mut line, &mut command, &ours)?,
    }
    command.envs(search_path::for_pmix(ompi.series));
    translate::for_rucx(&ompi, &mut line, &mut command, shmem);
    let additions = match shmem {
        true => preload::additions(&ours)?,
        false => Vec::new(),
    };
    let mut settings = settings(shmem);
    if let Some(directory) = report {
        command.env(REPORT_VARIABLE, report_directory(directory)?);
        // The MCA variable would win.
        line.remove_mca("pml_rucx_report");
        command.env_remove(open_mpi::variable("pml_rucx_report"));
        settings.retain(|name| name != REPORT_VARIABLE);
        settings.push(REPORT_VARIABLE.into());
    }
    forward::to_ranks(&ompi, &mut line, &mut command, &settings, &additions)?;
    let error = command.args(line.into_args()).exec();
    Err(open_mpi::launch_error(&ompi.launcher, error))
}

/// Ranks may start in other directories. A mistake is better found now than after the job.
fn report_directory(typed: PathBuf) -> Result<PathBuf, Error> {
    let prepare = || {
        // The slash keeps a last quote or space from being tidied away.
        let directory = std::path::absolute(&typed)?.join("");
        let starts_comment = |text: &str| text.contains(" #") || text.contains("\t#");
        if directory.to_str().is_none_or(starts_comment) {
            let cause = "a parameter can hold neither ` #` nor text that is not UTF-8";
            return Err(std::io::Error::other(cause));
        }
        std::fs::create_dir_all(&directory)?;
        rustix::fs::access(&directory, rustix::fs::Access::WRITE_OK)?;
        Ok(directory)
    };
    prepare().map_err(|cause| Error::ReportDirectory(typed, cause))
}

/// Debian's names for Open MPI's launchers end in `.openmpi`.
fn is_among(program: &Path, names: &[&str]) -> bool {
    let name = program.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| names.contains(&name.trim_end_matches(".openmpi")))
}

/// A line that was copied from a job script starts with its launcher.
fn split_launcher(args: &[OsString]) -> Result<(Option<&Path>, &[OsString]), Error> {
    let Some((first, rest)) = args.split_first() else {
        return Ok((None, args));
    };
    let first = Path::new(first);
    if is_among(first, &OTHER_LAUNCHERS) {
        return Err(Error::OtherLauncher(first.into()));
    }
    match is_among(first, &MPI_LAUNCHERS) || is_among(first, &OPENSHMEM_LAUNCHERS) {
        true => Ok((Some(first), rest)),
        false => Ok((None, args)),
    }
}

fn add_components(ompi: &OpenMpi, line: &mut CommandLine, ours: &Path) -> Result<(), Error> {
    if !line.sets_for_job(COMPONENT_PATH) {
        let configured = ompi.configured(COMPONENT_PATH)?;
        line.set_default(COMPONENT_PATH, configured.unwrap_or_default());
    }
    for path in line.mca_values(COMPONENT_PATH) {
        *path = search_path::including(ours, path)?;
    }
    Ok(())
}

/// A path on the command line would be PMIx's too. One in the environment reaches every host.
fn export_components(
    ompi: &OpenMpi,
    line: &mut CommandLine,
    launcher: &mut Command,
    ours: &Path,
) -> Result<(), Error> {
    let existing = match line.remove_mca(COMPONENT_PATH) {
        Some(typed) => typed,
        None => ompi.configured(COMPONENT_PATH)?.unwrap_or_default(),
    };
    let path = search_path::including(ours, &existing)?;
    launcher.env(open_mpi::variable(COMPONENT_PATH), path);
    Ok(())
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
