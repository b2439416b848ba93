//! Loops that poll, and PEs that compute.

use rucx_tests::{Job, Route};

use crate::{PLAIN_ROUTES, beside};

/// Makes a test of each case, which runs by both paths and beside both PMLs.
macro_rules! cases {
    ($($case:ident),+ $(,)?) => {$(
        #[test]
        fn $case() {
            for route in PLAIN_ROUTES {
                let job = Job::shmem("progress", stringify!($case)).ranks(2);
                job.passes_by(route);
                beside("ob1", job).passes_by(route);
            }
        }
    )+};
}

cases! {
    polling_moves_puts_and_serves_gets,
    polling_moves_a_pending_mpi_send,
    barrier_and_lock_move_a_pending_mpi_send,
    computing_target_is_served,
    writes_leave_a_computing_origin,
    lock_is_handed_over_by_a_computing_pe,
    helper_sleeps_through_a_wait_and_serves_after_it,
}

#[test]
fn a_third_pe_and_mixed_paths_stop_no_progress() {
    let job = Job::shmem("progress", "all").ranks(3);
    job.passes_by(Route::OnePeByFrames(1));
    job.passes_by(Route::StaticByFrames);
}
