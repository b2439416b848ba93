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
    process("early_fork_handlers_write_to_their_own_process").passes_by(Route::Direct);
}

#[test]
fn threads_that_write_during_start_up_lose_no_update() {
    let job = process("writers_lose_no_update");
    job.passes_by(Route::Direct);
    beside("ob1", job).passes_by(Route::Direct);
}

#[test]
fn a_thread_that_blocks_sigsegv_sends_static_data_by_frames() {
    let job = process("writer_that_blocks_sigsegv_loses_no_update");
    Route::StaticByFrames.check(&job, &job.run().quiet_traffic());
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
