//! Transfers that finish without help from the other side.

use rucx_tests::{Job, Link, Protocol, Tuning, machine};

use crate::link;

/// The second run starts on the pipeline, which needs both sides, and has to give it up.
fn by_single_copy(job: Job) {
    let job = job.on_shm().ranks(3);
    if machine::has_cross_memory_attach() {
        for job in [
            job.clone(),
            job.param("shm_ring_size", "16k")
                .param("single_copy_thresh", "4m"),
        ] {
            job.passes()
                .carried(Link::Shm, &[Protocol::SingleCopy], 32 << 20);
        }
    }
}

cases! {
    "progress", by_single_copy;
    rendezvous_finishes_while_the_sender_is_stopped,
    rendezvous_finishes_after_the_receiver_has_matched_and_stopped,
}

cases! {
    "progress",
    |job| {
        let job = job.ranks(2);
        for job in [job.clone(), job.param("shm_ring_size", "16k")] {
            job.passes().used(link(), &[Protocol::Eager]);
        }
    };
    completed_sends_arrive_while_the_sender_is_outside_mpi,
    buffered_sends_arrive_while_the_sender_is_outside_mpi,
    started_sends_arrive_while_the_sender_is_outside_mpi,
    sends_finish_while_short_receives_wait_outside_mpi,
}

cases! {
    "progress", |job| _ = job.ranks(2).passes();
    one_test_completes_all_that_is_ready,
    no_thread_wakes_once_all_that_was_started_has_ended,
}

cases! {
    "progress", |job| _ = job.ranks(2).thread_multiple().passes();
    wait_does_not_sleep_on_a_request_that_no_message_ends,
}

cases! {
    "progress", |job| crate::between_peers_and_to_self(job.param("unexpected_budget", "1m"));
    awaited_message_passes_a_backlog_beyond_the_budget,
}

cases! {
    "progress", |job| _ = job.ranks(2).passes().carried(link(), Protocol::ALL, 16 << 20);
    posted_receives_fill_while_the_receiver_is_outside_mpi,
}

cases! { "progress", |job| _ = job.ranks(4).passes(); polls_in_a_tight_loop_move_a_collective }

cases! {
    "progress", |job| _ = job.ranks(2).on_shm().passes();
    rare_polls_after_a_tight_loop_find_a_new_peer,
}

cases! {
    "progress", |job| _ = job.ranks(2).param("unexpected_budget", "1m").passes();
    a_backlog_follows_as_the_budget_is_freed,
}

fn head_to_head(messages: u64, bytes: u64) -> Job {
    Job::new("progress", "head_to_head")
        .arg(messages)
        .arg(bytes)
}

#[test]
fn blocking_sends_head_to_head_finish_within_the_budget() {
    let job = head_to_head(10_000, 1024);
    for job in [
        job.clone(),
        job.clone().tuned(Tuning::SmallestRing),
        job.ranks(1),
    ] {
        job.passes().used(job.link(), &[Protocol::Eager]);
    }
}

#[test]
fn blocking_sends_head_to_head_finish_within_the_minimum_of_each_peer() {
    let job = head_to_head(30, 1024).param("unexpected_budget", "0");
    job.passes().used(link(), &[Protocol::Eager]);
}
