//! `rucx default`.

mod block;
pub mod error;
mod file;
mod selection;
mod trial;

use std::env;
use std::path::{Path, PathBuf};

use self::block::{Content, Unpaired};
use self::error::Error as DefaultError;
use self::file::ParameterFile;
use self::selection::FRAMEWORKS;
use self::trial::Trial;
use crate::error::Error;
use crate::install::Installation;
use crate::open_mpi::{self, MPIRUN, OpenMpi};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rucx default
  mpirun -n 4 ./app
  rucx default --undo

  sudo rucx default --site

It adds a few lines to ~/.openmpi/mca-params.conf, and changes no others. MPI and OpenSHMEM jobs then run
on rucx unless they name another component. An Open MPI that rucx is not built for runs as before.")]
pub struct Options {
    /// For all users of the Open MPI on PATH, in its openmpi-mca-params.conf
    #[arg(long)]
    site: bool,

    /// Remove those lines again
    #[arg(long)]
    undo: bool,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let report = match options.undo {
        false => set(options.site)?,
        true => undo(options.site)?,
    };
    output::print(report + "\n")
}

fn set(for_site: bool) -> Result<String, Error> {
    let installation = Installation::on_path()?;
    // It says why, if Open MPI cannot load the components.
    installation.pml_listing()?;
    let site = installation.open_mpi.site_file()?;
    let (path, beneath, whose, undo) = match for_site {
        true => (site, None, "every user's", "--site --undo"),
        false => (user_file()?, Some(site), "your", "--undo"),
    };
    let read = installation.open_mpi.value("mca_base_param_files")?;
    if !read.split(',').any(|file| Path::new(file) == path) {
        return Err(DefaultError::NotRead(path, read).into());
    }

    let file = ParameterFile::read(&path)?;
    let others = other_lines(&path, &file)?;
    let text = Trial::new(&installation, &path, beneath.as_deref())?.complete(&others)?;
    let when = match file.replace(&Some(text))? {
        true => "now",
        false => "already",
    };
    Ok(format!(
        "rucx is {when} {whose} default, by {}. `rucx default {undo}` takes that back.{}",
        path.display(),
        String::from_iter(notes_on_variables())
    ))
}

/// The environment outranks every file that we write. Another choice of windows still leaves rucx the job.
fn notes_on_variables() -> impl Iterator<Item = String> {
    let frameworks = FRAMEWORKS.into_iter().filter(|&(name, _)| name != "osc");
    frameworks.filter_map(|(framework, stock)| {
        let variable = open_mpi::variable(framework);
        let list = env::var(&variable).ok()?;
        selection::opened(framework, stock, &list)?;
        let jobs = if framework == "spml" { "OpenSHMEM jobs" } else { "jobs" };
        Some(format!(
            "\nNote: {variable}={list} in this environment overrides that, and keeps its {jobs} off rucx. \
             Unset it, here and in the profile or module that sets it."
        ))
    })
}

/// This has to work where rucx no longer does.
fn undo(for_site: bool) -> Result<String, Error> {
    let path = match for_site {
        true => OpenMpi::of(MPIRUN)?.site_file()?,
        false => user_file()?,
    };
    let file = ParameterFile::read(&path)?;
    let has_changed = file.replace(&other_lines(&path, &file)?)?;
    let path = path.display();
    Ok(match has_changed {
        true => format!("Removed the lines of `rucx default` from {path}."),
        false => format!("There are no lines of `rucx default` in {path}."),
    })
}

fn other_lines(path: &Path, file: &ParameterFile) -> Result<Content, DefaultError> {
    block::removed(&file.content)
        .map_err(|Unpaired(line)| DefaultError::Unpaired(path.into(), line))
}

fn user_file() -> Result<PathBuf, DefaultError> {
    let home = env::home_dir().ok_or(DefaultError::NoHome)?;
    Ok(home.join(".openmpi/mca-params.conf"))
}
