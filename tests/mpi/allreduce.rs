//! The allreduce of two ranks on one host, and of ranks that Open MPI knows to share cores.

use rucx_tests::{Job, Tuning};

/// Oversubscribed on any machine.
fn crowded(case: &str, ranks: usize) -> Job {
    let job = Job::new("allreduce", case).ranks(ranks).on_one_host();
    job.option(&["--host", "localhost:1"])
}

/// The bytes that rank 0 sends for each of 100 sums of one word.
fn bytes_a_sum(job: Job) -> u64 {
    let flows = job.passes().flows();
    let own = flows.iter().filter(|flow| flow.rank == 0);
    own.map(|flow| flow.sent_bytes).sum::<u64>() / 100
}

#[test]
fn each_rank_sends_to_all_unless_the_user_has_chosen_otherwise() {
    let job = crowded("sums_of_one_word", 8).on_shm();
    assert_eq!(bytes_a_sum(job.clone()), 7 * 8);
    let chosen = job.clone().mca("coll_tuned_use_dynamic_rules", "1");
    let doubling = chosen.mca("coll_tuned_allreduce_algorithm", "recursive_doubling");
    assert_eq!(bytes_a_sum(doubling), 3 * 8);
    assert!(bytes_a_sum(job.mca("coll", "^rucx")) < 7 * 8);
}

#[test]
fn results_are_right_and_the_same_on_all_ranks() {
    let job = crowded("every_length_and_type_on_every_number_of_ranks", 7);
    job.passes();
    job.tuned(Tuning::AllRendezvous).passes();
}

#[test]
fn a_pair_with_a_core_each_gets_right_results() {
    let job = Job::new(
        "allreduce",
        "every_length_and_type_on_every_number_of_ranks",
    );
    let job = job.ranks(2).on_one_host();
    job.passes();
    job.tuned(Tuning::AllRendezvous).passes();
}

#[test]
fn every_survivor_learns_of_a_death() {
    let job = crowded("every_survivor_learns_of_a_death", 4).param("peer_timeout", "3");
    let outcome = job.surviving_deaths().without_vader().run();
    assert!(!outcome.timed_out(), "{outcome}");
    let failures = outcome.stdout.matches("the call failed").count();
    assert_eq!(failures, 3, "{outcome}");
    outcome.assert_says(&["rank 3"]);
}
