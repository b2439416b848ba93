//! Open MPI's parameter files, and settings that were written for ucx.

use std::fs;

use rucx_tests::{Job, Launcher, Link, Protocol};
use tempfile::TempDir;

use crate::one_way;

/// A job of short messages, whose user has this parameter file while the directory lasts.
fn with_file(text: &str) -> (Job, TempDir) {
    let home = TempDir::new().unwrap();
    fs::create_dir(home.path().join(".openmpi")).unwrap();
    fs::write(home.path().join(".openmpi/mca-params.conf"), text).unwrap();
    let job = one_way(3, 2048).on_shm();
    (job.env("HOME", home.path().to_str().unwrap()), home)
}

#[test]
fn a_file_from_windows_selects_and_tunes_rucx() {
    let (job, _home) = with_file(
        "# rucx by default\r\npml_rucx_priority = 60  \r\n\tspml_rucx_rndv_thresh=1 KiB\t# short\r\n",
    );
    let traffic = job.launcher(Launcher::Mpirun).passes();
    traffic.used(Link::Shm, Protocol::ANY_RENDEZVOUS);
    traffic.avoided(Link::Shm, &[Protocol::Eager]);
}

#[test]
fn a_misspelt_name_in_a_file_gets_one_warning() {
    let (job, _home) = with_file("pml_rucx_rndv_tresh = 1k\r\n# pml_rucx_other = 1\r\n");
    let outcome = job.run();
    outcome.traffic().used(Link::Shm, &[Protocol::Eager]);
    assert_eq!(outcome.remarks().len(), 1, "{outcome}");
    outcome.assert_says(&["pml_rucx_rndv_tresh", "pml_rucx_rndv_thresh"]);
}

#[test]
fn rucx_run_overrides_ucx_in_a_file_the_environment_and_the_options() {
    let (job, _home) = with_file("pml = ucx \r\n");
    job.passes();
    let job = job.env("OMPI_MCA_pml", "ucx").mca("pml", "ucx");
    job.option(&["-x", "OMPI_MCA_pml=ucx"]).passes();
}
