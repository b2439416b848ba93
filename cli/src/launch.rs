//! The launcher's command that selects rucx for a user's line.
//!
//! Settings go on the launcher's command line, which it hands to its daemon on every host, so they
//! also reach the children of `MPI_Comm_spawn`.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use rucx_params::PARAMS;

use crate::command_line::{CommandLine, Launcher};
use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN, OSHRUN, OpenMpi};
use crate::{detect, forward, install, preload, search_path, translate};

const REPORT_VARIABLE: &str = "RUCX_REPORT";
/// It would win over that variable.
const REPORT_PARAMETER: &str = "pml_rucx_report";

/// What a user's line is for.
pub struct Launch {
    pub ompi: OpenMpi,
    pub shmem: bool,
}

impl Launch {
    /// `launcher` is the word that stood before the line, if any.
    pub fn of(
        launcher: Option<&OsString>,
        line: &mut CommandLine,
        shmem: bool,
    ) -> Result<Self, Error> {
        // The flag may also stand among the launcher's options.
        let shmem = line.remove_flag("shmem")
            || shmem
            || launcher.and_then(|word| Launcher::named(word)) == Some(Launcher::OpenShmem)
            || translate::names_spml(line)
            || detect::is_openshmem(line);
        let usual = OsString::from(if shmem { OSHRUN } else { MPIRUN });
        let ompi = OpenMpi::of(launcher.unwrap_or(&usual))?;
        Ok(Self { ompi, shmem })
    }

    pub fn with_rucx(
        &self,
        mut line: CommandLine,
        report: Option<&Path>,
    ) -> Result<Command, Error> {
        let ompi = &self.ompi;
        let ours = install::components(ompi.series)?;
        let mut command = Command::new(&ompi.launcher);
        match ompi.series.shares_path_with_pmix {
            false => add_components(ompi, &mut line, &ours)?,
            true => export_components(ompi, &mut line, &mut command, &ours)?,
        }
        command.envs(search_path::for_pmix(ompi.series));
        translate::for_rucx(ompi, &mut line, &mut command, self.shmem);
        let additions = match self.shmem {
            true => preload::additions(&ours)?,
            false => Vec::new(),
        };
        let mut names = self.forwarded(|name| {
            name.starts_with("RUCX_") || PARAMS.iter().any(|it| it.ucx_variable() == Some(name))
        });
        // A parameter would pass through the remote shell's command line.
        if let Some(directory) = report {
            command.env(REPORT_VARIABLE, directory);
            command.env_remove(open_mpi::variable(REPORT_PARAMETER));
            line.remove_mca(REPORT_PARAMETER);
            names.retain(|name| name != REPORT_VARIABLE);
            names.push(REPORT_VARIABLE.into());
        }
        forward::to_ranks(ompi, &mut line, &mut command, &names, &additions)?;
        command.args(line.into_args());
        Ok(command)
    }

    /// The names of our own variables that `is_read` picks, or that OpenSHMEM reads.
    pub fn forwarded(&self, is_read: impl Fn(&str) -> bool) -> Vec<String> {
        let is_openshmems = |name: &str| name.starts_with("SHMEM_") || name.starts_with("SMA_");
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = names.filter(|name| is_read(name) || self.shmem && is_openshmems(name));
        names.collect()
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
