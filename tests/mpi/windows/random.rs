//! Random legal epochs against a serial model. Each job makes windows of all six flavors in turn.

use rucx_tests::{Accesses, Job, Tuning};

use super::passes_both_ways;

fn random(ranks: usize, seed: u64, most_kib: u32, windows: u32) -> Job {
    let job = Job::new("windows/random", "epochs_agree_with_a_serial_model");
    job.ranks(ranks).arg(seed).arg(most_kib).arg(windows)
}

#[track_caller]
fn agrees(job: Job) {
    passes_both_ways(job, Accesses::OPERATIONS);
}

#[test]
fn one_rank() {
    let traffic = random(1, 1, 1024, 30).run().quiet_traffic();
    traffic.served(Accesses::OPERATIONS);
}

#[test]
fn two_ranks_with_long_accesses() {
    agrees(random(2, 2, 4096, 60));
}

#[test]
fn three_ranks_that_ask_for_threads() {
    agrees(random(3, 3, 1024, 30).thread_multiple());
}

#[test]
fn five_ranks() {
    agrees(random(5, 4, 256, 18));
}

/// Long accesses are cut into many frames, between which others could slip.
#[test]
fn three_ranks_through_the_smallest_ring() {
    agrees(random(3, 5, 1024, 30).tuned(Tuning::SmallestRing));
}
