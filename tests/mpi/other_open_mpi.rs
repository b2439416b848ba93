//! An Open MPI other than the one that rucx was built for.

use rucx_tests::{Job, programs};

fn open_mpi_with(case: &str) -> Job {
    Job::of(programs::mpi_with_devel_headers("other_open_mpi")).arg(case)
}

fn is_refused(case: &str, pieces: &[&str]) {
    let outcome = open_mpi_with(case).run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(pieces);
}

#[test]
fn a_host_with_another_struct_layout_is_refused() {
    is_refused(
        "larger_communicator",
        &["layout differs", "ompi_communicator_t", "build and install"],
    );
}

#[test]
fn a_host_of_another_series_is_refused() {
    is_refused(
        "other_series",
        &["built for Open MPI", "Open MPI v3.", "build and install"],
    );
}

#[test]
fn the_same_program_runs_when_nothing_differs() {
    open_mpi_with("unchanged").passes();
}
