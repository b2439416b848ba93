//! Questions to the Open MPI on `PATH`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, io};

use crate::error::Error;

pub const MPIRUN: &str = "mpirun";
pub const OSHRUN: &str = "oshrun";
pub const COMPONENT_PATH: &str = "mca_base_component_path";

/// The environment variable that sets an MCA variable.
pub fn variable(mca_name: &str) -> String {
    format!("OMPI_MCA_{mca_name}")
}

/// The first two numbers of a version, within which components are compatible.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Series {
    V4_1,
    V5_0,
}

impl Series {
    pub fn of(launcher: &'static str) -> Result<Self, Error> {
        let output = ask(launcher, &["--version"])?;
        let text = String::from_utf8_lossy(&output.stdout);
        let version = ["(Open MPI) ", "(OpenRTE) "]
            .iter()
            .find_map(|mark| text.split_once(mark)?.1.split_whitespace().next())
            .ok_or_else(|| Error::OtherMpi(launcher, first_line(&output)))?;
        [Self::V4_1, Self::V5_0]
            .into_iter()
            .find(|series| version.split('.').take(2).eq(series.name().split('.')))
            .ok_or_else(|| Error::OtherSeries(launcher, version.into()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::V4_1 => "4.1",
            Self::V5_0 => "5.0",
        }
    }
}

/// The value that the user or the site has given to a variable of `mca_base`, if any.
pub fn configured(mca_name: &'static str) -> Result<Option<OsString>, Error> {
    if let Some(value) = env::var_os(variable(mca_name)) {
        return Ok(Some(value));
    }
    let output = base_parameters()?;
    let field = |name: &str| {
        let key = format!("mca:mca:base:param:{mca_name}:{name}:");
        let mut lines = output.stdout.split(|&byte| byte == b'\n');
        lines
            .find_map(|line| line.strip_prefix(key.as_bytes()))
            .ok_or_else(|| Error::NotReported(mca_name, first_line(output)))
    };
    if field("source")? == b"default" {
        return Ok(None);
    }
    let value = field("value")?;
    let unquoted = value
        .strip_prefix(b"\"")
        .and_then(|rest| rest.strip_suffix(b"\""));
    Ok(Some(
        OsStr::from_bytes(unquoted.unwrap_or(value)).to_owned(),
    ))
}

/// Only Open MPI knows which parameter files it reads. It is slow to answer, so it is asked once.
fn base_parameters() -> Result<&'static Output, Error> {
    static ANSWER: OnceLock<Output> = OnceLock::new();
    if let Some(output) = ANSWER.get() {
        return Ok(output);
    }
    let question = "--config --param mca base --level 9 --parsable";
    let output = ask("ompi_info", &question.split(' ').collect::<Vec<_>>())?;
    if String::from_utf8_lossy(&output.stdout).contains("option:dlopen:no") {
        return Err(Error::NoDlopen);
    }
    Ok(ANSWER.get_or_init(|| output))
}

pub fn launch_error(program: &'static str, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound if program == OSHRUN => Error::NoOshrun,
        io::ErrorKind::NotFound => Error::NoOpenMpi(program),
        _ => Error::Launch(program, error),
    }
}

fn ask(program: &'static str, args: &[&str]) -> Result<Output, Error> {
    let mut command = Command::new(program);
    if program == "ompi_info" {
        // Loading every component, and UCX's patching of the C library, would take most of its time.
        command.env(variable("mca_base_component_disable_dlopen"), "1");
        command.env("UCX_MEM_EVENTS", "no");
    }
    command
        .args(args)
        // With a path that lacks Open MPI's own components, mpirun does not even know `--version`.
        .env_remove(variable(COMPONENT_PATH))
        .output()
        .map_err(|error| launch_error(program, error))
}

fn first_line(output: &Output) -> String {
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    let line = text
        .lines()
        .find(|line| line.contains(char::is_alphanumeric));
    line.unwrap_or("nothing").trim().to_owned()
}
