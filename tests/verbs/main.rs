//! The verbs link under stock mpirun and oshrun.
//!
//! Most of these tests need the Soft-RoCE devices of `scripts/rxe-vm`. They are listed as ignored
//! elsewhere, and `make test-verbs` runs them, one at a time.

/// Makes tests that only the emulated machine can run.
macro_rules! in_the_vm {
    ($($test:item)+) => {$(
        #[test]
        #[ignore = "needs Soft-RoCE: run `make test-verbs`"]
        $test
    )+};
}

mod absence;
mod choice;
mod commands;
mod failover;
mod liveness;
mod pinning;
mod rdma;
mod windows;
mod wires;

use rucx_tests::{Job, Protocol, Topology, substitute_pml};

/// The protocols by frames, and the adapter's reads.
const ANY: &[Protocol] = &[
    Protocol::Eager,
    Protocol::Rendezvous,
    Protocol::SingleCopy,
    Protocol::Rma,
];

/// One lane between each pair of ranks, within one device.
fn over_verbs(job: Job) -> Job {
    assert_eq!(
        (Topology::chosen(), substitute_pml()),
        (Topology::Verbs, None),
        "run this test by `make test-verbs`"
    );
    job.without_vader()
}

/// One lane between each pair of ranks, and TCP on loopback beside it.
fn beside_tcp(job: Job) -> Job {
    over_verbs(job)
        .param("tls", "^shm")
        .param("devices", "rxe0,lo")
}

/// Two ranks with devices of their own, so that their packets cross the wires.
fn on_devices([first, second]: [&str; 2], job: Job) -> Job {
    job.without_param("devices")
        .env_of_rank(0, "RUCX_DEVICES", first)
        .env_of_rank(1, "RUCX_DEVICES", second)
}

fn one_way(messages: u64, bytes: u64) -> Job {
    Job::new("basic", "one_way").arg(messages).arg(bytes)
}

/// Messages of every size between all ranks.
fn all_to_all() -> Job {
    Job::new("basic", "all_to_all")
}
