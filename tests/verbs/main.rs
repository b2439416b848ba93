//! The verbs link under stock mpirun and oshrun.
//!
//! Most of these tests need the two Soft-RoCE devices of `scripts/rxe-vm`. They are listed as ignored
//! elsewhere, and `make test-verbs` runs them.

/// Makes tests that only the emulated machine can run.
macro_rules! in_the_vm {
    ($($test:item)+) => {$(
        #[test]
        #[ignore = "needs Soft-RoCE: run `make test-verbs`"]
        $test
    )+};
}

mod rdma;

use rucx_tests::{Job, Topology};

/// One lane between each pair of ranks, on one device.
fn over_verbs(job: Job) -> Job {
    assert_eq!(
        Topology::chosen(),
        Topology::Verbs,
        "run this test by `make test-verbs`"
    );
    job.without_vader()
}
