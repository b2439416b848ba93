//! Ranks that must yield or sleep. How fast they do so is for the benchmarks.

use rucx_tests::{Job, Protocol};

use crate::link;

#[test]
fn eight_unaware_ranks_on_two_cores_pass_a_token() {
    let job = Job::new("basic", "token_ring").ranks(8).crowded_onto(2);
    for job in [
        job.clone(),
        job.clone().thread_multiple(),
        job.param("sleep", "off"),
    ] {
        let traffic = job.passes();
        for (link, hops) in job.hops_round_a_ring() {
            traffic.carried(link, &[Protocol::Eager], 100 * 8 * hops);
        }
    }
}

#[test]
fn unaware_ranks_on_one_core_finish_long_transfers() {
    crate::between_peers(crate::all_to_all().ranks(4).crowded_onto(1));
}

#[test]
fn sleeping_ranks_wake_for_a_message() {
    let job = Job::new("basic", "slow_token_ring").ranks(3);
    for job in [job.clone(), job.thread_multiple()] {
        job.passes().used(link(), &[Protocol::Eager]);
    }
}
