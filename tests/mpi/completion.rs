//! MPI_Wait, MPI_Test and their any, some and all forms.

use rucx_tests::Tuning;

cases! {
    "completion", |job| job.passes_under(&[Tuning::Default, Tuning::ThreadMultiple]);
    every_wait_and_test_reports_each_request_once,
    every_wait_and_test_reports_a_failed_request,
    wait_all_returns_when_a_collective_fails,
    waits_return_at_once_when_nothing_is_active,
    one_wait_completes_transfers_and_collectives_together,
}

cases! { "completion", crate::between_peers_and_to_self; sendrecv_shifts_round_a_ring }
