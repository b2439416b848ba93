//! What can go wrong, each with what the user can do about it.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rucx_params::ParamError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not on PATH; install Open MPI (on Debian: openmpi-bin) or load its environment module"
    )]
    NoOpenMpi(PathBuf),

    #[error(
        "oshrun is not on PATH, and OpenSHMEM programs need it; use an Open MPI that was built with \
         OpenSHMEM (on Debian: openmpi-bin; from source: configure --enable-oshmem)"
    )]
    NoOshrun,

    #[error("{which} is not Open MPI's, which rucx needs; `{0} --version` says: {1}", which = located(.0))]
    OtherMpi(PathBuf, String),

    #[error(
        "{which} does not know --version, as happens when mca_base_component_path in a parameter file \
         leaves out Open MPI's own components; put SYSTEM_DEFAULT first there, without quotes",
        which = located(.0)
    )]
    PathInFile(PathBuf),

    #[error("rucx supports Open MPI 4.1 and 5.0, and {which} is {1}", which = located(.0))]
    OtherSeries(PathBuf, String),

    #[error(
        "`rucx run` starts jobs with mpirun, and cannot wrap {0}; instead run `eval \"$(rucx env)\"` \
         and `export OMPI_MCA_pml=rucx` before it"
    )]
    OtherLauncher(PathBuf),

    #[error(
        "this Open MPI cannot load components (`ompi_info --config` says \"dl support: no\"); use one \
         that was configured without --disable-dlopen, such as Debian's or conda-forge's"
    )]
    NoDlopen,

    #[error("cannot run {0}: {1}")]
    Launch(PathBuf, io::Error),

    #[error("ompi_info did not report {0}; it says: {1}")]
    NotReported(String, String),

    #[error(
        "no build of rucx for Open MPI {series} in {root} (builds there: {builds}); \
         put a matching Open MPI on PATH, or run `make install` with this one on PATH"
    )]
    NoBuild {
        series: &'static str,
        root: PathBuf,
        builds: String,
    },

    #[error("Open MPI cannot search {0}, whose name holds a colon; install rucx elsewhere")]
    ColonInPath(PathBuf),

    #[error("{0} cannot hold the line break in {1:?}; use a path without one")]
    LineBreak(&'static str, OsString),

    #[error("Lmod would misread the quotation mark or backslash in {0:?}; use a path without one")]
    NotForLmod(OsString),

    #[error("{0} is missing, and OpenSHMEM programs need it; run `make install` again")]
    NoPreload(PathBuf),

    #[error(
        "cannot preload {0}, whose name holds both a space and a semicolon; install rucx elsewhere"
    )]
    CannotPreload(PathBuf),

    #[error(
        "compiler flags cannot name {0}, which holds white space or a comma; install rucx elsewhere"
    )]
    CannotLink(PathBuf),

    #[error(
        "cannot add {0:?} to mca_base_env_list, since it holds that list's delimiter; \
         choose another with `--mca mca_base_env_list_delimiter`"
    )]
    DelimiterInValue(OsString),

    #[error(
        "the components in {0} are of another release of rucx; install rucx again with this Open MPI on PATH"
    )]
    OtherRelease(PathBuf),

    #[error("{0} is missing; install rucx again")]
    Incomplete(PathBuf),

    #[error(
        "Open MPI cannot load the components in {0}, and says: {1}; install rucx again with this Open MPI on PATH"
    )]
    NotLoaded(PathBuf, String),

    #[error("{}{cause}", place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
    Parameter {
        cause: ParamError,
        /// `PATH:LINE`, if the value is in a parameter file.
        place: Option<String>,
    },

    #[error(transparent)]
    Engine(#[from] rucx::raw::Error),

    #[error("{0} of these checks found something broken")]
    Broken(usize),

    #[error(transparent)]
    Perf(crate::perf::Error),

    #[error(transparent)]
    Default(#[from] crate::default::error::Error),

    #[error(transparent)]
    Compare(crate::compare::Error),

    #[error(transparent)]
    Report(crate::report::Error),

    #[error(transparent)]
    Stall(crate::stall::Error),

    #[error(
        "cannot write a report in {0}: {1}; give --report a directory that all hosts can write to"
    )]
    ReportDirectory(PathBuf, io::Error),

    #[error("--report: {0}")]
    ReportOption(String),

    #[error("cannot find where this program is installed: {0}")]
    OwnPath(io::Error),

    #[error("cannot write to standard output: {0}")]
    Output(io::Error),
}

impl Error {
    /// A wrong option has the status that clap gives it, whoever finds it.
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::ReportOption(_) => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }

    /// The message in two parts, with a fix also where the message has none.
    pub fn problem_and_fix(&self) -> (String, String) {
        let message = self.to_string();
        let fix = match self {
            Self::OtherMpi(..) | Self::OtherSeries(..) => "put Open MPI 4.1 or 5.0 first on PATH",
            Self::Launch(..) | Self::NotReported(..) => "see that this program runs by itself",
            Self::Parameter { .. } => "give it one of these values, or unset it",
            _ => match message.rsplit_once("; ") {
                Some((problem, fix)) => return (problem.into(), fix.into()),
                None => "remove the cause that this message names",
            },
        };
        (message, fix.into())
    }
}

/// Whether `PATH` decides which file this program is.
pub fn is_bare(program: &Path) -> bool {
    !program.as_os_str().as_bytes().contains(&b'/')
}

fn located(program: &Path) -> String {
    match is_bare(program) {
        true => format!("the {} on PATH", program.display()),
        false => program.display().to_string(),
    }
}
