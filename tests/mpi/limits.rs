//! Tags, communicators and lengths beyond what other PMLs allow.

use rucx_tests::{Job, Protocol, Tuning, machine};

const HUGE: u64 = (1 << 32) + 1;

cases! { "limits", crate::between_peers_and_to_self; every_tag_up_to_int_max_is_distinct }

#[test]
fn seventy_thousand_communicators_can_be_live() {
    if machine::has_free_gib(2) {
        let job = Job::new("limits", "live_communicators").arg(70_000);
        job.ranks(2).slow().passes_under(&[Tuning::Default]);
    }
}

/// One message from the first rank to the last, which any others would only wait for.
fn huge(case: &str) -> Job {
    Job::new("huge", case).ranks(2)
}

fn carries_over_4_gib(job: Job, protocols: &[Protocol]) {
    let job = job.slow();
    job.passes().carried(job.link(), protocols, HUGE);
}

#[test]
fn message_over_4_gib_arrives_by_single_copy() {
    if machine::has_cross_memory_attach() {
        let job = huge("contiguous").on_shm();
        let job = job.param("single_copy_thresh", "1m");
        carries_over_4_gib(job, &[Protocol::SingleCopy]);
    }
}

#[test]
fn message_over_4_gib_arrives_through_the_link() {
    let job = huge("contiguous").tuned(Tuning::NeverSingleCopy);
    carries_over_4_gib(job, &[Protocol::Rendezvous]);
}

#[test]
fn message_over_4_gib_arrives_by_a_datatype_plan() {
    carries_over_4_gib(huge("with_a_gap"), Protocol::ANY_RENDEZVOUS);
}

#[test]
fn message_over_4_gib_arrives_by_the_convertor() {
    let job = huge("with_a_gap").param("datatype_plans", "0");
    carries_over_4_gib(job, Protocol::ANY_RENDEZVOUS);
}

#[test]
fn message_over_4_gib_arrives_at_self() {
    for case in ["contiguous", "with_a_gap"] {
        carries_over_4_gib(huge(case).ranks(1), Protocol::ANY_RENDEZVOUS);
    }
}
