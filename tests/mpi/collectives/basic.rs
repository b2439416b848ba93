use rucx_tests::{Job, Tuning};

use super::{Path, passes_on_both_paths};

cases! {
    "collectives/basic",
    |job| {
        Path::Messages.of(&job).passes_under(&[Tuning::Default]);
        let job = job.ranks(5);
        Path::Messages.of(&job).passes_under(&[Tuning::SmallestRingEager]);
        Path::Board.passes(&job, &["barrier", "bcast", "allreduce", "alltoall"]);
    };
    blocking_collectives_give_the_right_results,
    nonblocking_collectives_give_the_right_results,
}

cases! {
    "collectives/basic",
    |job| {
        passes_on_both_paths(job.clone().ranks(4), &["allreduce"]);
        Path::Board.passes(&job.ranks(4).thread_multiple(), &["allreduce"]);
    };
    nonblocking_collective_advances_inside_a_blocking_call,
}

cases! {
    "collectives/basic", |job| passes_on_both_paths(job.ranks(7), &["allreduce"]);
    every_short_length_is_reduced_on_every_number_of_ranks,
    ranks_may_put_a_nonblocking_call_before_or_after_a_blocking_one,
}

cases! {
    "collectives/basic", |job| passes_on_both_paths(job.ranks(4), &["bcast"]);
    a_broadcast_may_have_another_type_on_each_rank,
    a_call_completes_while_a_member_stays_outside_mpi,
}

cases! {
    "collectives/basic", |job| passes_on_both_paths(job.ranks(3), &["allreduce", "bcast"]);
    a_vector_may_be_longer_than_a_schedule,
}

#[test]
fn what_is_sent_left_arrives_from_the_right() {
    let job = Job::new(
        "collectives/basic",
        "what_is_sent_left_arrives_from_the_right",
    );
    job.ranks(2).passes().ran("neighbor_alltoall");
}

cases! {
    "collectives/basic", |job| _ = Path::Board.passes(&job.ranks(3).on_shm(), &["gather"]);
    a_root_may_gather_into_its_send_buffer_while_a_rank_is_late,
}
