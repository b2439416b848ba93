//! The installed layout: `PREFIX/bin/rucx` and `PREFIX/lib/rucx/openmpi-SERIES/`.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::error::Error;
use crate::open_mpi::{Listing, MPIRUN, OpenMpi};
use crate::preload;
use crate::series::Series;

/// Under the prefix.
pub const BUILDS: &str = "lib/rucx";
pub const COMPONENT: &str = "mca_pml_rucx.so";
pub const PROBE: &str = "rucx-probe";
const LIBRARY: &str = "librucx.so";
const COMPANIONS: [&str; 7] = [
    "mca_coll_rucx.so",
    "mca_osc_rucx.so",
    "mca_mpool_rucx.so",
    "mca_spml_rucx.so",
    "mca_atomic_rucx.so",
    "mca_sshmem_rucx.so",
    "mca_scoll_rucx.so",
];

/// The Open MPI on `PATH`, and our build for it.
pub struct Installation {
    pub open_mpi: OpenMpi,
    pub components: PathBuf,
    pml_listing: OnceCell<Listing>,
}

impl Installation {
    pub fn on_path() -> Result<Self, Error> {
        let open_mpi = OpenMpi::of(MPIRUN)?;
        Ok(Self {
            components: components(open_mpi.series)?,
            open_mpi,
            pml_listing: OnceCell::new(),
        })
    }

    /// Our parameters and those of the PML framework, as Open MPI reads them.
    pub fn pml_listing(&self) -> Result<&Listing, Error> {
        if let Some(listing) = self.pml_listing.get() {
            return Ok(listing);
        }
        let listing = self.open_mpi.pml_parameters(&self.components)?;
        Ok(self.pml_listing.get_or_init(|| listing))
    }
}

/// Fails unless the directory has all that `make install` puts there.
pub fn check_complete(components: &Path) -> Result<(), Error> {
    let names = COMPANIONS
        .into_iter()
        .chain([LIBRARY, preload::LIBRARY, PROBE]);
    let missing = names
        .map(|name| components.join(name))
        .find(|file| !file.exists());
    missing.map_or(Ok(()), |file| Err(Error::Incomplete(file)))
}

pub fn prefix() -> Result<PathBuf, Error> {
    let mut prefix = env::current_exe()
        .and_then(fs::canonicalize)
        .map_err(Error::OwnPath)?;
    prefix.pop();
    prefix.pop();
    Ok(prefix)
}

/// The directory of the components that were built for this series.
pub fn components(series: Series) -> Result<PathBuf, Error> {
    let series = series.name;
    let root = prefix()?.join(BUILDS);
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
