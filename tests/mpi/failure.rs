//! Dead peers are reported, and live ones are not.

use rucx_tests::{Job, Tuning};

fn fails_and_names_the_peer(job: Job) {
    let job = job.param("peer_timeout", "3");
    let outcome = job.ranks(2).surviving_deaths().without_vader().run();
    assert!(!outcome.timed_out(), "{outcome}");
    assert!(outcome.stdout.contains("the call failed"), "{outcome}");
    outcome.assert_says(&["rank 1"]);
    assert!(
        outcome.messages().iter().all(|&(rank, _)| rank == 0),
        "{outcome}"
    );
}

cases! {
    "failure", fails_and_names_the_peer;
    receive_from_a_killed_peer_fails,
    wait_for_a_killed_peer_fails,
    probe_of_a_killed_peer_fails,
    pending_send_to_a_killed_peer_fails,
    receive_from_a_killed_stranger_fails,
    receive_from_a_long_dead_stranger_fails,
    receive_from_a_killed_peer_with_a_live_child_fails,
    receive_from_a_killed_stranger_with_a_live_child_fails,
}

cases! { "failure", |job| job.ranks(2).passes_under(&[Tuning::Default]); stopped_peer_is_alive }
