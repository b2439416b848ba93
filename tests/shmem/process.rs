//! Children, threads and signals.

use rucx_tests::{Job, Route};

use crate::{PLAIN_ROUTES, beside};

fn process(case: &str) -> Job {
    Job::shmem("process", case)
}

#[test]
fn children_get_a_snapshot() {
    let job = process("children_get_a_snapshot");
    for route in [Route::Direct, Route::Frames, Route::StaticByFrames] {
        job.passes_by(route);
    }
    beside("ob1", job).passes_by(Route::Direct);
}

#[test]
fn early_fork_handlers_write_to_their_own_process() {
    let job = process("early_fork_handlers_write_to_their_own_process").on_shm();
    job.passes_by(Route::Direct);
    beside("rucx", job).passes_by(Route::Direct);
}

#[test]
fn children_get_a_snapshot_of_a_large_heap() {
    let job = process("children_get_a_large_heap").on_shm();
    (job.env("SHMEM_SYMMETRIC_SIZE", "320M")).passes_by(Route::Direct);
}

#[test]
fn an_allocator_may_hold_its_lock_across_a_fork() {
    let job = Job::shmem("allocator", "threads_fork_and_allocate").on_shm();
    job.passes_by(Route::Direct);
    beside("rucx", job).passes_by(Route::Direct);
}

#[test]
fn threads_that_write_during_start_up_lose_no_update() {
    let job = process("writers_lose_no_update");
    job.passes_by(Route::Direct);
    beside("ob1", job).passes_by(Route::Direct);
}

#[test]
fn a_thread_that_blocks_signals_loses_no_update() {
    process("writer_that_blocks_sigsegv_loses_no_update").passes_by(Route::Direct);
}

#[test]
fn own_sigsegv_handler_stays_and_sees_nothing() {
    // Open MPI loads UCX to probe its components, and UCX would take over the signal.
    let job = process("own_sigsegv_handler_stays_and_sees_nothing").env("UCX_ERROR_SIGNALS", "");
    for route in PLAIN_ROUTES {
        job.passes_by(route);
    }
}

#[test]
fn a_signal_handler_may_write_static_data_during_start_up() {
    process("ticks_are_counted_throughout").passes_by(Route::Direct);
}
