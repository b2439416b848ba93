//! Calls that wait for `stall_timeout` say what for.
//!
//! On a busy machine any call may stall, so each test looks only at the reports of the calls that it means.

use rucx_tests::{Job, Route, Topology};

fn stalling(case: &str) -> Job {
    Job::shmem("stalls", case).param("stall_timeout", "1")
}

#[test]
fn each_kind_of_call_reports_once_and_then_goes_on() {
    let expected = [
        (
            (1, "shmem_barrier"),
            "waits for: PE 0 to send 0 bytes of a collective on an active set, with pSync at static data+",
        ),
        ((2, "shmem_int_wait_until"), ") to be >= 5; it holds -3"),
        ((3, "shmem_set_lock"), "waits for: the word at "),
    ];
    let absentees = match Topology::chosen() {
        Topology::Shm => {
            "waits for: PE 0, PE 1, PE 2, PE 3, PE 5, PE 6 to enter the barrier of all PEs"
        }
        Topology::Hosts(_) => "waits for: a barrier on all PEs: PE 5, PE 6 have not arrived",
        _ => "waits for: PE 3 to send 0 bytes of a collective of all PEs",
    };
    let job = stalling("every_call_waits").ranks(7).start();
    let job = job.awaiting_stalls(&expected.map(|(call, _)| call));
    let job = job.awaiting_message(4, absentees);
    job.announce("reported", 0);
    let outcome = job.finish();
    assert!(outcome.succeeded(), "{outcome}");
    for ((pe, routine), line) in expected {
        outcome.stall(pe, routine).assert_has(line);
    }
    if outcome.stdout.contains("the count was steady") {
        let reports = outcome.stalls(5, "shmem_int_wait_until");
        assert!(reports.is_empty(), "{outcome}");
    }
}

#[test]
fn a_quiet_names_the_pe_that_does_not_answer() {
    let job = stalling("target_is_stopped").ranks(2).routed(Route::Frames);
    let line = "waits for: PE 1 to serve puts, gets or atomics";
    let job = job.start().awaiting_stalls(&[(0, "shmem_quiet")]);
    job.kill();
    job.finish().stall(0, "shmem_quiet").assert_has(line);
}
