//! Which pages of static data are shared, and when.

use rucx_tests::{Job, Link, Linking, Protocol, Route, machine, programs};

use crate::beside;

/// Under plain `oshrun`, which has the least help.
fn pages(case: &str) -> Job {
    beside("rucx", Job::shmem("pages", case).on_shm())
}

macro_rules! cases {
    ($($case:ident),+ $(,)?) => {$(
        #[test]
        fn $case() {
            let traffic = pages(stringify!($case)).passes_by(Route::Direct);
            traffic.used(Link::Shm, &[Protocol::Rma]);
        }
    )+};
}

cases! {
    scattered_pages_take_few_mappings,
    guard_pages_stay_closed,
    pages_with_advice_stay_in_place,
    discarded_pages_are_reset,
    peers_follow_a_page_that_is_replaced,
    children_write_their_own_pages,
    pages_stay_until_a_busy_thread_ends,
    idle_threads_are_no_obstacle,
    handlers_lose_no_update,
    all_refused_pages_move_later,
    a_refused_pointer_is_given_later,
    a_joining_thread_is_no_obstacle,
    spinning_openmp_workers_are_no_obstacle,
}

#[test]
fn pointers_to_routines_work() {
    for linking in [Linking::Pie, Linking::FixedAddress] {
        for case in [
            "pointers_to_routines_work",
            "peers_follow_a_page_that_is_replaced",
        ] {
            let job = Job::shmem_linked("pages", linking, case);
            beside("rucx", job.on_shm()).passes_by(Route::Direct);
        }
    }
}

#[test]
fn an_openmp_program_shares_its_data_before_its_threads_start() {
    let job = Job::shmem_linked("openmp", Linking::OpenMp, "puts_inside_a_parallel_region");
    let traffic = job.on_shm().passes_by(Route::Direct);
    traffic.avoided(Link::Shm, &[Protocol::Rma]);
}

#[test]
fn only_pages_in_use_are_shared() {
    let job = pages("only_pages_in_use_are_shared");
    for job in [job.clone(), beside("ob1", job)] {
        let mut flows = job.passes_by(Route::Direct).flows();
        flows.retain(|flow| flow.protocol == Protocol::Direct && flow.sent_messages >= 1_000_000);
        assert_eq!(flows.len(), 2, "{flows:?}");
    }
}

#[test]
fn order_and_atomics_hold_while_pages_move() {
    let job = pages("order_and_atomics_hold_while_pages_move").ranks(3);
    (job.passes_by(Route::Direct)).used(Link::Shm, &[Protocol::Rma]);
}

#[test]
fn waiters_are_not_cut_off() {
    let traffic = pages("waiters_are_not_cut_off").run().quiet_traffic();
    traffic.used(Link::Shm, &[Protocol::Rma]);
}

#[test]
fn pinned_buffers_get_their_bytes() {
    let program = programs::shmem("pages", Linking::Pie);
    if machine::can_run_under(&[&[program.to_str().unwrap(), "has_io_uring"]]) {
        let traffic = pages("pinned_buffers_get_their_bytes")
            .run()
            .quiet_traffic();
        traffic.used(Link::Shm, &[Protocol::Rma]);
    }
}

#[test]
fn address_sanitizer_has_no_complaint() {
    let job = Job::shmem_linked("pages", Linking::Sanitized, "any_page_can_be_used").on_shm();
    let job = job.env("ASAN_OPTIONS", "detect_leaks=0");
    job.passes_by(Route::Direct);
    beside("rucx", job).passes_by(Route::Direct);
}
