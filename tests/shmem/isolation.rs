//! Containers: namespaces and a small /dev/shm.

use rucx_tests::machine::{BOTH_NAMESPACES, FIXED_ADDRESSES, SMALL_DEV_SHM, USER_NAMESPACE};
use rucx_tests::{Job, Route, machine};

use crate::expecting_pointers;

#[track_caller]
fn stays_direct(wrap: impl Fn(Job) -> Job) {
    let job = Job::shmem("heap", "all").on_shm().ranks(3).without_vader();
    wrap(expecting_pointers(job, Route::Direct)).passes_by(Route::Direct);
}

#[test]
fn pes_in_separate_user_namespaces_map_each_other() {
    if machine::can_run_under(&[USER_NAMESPACE]) {
        stays_direct(|job| job.each_rank_inside(USER_NAMESPACE));
    }
}

/// A PE that opened a peer's descriptor by PID would open its own.
#[test]
fn pes_with_equal_pids_and_addresses_map_each_other() {
    if machine::can_run_under(&[BOTH_NAMESPACES, FIXED_ADDRESSES]) {
        stays_direct(|job| {
            job.each_rank_inside(BOTH_NAMESPACES)
                .each_rank_inside(FIXED_ADDRESSES)
        });
    }
}

#[test]
fn one_mib_of_dev_shm_is_enough() {
    if machine::can_run_under(&[SMALL_DEV_SHM]) {
        stays_direct(|job| job.inside(SMALL_DEV_SHM));
    }
}
