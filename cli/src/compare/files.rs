//! The directory that keeps each run's output and the results.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::error::Error;

pub struct Directory(PathBuf);

impl Directory {
    /// Without a wish, the first `rucx-compare-N` that is free.
    pub fn create(wish: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = wish else {
            return Self::create_numbered();
        };
        let entries = fs::create_dir_all(path).and_then(|()| fs::read_dir(path));
        match entries.map(Iterator::count) {
            Ok(0) => Ok(Self(path.into())),
            Ok(_) => Err(Error::Occupied(path.into())),
            Err(cause) => Err(Error::Write(path.into(), cause)),
        }
    }

    fn create_numbered() -> Result<Self, Error> {
        let mut number = 1;
        loop {
            let path = PathBuf::from(format!("rucx-compare-{number}"));
            match fs::create_dir(&path) {
                Ok(()) => return Ok(Self(path)),
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(cause) => return Err(Error::Write(path, cause)),
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn open(&self, name: &str) -> Result<File, Error> {
        let path = self.0.join(name);
        let file = File::options().append(true).create(true).open(&path);
        file.map_err(|cause| Error::Write(path, cause))
    }

    pub fn append(&self, name: &str, text: &str) -> Result<(), Error> {
        let written = self.open(name)?.write_all(text.as_bytes());
        written.map_err(|cause| Error::Write(self.0.join(name), cause))
    }
}
