//! `rucx run`.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::{fs, io, path};

use crate::command_line::{self, CommandLine, Launcher};
use crate::error::Error;
use crate::launch::Launch;
use crate::open_mpi;

/// Becomes mpirun or oshrun, so that signals, standard streams and the exit status are its own.
pub fn exec_launcher(
    args: &[OsString],
    shmem: bool,
    report: Option<PathBuf>,
) -> Result<Infallible, Error> {
    let (typed, mut line) = Launcher::split(args).map_err(Error::OtherLauncher)?;
    let report = take_report(&mut line)
        .map_err(Error::ReportOption)?
        .or(report);
    let launch = Launch::of(typed, &mut line, shmem)?;
    let report = report.map(report_directory).transpose()?;
    let error = launch.with_rucx(line, report.as_deref())?.exec();
    Err(open_mpi::launch_error(&launch.ompi.launcher, error))
}

/// `--report` may also stand among the launcher's options, where the last one counts.
fn take_report(line: &mut CommandLine) -> Result<Option<PathBuf>, String> {
    let mut last = None;
    for typed in line.remove_option("report") {
        last = Some(command_line::directory(typed.into())?);
    }
    match last {
        Some(taken) if !line.has_program() => Err(format!(
            "a directory must follow it, and then the program; only {} does",
            taken.display()
        )),
        last => Ok(last),
    }
}

/// Ranks may start in other directories. A mistake is better found now than after the job.
fn report_directory(typed: PathBuf) -> Result<PathBuf, Error> {
    let prepare = || {
        // The slash keeps a last quote or space from being tidied away.
        let directory = path::absolute(&typed)?.join("");
        let starts_comment = |text: &str| text.contains(" #") || text.contains("\t#");
        if directory.to_str().is_none_or(starts_comment) {
            let cause = "a parameter can hold neither ` #` nor text that is not UTF-8";
            return Err(io::Error::other(cause));
        }
        fs::create_dir_all(&directory)?;
        rustix::fs::access(&directory, rustix::fs::Access::WRITE_OK)?;
        Ok(directory)
    };
    prepare().map_err(|cause| Error::ReportDirectory(typed, cause))
}
