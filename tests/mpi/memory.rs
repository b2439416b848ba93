//! Bounds on private and shared memory.

use rucx_tests::{Job, Link, Protocol, Tuning, machine};

use crate::link;

#[test]
fn a_million_persistent_starts_do_not_grow_memory() {
    let job = Job::new("memory", "persistent_starts").ranks(2).slow();
    for job in [
        job.clone(),
        job.clone().tuned(Tuning::AllRendezvous),
        job.ranks(1),
    ] {
        job.passes().carried(job.link(), Protocol::ALL, 4_000_000);
    }
}

#[test]
fn short_lived_tags_datatypes_and_requests_do_not_grow_memory() {
    let job = Job::new("memory", "short_lived_objects").ranks(2).slow();
    job.passes();
    job.ranks(1).passes();
}

#[test]
fn two_million_sends_at_a_busy_receiver_arrive_in_order_within_256_mib() {
    let traffic = Job::new("memory", "flood").ranks(2).slow().passes();
    traffic
        .carried(link(), Protocol::ALL, 2_000_000 * 1024)
        .used(link(), &[Protocol::Eager]);
}

#[test]
fn each_of_64_ranks_that_all_talk_maps_at_most_4_mib() {
    if machine::has_free_gib(3) {
        let job = Job::new("memory", "shared_memory_after_all_to_all").on_shm();
        let traffic = job.ranks(64).without_vader().alone().slow().passes();
        traffic.carried(Link::Shm, Protocol::ALL, 64 * 63 * 100 * 1024);
    }
}

#[test]
fn short_rings_take_memory_as_they_are_written() {
    let mode = std::fs::read_to_string("/proc/sys/vm/overcommit_memory").unwrap();
    if !machine::require(mode.trim() != "2", "a kernel that overcommits memory") {
        return;
    }
    let job = Job::new("memory", "shared_memory_after_a_few_messages").on_shm();
    let traffic = job
        .ranks(4)
        .param("shm_ring_size", "100k")
        .without_vader()
        .passes();
    traffic.used(Link::Shm, &[Protocol::Eager]);
}

#[test]
fn rings_are_made_on_first_use() {
    Job::new("memory", "shared_memory_of_an_idle_job")
        .on_shm()
        .passes();
}
