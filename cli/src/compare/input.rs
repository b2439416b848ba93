//! Standard input, which each run must get from the same place on.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::process::Stdio;

pub enum Input {
    /// With the position at which we were given it.
    File(File, u64),
    /// It can be read only once, and may never end.
    Pipe,
    Nothing,
}

impl Input {
    pub fn of_this_process() -> Self {
        let found = io::stdin().as_fd().try_clone_to_owned().and_then(|own| {
            let mut file = File::from(own);
            let kind = file.metadata()?.file_type();
            Ok(if kind.is_file() {
                let start = file.stream_position()?;
                Self::File(file, start)
            } else if kind.is_fifo() || kind.is_socket() {
                Self::Pipe
            } else {
                Self::Nothing
            })
        });
        found.unwrap_or(Self::Nothing)
    }

    pub fn for_next_run(&self) -> io::Result<Stdio> {
        let Self::File(file, start) = self else {
            return Ok(Stdio::null());
        };
        let mut file = file.try_clone()?;
        file.seek(SeekFrom::Start(*start))?;
        Ok(file.into())
    }
}
