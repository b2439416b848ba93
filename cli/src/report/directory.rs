//! Which job of a report's directory to show.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rucx_record::report::rank_in_file_name;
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

/// The job's directory, if `path` is a rank's file.
fn directory_of(path: &Path) -> Option<&Path> {
    rank_in_file_name(path.file_name()?.to_str()?).filter(|_| path.is_file())?;
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    Some(parent.unwrap_or(Path::new(".")))
}

/// The job of that file or directory, or else the latest of those below it, and the others from
/// the latest back.
pub fn choose(path: &Path) -> Result<(Files, Vec<OtherJob>), Error> {
    let directory = directory_of(path).unwrap_or(path);
    let unreadable = |cause| Error::Directory(directory.into(), cause);
    let files = files::list(directory).map_err(unreadable)?;
    if !files.is_empty() {
        return Ok((files, Vec::new()));
    }
    let mut jobs = Vec::new();
    for path in subdirectories(directory).map_err(unreadable)? {
        match files::list(&path) {
            Ok(files) if files.is_empty() => {}
            Ok(files) => jobs.push((files.started(), path, files.is_spawned())),
            Err(_) => jobs.push((None, path, false)),
        }
    }
    jobs.sort();
    // A spawned job starts after the one that the user has launched.
    let launched =
        (jobs.iter()).rposition(|(started, _, is_spawned)| started.is_some() && !is_spawned);
    let chosen = launched.or(jobs.len().checked_sub(1));
    let (_, latest, _) = jobs.remove(chosen.ok_or(Error::NoReport(directory.into()))?);
    let others = jobs.iter().rev().map(|(started, path, _)| OtherJob {
        name: (path.file_name().unwrap_or_default().to_string_lossy()).into(),
        is_readable: started.is_some(),
    });
    let files = files::list(&latest).map_err(|cause| Error::Directory(latest, cause))?;
    Ok((files, others.collect()))
}
