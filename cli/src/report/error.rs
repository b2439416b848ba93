//! Why there is no report to show.

use std::io;
use std::path::{Path, PathBuf};

use crate::symbols::printable;

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the directory {}: {}", shown(.0), .1)]
    Directory(PathBuf, io::Error),
    #[error("{} holds no report; `rucx run --report DIR ...` makes one", shown(.0))]
    NoReport(PathBuf),
    #[error("no file in {} is of use: {}", shown(.0), printable(.1))]
    NoUsableFile(PathBuf, String),
    #[error("{} exists; name another file for the page, or remove it", shown(.0))]
    PageExists(PathBuf),
    #[error("cannot write the page to {}: {}", shown(.0), .1)]
    Page(PathBuf, io::Error),
    #[error("cannot write to standard output: {0}")]
    Output(io::Error),
}
