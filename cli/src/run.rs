//! `rucx run`.
//!
//! Settings go on mpirun's command line, which it hands to its daemon on every host, so they also
//! reach the children of `MPI_Comm_spawn`.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use rucx_params::PARAMS;

use crate::command_line::CommandLine;
use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN};
use crate::{install, search_path};

const ENV_LIST: &str = "mca_base_env_list";
const ENV_LIST_DELIMITER: &str = "mca_base_env_list_delimiter";

/// Becomes mpirun, so that signals, standard streams and the exit status are mpirun's own.
pub fn exec_mpirun(args: Vec<OsString>) -> Result<Infallible, Error> {
    let mut line = CommandLine::parse(&args);
    add_components(&mut line)?;
    select_rucx(&mut line);
    forward_variables(&mut line);
    let error = Command::new(MPIRUN).args(line.into_args()).exec();
    Err(open_mpi::launch_error(MPIRUN, error))
}

fn add_components(line: &mut CommandLine) -> Result<(), Error> {
    let ours = install::components()?;
    if !line.sets_for_job(COMPONENT_PATH) {
        line.set_default(COMPONENT_PATH, open_mpi::configured_component_path()?);
    }
    for path in line.mca_values(COMPONENT_PATH) {
        *path = search_path::including(&ours, path)?;
    }
    Ok(())
}

/// Overrides a `pml` from the environment or a file. One that the user typed stands.
fn select_rucx(line: &mut CommandLine) {
    line.set_default("pml", "rucx");
    if let Some(choice) = line.mca_values("pml").find(|choice| *choice != "rucx") {
        eprintln!(
            "rucx: `--mca pml {}` takes the place of `--mca pml rucx`",
            choice.display()
        );
    }
}

/// Ranks on other hosts get only the variables that mpirun is told to forward.
fn forward_variables(line: &mut CommandLine) {
    let read_by_rucx = |name: &String| {
        name.starts_with("RUCX_")
            || PARAMS
                .iter()
                .any(|param| param.ucx_variable() == Some(name))
    };
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names: Vec<_> = names.filter(read_by_rucx).collect();
    if names.is_empty() {
        return;
    }

    // mpirun has two ways to be told, `-x` and a list, and refuses a job that uses both.
    if let Some(list) = env::var_os(open_mpi::variable(ENV_LIST)) {
        line.set_default(ENV_LIST, list);
    }
    // A `-x` on the command line does not reach the programs of an application file.
    if let Some(file) = line.value("app") {
        let text = fs::read_to_string(file).unwrap_or_default();
        if line.value("x").is_none() && !text.split_whitespace().any(|word| word == "-x") {
            line.set_default(ENV_LIST, "");
        } else {
            let (names, file) = (names.join(", "), file.display());
            eprintln!("rucx: other hosts get {names} only where a line of {file} has -x for it");
        }
    }
    if line.sets_for_job(ENV_LIST) {
        extend_list(line, &names);
    } else {
        names.iter().for_each(|name| line.export(name));
    }
}

fn extend_list(line: &mut CommandLine, names: &[String]) {
    let typed = line.mca_values(ENV_LIST_DELIMITER).next().cloned();
    let delimiter = typed
        .or_else(|| env::var_os(open_mpi::variable(ENV_LIST_DELIMITER)))
        .unwrap_or_else(|| ";".into());
    for list in line.mca_values(ENV_LIST) {
        // Ours go first, so that the user's `NAME=VALUE` wins.
        let items: Vec<_> = names
            .iter()
            .map(OsString::from)
            .chain([list.clone()])
            .collect();
        *list = items.join(&delimiter);
    }
}
