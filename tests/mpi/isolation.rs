//! Containers: seccomp profiles, namespaces and a small /dev/shm.

use libc::{ENOSYS, EPERM};
use rucx_tests::machine::{
    AS_ROOT, BOTH_NAMESPACES, FIXED_ADDRESSES, PID_NAMESPACE, SMALL_DEV_SHM, USER_NAMESPACE,
};
use rucx_tests::{Job, Link, Protocol, Tuning, machine};

/// Two ranks would otherwise prefer the ring, and seldom try to attach.
fn isolated(case: &str) -> Job {
    Job::new("isolation", case)
        .on_shm()
        .without_vader()
        .param("single_copy_thresh", "0")
}

fn denied(when: &str, errno: i32, ranks: &str) -> Job {
    isolated(when).arg(errno).arg(ranks)
}

#[track_caller]
fn passes_through_the_ring(job: Job) {
    job.passes()
        .carried(Link::Shm, &[Protocol::Rendezvous], 8 << 20)
        .avoided(Link::Shm, &[Protocol::SingleCopy]);
}

#[test]
fn attach_denied_before_init_falls_back_quietly() {
    for errno in [EPERM, ENOSYS] {
        passes_through_the_ring(denied("denied_before_init", errno, "all"));
    }
}

#[test]
fn attach_denied_after_init_falls_back_quietly() {
    for errno in [EPERM, ENOSYS] {
        passes_through_the_ring(denied("denied_after_init", errno, "all"));
    }
}

#[test]
fn attach_denied_after_it_has_worked_falls_back_quietly() {
    if machine::has_cross_memory_attach() {
        for errno in [EPERM, ENOSYS] {
            denied("denied_after_use", errno, "all")
                .passes()
                .carried(Link::Shm, &[Protocol::SingleCopy], 8 << 20)
                .carried(Link::Shm, &[Protocol::Rendezvous], 8 << 20);
        }
    }
}

#[test]
fn attach_denied_to_one_side_falls_back_quietly() {
    for when in [
        "denied_before_init",
        "denied_after_init",
        "denied_after_use",
    ] {
        denied(when, EPERM, "1").passes_under(&[Tuning::Default]);
    }
    denied("denied_after_use", ENOSYS, "0").passes_under(&[Tuning::AlwaysSingleCopy]);
}

#[test]
fn ranks_in_separate_user_namespaces_connect() {
    if machine::can_run_under(&[USER_NAMESPACE]) {
        passes_through_the_ring(isolated("exchange").each_rank_inside(USER_NAMESPACE));
    }
}

#[test]
fn ranks_in_separate_pid_namespaces_connect() {
    if machine::can_run_under(&[AS_ROOT, PID_NAMESPACE]) {
        let job = isolated("exchange").ranks(3).inside(AS_ROOT);
        passes_through_the_ring(job.each_rank_inside(PID_NAMESPACE));
    }
}

#[test]
fn ranks_with_equal_pids_and_addresses_never_attach_to_themselves() {
    if machine::can_run_under(&[BOTH_NAMESPACES, FIXED_ADDRESSES]) {
        let job = isolated("twins").each_rank_inside(BOTH_NAMESPACES);
        passes_through_the_ring(job.each_rank_inside(FIXED_ADDRESSES));
    }
}

/// A rank that could not see its peer's PID might take the peer for dead.
#[test]
fn silent_peer_in_another_pid_namespace_is_alive() {
    if machine::can_run_under(&[BOTH_NAMESPACES]) {
        let job = Job::new("failure", "computing_peer_is_alive")
            .on_one_host()
            .without_vader();
        job.each_rank_inside(BOTH_NAMESPACES).passes();
    }
}

#[test]
fn one_mib_of_dev_shm_is_enough() {
    if machine::can_run_under(&[SMALL_DEV_SHM]) {
        let job = crate::all_to_all().on_shm().ranks(8).without_vader();
        job.inside(SMALL_DEV_SHM)
            .passes_under(&[Tuning::NeverSingleCopy]);
    }
}
