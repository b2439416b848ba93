//! Calls that wait for `stall_timeout` say what for, and messages that nobody receives are summed up.
//!
//! On a busy machine any call may stall, so each test looks only at the reports of the calls that it means.

use std::process::Command;

use rucx_tests::{Job, programs};

fn stalling(case: &str) -> Job {
    Job::new("stalls", case).env("RUCX_STALL_TIMEOUT", "1")
}

#[test]
fn a_head_to_head_deadlock_is_explained_with_its_place_in_the_program() {
    let job = stalling("each_sends_first").ranks(2).start();
    let job = job.awaiting_stalls(&[(0, "MPI_Send"), (1, "MPI_Send")]);
    job.kill();
    let outcome = job.finish();
    for (rank, peer) in [(0, 1), (1, 0)] {
        let report = outcome.stall(rank, "MPI_Send");
        report.assert_has(&format!(
            "waits for: send of 1048581 bytes to rank {peer} with tag 7 on MPI_COMM_WORLD; no receive \
             has matched it; head-to-head: that rank's send with tag 7 waits for a receive here"
        ));
        report.assert_has(&format!("peers: rank {peer} on "));
    }

    let headline = outcome.stall(0, "MPI_Send").headline;
    let (_, place) = headline.split_once(" at ").unwrap();
    let (file, address) = place.split_once(": ").unwrap().0.rsplit_once('+').unwrap();
    let looked_up = Command::new("addr2line")
        .args(["-f", "-e", file, address])
        .output();
    let function = String::from_utf8(looked_up.unwrap().stdout).unwrap();
    assert!(function.starts_with("each_sends_first\n"), "{function}");
}

#[test]
fn each_kind_of_call_reports_once_and_then_goes_on() {
    let expected = [
        (
            (1, "MPI_Recv"),
            "waits for: receive of up to 8 bytes from rank 0 with tag 7 on MPI_COMM_WORLD; \
             near miss, same peer with another tag: 11 bytes from rank 0 with tag 8 on MPI_COMM_WORLD; \
             near miss, same tag from another peer: 12 bytes from rank 2 with tag 7 on MPI_COMM_WORLD; \
             near miss, same peer and tag on another communicator: \
             13 bytes from rank 1 (world rank 0) with tag 7 on \"halo\"",
        ),
        (
            (2, "MPI_Ssend"),
            "waits for: send of 8 bytes to rank 0 with tag 7 on MPI_COMM_WORLD; no receive has matched it",
        ),
        (
            (3, "MPI_Probe"),
            "waits for: message from any rank with any tag on MPI_COMM_WORLD",
        ),
        (
            (4, "MPI_Waitall"),
            "waits for: 3 x receive of up to 0 bytes from rank 0 with tag 100 on MPI_COMM_WORLD",
        ),
        (
            (5, "MPI_Barrier"),
            "MPI_Barrier on \"row\": rank 1 (world rank 0) has not arrived",
        ),
        (
            (6, "MPI_Comm_dup"),
            "on \"column\": rank 1 (world rank 0) has not arrived",
        ),
        ((7, "MPI_Finalize"), "waits for: other ranks"),
        (
            (10, "MPI_Iprobe"),
            "waits for: message from rank 0 with tag 7 on MPI_COMM_WORLD",
        ),
    ];
    let (trickled_to, muted) = (8, 11);
    let job = stalling("every_call_waits").ranks(12);
    let job = job.env_of_rank(muted, "RUCX_STALL_TIMEOUT", "0").start();
    let job = job.awaiting_stalls(&expected.map(|(call, _)| call));
    job.announce("reported", 0);
    let outcome = job.finish();
    assert!(outcome.succeeded(), "{outcome}");
    for ((rank, routine), line) in expected {
        outcome.stall(rank, routine).assert_has(line);
    }

    let receive = outcome.stall(1, "MPI_Recv");
    receive.assert_has("unmatched: 11 bytes from rank 0 with tag 8 on MPI_COMM_WORLD");
    let many = outcome.stall(4, "MPI_Waitall");
    many.assert_has("waits for: 992 more");
    many.assert_has("also pending: receive of up to 8 bytes from any rank with tag 7");
    assert!(many.lines.len() <= 10, "{outcome}");

    let has_reported = |rank| outcome.messages().iter().any(|(other, _)| *other == rank);
    assert!(!has_reported(muted as u32), "{outcome}");
    if outcome.stdout.contains("the trickle was steady") {
        assert!(
            outcome.stalls(trickled_to, "MPI_Recv").is_empty(),
            "{outcome}"
        );
    }
}

#[test]
fn each_thread_reports_its_own_call() {
    let expected = [
        (
            "MPI_Waitany",
            "waits for: receive of up to 8 bytes from rank 0 with tag 2 on",
        ),
        (
            "MPI_Waitsome",
            "waits for: receive of up to 8 bytes from rank 0 with tag 3 on",
        ),
        ("MPI_Mprobe", "waits for: message from rank 0 with tag 4 on"),
        (
            "MPI_Mrecv",
            "waits for: receive of 1048581 bytes from rank 0 with tag 5 on MPI_COMM_WORLD; it has matched",
        ),
    ];
    let waits = [
        "waits for: receive of up to 8 bytes from rank 0 with tag 1 on",
        "waits for: 1 request of Open MPI's own",
    ];
    let calls = expected.iter().map(|(routine, _)| *routine);
    let calls: Vec<_> = calls.chain(["MPI_Wait"; 2]).map(|call| (1, call)).collect();
    let job = stalling("every_thread_waits").ranks(2).thread_multiple();
    let job = (job.param("datatype_plans", "off")).mca("coll", "^rucx");
    let job = job.start().awaiting_stalls(&calls);
    job.announce("reported", 0);
    let outcome = job.finish();
    assert!(outcome.succeeded(), "{outcome}");
    for (routine, line) in expected {
        let report = outcome.stall(1, routine);
        report.assert_has(line);
        assert_eq!(report.count("waits for: "), 1, "{outcome}");
    }
    let reports = outcome.stalls(1, "MPI_Wait");
    for line in waits {
        let count: usize = reports.iter().map(|report| report.count(line)).sum();
        assert_eq!(count, 1, "{line}\n{outcome}");
    }
}

#[test]
fn messages_never_received_get_one_summary_and_the_dump_lists_them() {
    let job = Job::of(programs::mpi_with_devel_headers("unreceived"));
    let outcome = job.arg("messages_are_left_over").ranks(3).run();
    assert!(outcome.succeeded(), "{outcome}");
    let said_by = |wanted| {
        let messages = outcome.messages().into_iter();
        let own = messages.filter(|&(rank, text)| rank == wanted && !text.starts_with("  peers: "));
        own.map(|(_, text)| text.trim_start()).collect::<Vec<_>>()
    };
    let by_rank_0 = [
        "finalizing with 1 message never received",
        "never received: 1 byte from rank 2 with tag 9 on MPI_COMM_WORLD",
    ];
    let by_rank_1 = [
        "queues of \"scratch\"",
        "pending: receive of up to 8 bytes from rank 0 with tag 4 on \"scratch\"; near miss, same peer \
         with another tag: 3001 bytes from rank 0 with tag 3 on \"scratch\"",
        "unmatched: 3001 bytes from rank 0 with tag 3 on \"scratch\"",
        "finalizing with 101 messages never received",
        "never received: 3001 bytes from rank 0 with tag 3 on \"scratch\"",
        "never received: 2 x 8 bytes from rank 0 with tag 5 on MPI_COMM_WORLD",
        "never received: 8 bytes from rank 0 with tag 12 on MPI_COMM_WORLD",
        "never received: 8 bytes from rank 0 with tag 13 on MPI_COMM_WORLD",
        "never received: 8 bytes from rank 0 with tag 14 on MPI_COMM_WORLD",
        "never received: 8 bytes from rank 0 with tag 15 on MPI_COMM_WORLD",
        "never received: 94 more",
    ];
    assert_eq!(said_by(0), by_rank_0, "{outcome}");
    assert_eq!(said_by(1), by_rank_1, "{outcome}");
    assert!(said_by(2).is_empty(), "{outcome}");
}

#[test]
fn messages_never_received_are_mentioned_only_on_request() {
    let job = Job::new("lifetimes", "notices_are_left_unreceived").without_param("stats");
    let (quiet, verbose) = (job.run(), job.param("verbose", "1").run());
    assert!(
        quiet.succeeded() && quiet.error_lines().is_empty(),
        "{quiet}"
    );
    verbose.assert_says(&["finalizing with 1 message never received"]);
}
