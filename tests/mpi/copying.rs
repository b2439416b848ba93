//! The ways of copying on one host: chosen by timing, or fixed by parameters.

use rucx_tests::{Job, Link, Protocol, machine};

fn job() -> Job {
    let job = Job::new("copying", "every_way_delivers_every_byte");
    job.ranks(2).on_shm().param("shm_ring_size", "256k")
}

#[test]
fn each_way_is_tried_and_the_statistics_name_the_choices() {
    let outcome = job().run();
    let has_chosen = |what| outcome.choices().iter().any(|line| line.starts_with(what));
    let traffic = outcome.quiet_traffic();
    traffic.used(Link::Shm, Protocol::ANY_RENDEZVOUS);
    if machine::has_cross_memory_attach() {
        traffic.used(Link::Shm, &[Protocol::SingleCopy]);
        assert!(has_chosen("for=rendezvous from_bytes=65536 "), "{outcome}");
    }
    if cfg!(target_arch = "x86_64") {
        // How many find a cell depends on how the ranks' turns fall.
        let kinds = [
            "for=cell-frames from_bytes=8192 ",
            "for=copied-frames from_bytes=8192 ",
        ];
        assert!(kinds.into_iter().any(has_chosen), "{outcome}");
    }
}

#[test]
fn a_message_larger_than_a_cache_arrives_by_every_way() {
    let job = Job::new(
        "copying",
        "every_way_delivers_a_message_larger_than_a_cache",
    );
    let outcome = job.ranks(2).on_shm().run();
    (outcome.quiet_traffic()).used(Link::Shm, Protocol::ANY_RENDEZVOUS);
    let is_choice = |line: &&str| line.starts_with("for=rendezvous from_bytes=4194304 ");
    let has_chosen = outcome.choices().iter().any(is_choice);
    assert!(
        has_chosen || !machine::has_cross_memory_attach(),
        "{outcome}"
    );
}

#[test]
fn parameters_leave_nothing_to_choose() {
    let fixed = job()
        .param("single_copy_thresh", "inf")
        .param("spin_pauses", "0");
    let outcome = fixed.param("shm_copy", "Streaming").run();
    let traffic = outcome.quiet_traffic();
    traffic.used(Link::Shm, &[Protocol::Rendezvous]);
    assert!(outcome.choices().is_empty(), "{outcome}");
}

/// The bytes of a few long messages.
const LEASED: u64 = 1 << 20;

/// A receiver that shares its core with other tests would prefer single copies, which bring no lease.
fn leasing(job: Job) -> Job {
    job.ranks(2).on_shm().param("single_copy_thresh", "inf")
}

#[test]
fn long_messages_go_eagerly_only_while_their_receives_are_posted_in_time() {
    // Setting up a board would take eager messages.
    let job = |case| leasing(Job::new("copying", case)).param("coll_shm_after", "1000");
    let in_time = job("receives_are_posted_in_time");
    in_time
        .passes()
        .carried(Link::Shm, &[Protocol::Eager], LEASED);
    for job in [
        job("receives_come_late"),
        in_time.param("rndv_thresh", "64k"),
    ] {
        job.passes().avoided(Link::Shm, &[Protocol::Eager]);
    }
}

cases! {
    "copying", |job| _ = leasing(job).passes().carried(Link::Shm, &[Protocol::Eager], LEASED);
    leased_messages_keep_the_rules,
    a_lease_holds_up_no_message,
}
