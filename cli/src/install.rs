//! The installed layout: `PREFIX/bin/rucx` and `PREFIX/lib/rucx/openmpi-SERIES/`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::error::Error;
use crate::open_mpi::Series;

const COMPONENT: &str = "mca_pml_rucx.so";

/// The directory of the components that were built for this series.
pub fn components(series: Series) -> Result<PathBuf, Error> {
    let series = series.name();
    let mut prefix = env::current_exe()
        .and_then(fs::canonicalize)
        .map_err(Error::OwnPath)?;
    prefix.pop();
    prefix.pop();
    let root = prefix.join("lib/rucx");
    let directory = root.join(format!("openmpi-{series}"));
    if !directory.join(COMPONENT).exists() {
        return Err(Error::NoBuild {
            series,
            builds: builds_in(&root),
            root,
        });
    }
    Ok(directory)
}

fn builds_in(root: &Path) -> String {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut builds: Vec<_> = entries
        .filter(|entry| entry.path().join(COMPONENT).exists())
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    builds.sort();
    if builds.is_empty() {
        "none".into()
    } else {
        builds.join(", ")
    }
}
