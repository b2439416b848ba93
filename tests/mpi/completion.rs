//! MPI_Wait, MPI_Test and their any, some and all forms.

use rucx_tests::{Job, Protocol, Tuning};

use crate::link;

cases! {
    "completion", |job| job.ranks(2).passes_under(&[Tuning::Default, Tuning::ThreadMultiple]);
    every_wait_and_test_reports_each_request_once,
    every_wait_and_test_reports_a_failed_request,
    waits_return_at_once_when_nothing_is_active,
    one_wait_completes_transfers_and_collectives_together,
}

cases! { "completion", crate::between_peers_and_to_self; sendrecv_shifts_round_a_ring }

/// Open MPI's nonblocking collectives print a line for each failure, so the job is not quiet.
#[test]
fn wait_all_returns_when_a_collective_fails() {
    let job = Job::new("completion", "wait_all_returns_when_a_collective_fails").ranks(2);
    for job in [job.clone(), job.thread_multiple()] {
        job.run().traffic().used(link(), &[Protocol::Eager]);
    }
}
