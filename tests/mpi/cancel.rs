//! MPI_Cancel.

use rucx_tests::{Job, Tuning};

cases! {
    "cancel", crate::between_peers_and_to_self;
    cancelled_receive_leaves_the_message_to_the_next_one,
    matched_receive_is_not_cancelled,
    cancelled_persistent_receive_starts_again,
    cancel_racing_with_arrival_loses_no_message,
    only_unmatched_sends_are_cancelled,
    send_that_has_a_receive_survives_its_cancellation,
}

#[test]
fn send_to_self_is_cancelled_at_once() {
    let job = Job::new("cancel", "send_to_self_is_cancelled_at_once");
    job.ranks(1).passes_under(Tuning::PROTOCOLS);
}
