//! The line that the user has typed or pasted.

use std::ffi::OsString;
use std::path::Path;

use super::error::Error;
use crate::command_line::{CommandLine, Launcher};

pub struct Typed<'a> {
    pub launcher: Option<&'a OsString>,
    pub line: CommandLine,
    /// Whether it started with `rucx run --shmem`.
    pub shmem: bool,
}

impl<'a> Typed<'a> {
    pub fn read(words: &'a [OsString]) -> Result<Self, Error> {
        let (words, shmem) = without_rucx_run(words);
        let (launcher, mut line) = Launcher::split(words).map_err(Error::OtherLauncher)?;
        if !line.remove_option("report").is_empty() {
            return Err(Error::Report);
        }
        match line.has_program() {
            true => Ok(Self {
                launcher,
                line,
                shmem,
            }),
            false => Err(Error::NoProgram),
        }
    }

    pub fn asks_for_one_rank(&self) -> bool {
        let [only] = self.line.contexts() else {
            return false;
        };
        let mut counts = ["n", "np", "c"].iter().filter_map(|name| only.value(name));
        counts.any(|count| count == "1")
    }
}

/// What follows `rucx run` and its flag, which may stand before a launcher.
fn without_rucx_run(words: &[OsString]) -> (&[OsString], bool) {
    let rest = match words {
        [rucx, run, rest @ ..] if Path::new(rucx).ends_with("rucx") && run == "run" => rest,
        _ => return (words, false),
    };
    let flagged = rest.strip_prefix(&["--shmem".into()]);
    let rest = flagged.unwrap_or(rest);
    (
        rest.strip_prefix(&["--".into()]).unwrap_or(rest),
        flagged.is_some(),
    )
}
