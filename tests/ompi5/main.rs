//! What only Open MPI 5.0 has. `make test-ompi5` runs these tests, and `make test` does not.

mod faults;
mod launch;
mod partitioned;
mod sessions;
mod shmem;

use rucx_tests::{Series, substitute_pml};

#[test]
fn the_suite_runs_on_rucx_in_open_mpi_5() {
    assert!(Series::on_path().has_mpi_4, "run `make test-ompi5`");
    assert_eq!(
        substitute_pml(),
        None,
        "MPITEST_PML is set, so this run says nothing about rucx"
    );
}
