//! Which job of a report's directory to show.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;

use super::error::Error;
use super::files::{self, Files};

#[derive(Serialize)]
pub struct OtherJob {
    /// That of its directory.
    pub name: String,
    pub is_readable: bool,
}

fn subdirectories(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = (fs::read_dir(directory)?.map(|entry| Ok(entry?.path())))
        .collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.is_dir());
    Ok(paths)
}

/// The job whose files `directory` holds, or else the latest of those below it, and the others from
/// the latest back.
pub fn choose(directory: &Path) -> Result<(Files, Vec<OtherJob>), Error> {
    let unreadable = |cause| Error::Directory(directory.into(), cause);
    let files = files::list(directory).map_err(unreadable)?;
    if !files.is_empty() {
        return Ok((files, Vec::new()));
    }
    let mut jobs = Vec::new();
    for path in subdirectories(directory).map_err(unreadable)? {
        match files::list(&path) {
            Ok(files) if files.is_empty() => {}
            Ok(files) => jobs.push((files.started(), path)),
            Err(_) => jobs.push((None, path)),
        }
    }
    jobs.sort();
    let (_, latest) = jobs.pop().ok_or(Error::NoReport(directory.into()))?;
    let others = jobs.iter().rev().map(|(started, path)| OtherJob {
        name: (path.file_name().unwrap_or_default().to_string_lossy()).into(),
        is_readable: started.is_some(),
    });
    let files = files::list(&latest).map_err(|cause| Error::Directory(latest, cause))?;
    Ok((files, others.collect()))
}
