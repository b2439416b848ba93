//! One-sided communication, which rucx does by loads and stores where it can, and otherwise by frames.

mod errors;
mod random;
mod stock;

use rucx_tests::{Accesses, Job};

/// Asserts that the job passes quietly, and that rucx serves these operations on both paths.
#[track_caller]
fn passes_both_ways(job: Job, operations: &[&str]) {
    let traffic = job.run().quiet_traffic();
    traffic.served_both_ways(job.link(), operations);
}

#[track_caller]
fn passes(job: Job) {
    job.run().quiet_traffic().served(&["put"]);
}

/// The program calls each operation 2^i times on its i-th flavor of window.
#[test]
fn memory_that_rucx_has_allocated_is_mapped_and_no_other() {
    let [
        created,
        on_alloc_mem,
        allocated,
        shared,
        dynamic,
        dynamic_on_alloc_mem,
    ] = [1, 2, 4, 8, 16, 32];
    let mapped = on_alloc_mem + allocated + shared + dynamic_on_alloc_mem;
    let calls = mapped + created + dynamic;
    let job = Job::new("windows/paths", "each_flavor_has_a_bit").on_shm();
    let traffic = job.run().quiet_traffic();
    traffic
        .served_exactly(Accesses::OPERATIONS, calls, mapped)
        .served_both_ways(job.link(), Accesses::OPERATIONS);
    for line in traffic.accesses() {
        assert_eq!((line.rank, line.bytes), (0, 8 * calls), "{line:?}");
    }
}

cases! {
    "windows/races",
    |job| passes_both_ways(job.ranks(3), &["accumulate", "get_accumulate", "fetch_and_op", "compare_and_swap"]);
    no_update_of_one_location_is_lost,
}

cases! {
    "windows/races", |job| passes_both_ways(job.ranks(3), &["put", "get"]);
    an_exclusive_lock_excludes_all_others,
}

cases! {
    "windows/races", |job| passes_both_ways(job, &["get"]);
    locks_of_two_windows_are_taken_in_order,
}

cases! {
    "windows/races", |job| passes_both_ways(job.thread_multiple(), &["put", "get", "fetch_and_op"]);
    threads_share_a_window_and_make_their_own,
}

cases! {
    "windows/progress",
    |job| {
        passes(job.clone());
        passes(job.thread_multiple());
    };
    epochs_end_while_their_target_computes,
}

cases! { "windows/progress", |job| passes(job.ranks(3)); waits_starve_nobody }

cases! { "windows/progress", |job| passes(job.ranks(6)); blocked_ranks_sleep }

cases! {
    "windows/lifetimes", passes;
    a_thousand_windows_need_few_descriptors,
    regions_come_and_go,
    alloc_mem_is_like_the_heap,
}

cases! {
    "windows/lifetimes", |job| passes(job.ranks(4));
    windows_outlive_communicators_and_the_program,
}

cases! { "windows/queries", |job| passes(job.ranks(5)); windows_describe_themselves }
