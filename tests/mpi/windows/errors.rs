use rucx_tests::Job;

fn erring(case: &str) -> Job {
    Job::new("windows/errors", case)
}

/// Rank 0 announces each mistake on standard error, with the words that rucx's line must hold.
#[test]
fn each_mistake_has_its_class_and_one_line_and_changes_nothing() {
    let outcome = erring("mistakes_are_refused_and_change_nothing").run();
    outcome.traffic().served(&["put", "get"]);
    let mut lines = outcome.remarks();
    lines.retain(|line| line.starts_with("line ") || line.starts_with("rucx[0]"));
    assert!(!lines.is_empty(), "{outcome}");
    for group in lines.chunk_by(|_, next| next.starts_with("rucx")) {
        let words = group[0].split_once(" expects: ").map(|(_, words)| words);
        assert!(
            matches!((words, group), (Some(words), [_, said]) if said.contains(words)),
            "{group:#?}\n{outcome}"
        );
    }
}

#[test]
fn a_mistake_ends_the_job_by_default() {
    let outcome = erring("a_mistake_ends_the_job").run();
    assert!(
        outcome.failed() && !outcome.stderr.contains("FAILED"),
        "{outcome}"
    );
    outcome.assert_says(&["outside"]);
}

#[test]
fn calls_that_need_a_killed_peer_or_a_lock_that_it_held_fail() {
    let job = erring("a_peer_is_killed").ranks(3).on_one_host();
    let job = job.param("peer_timeout", "3").side_by_side();
    let outcome = job.surviving_deaths().without_vader().run();
    assert!(!outcome.timed_out(), "{outcome}");
    let survivors = outcome.stdout.matches("the calls failed").count();
    assert_eq!(survivors, 2, "{outcome}");
    outcome.assert_says(&["rank 1"]);
}

/// A lock may be taken late, so the routine that waits for it is left open.
#[test]
fn a_stall_report_names_the_window_and_who_holds_its_lock() {
    let job = erring("a_holder_stays_away").ranks(4).side_by_side();
    let mut job = job.env("RUCX_STALL_TIMEOUT", "1").start();
    for (rank, piece) in [
        (1, "window \"halo\""),
        (2, "window \"ledger\""),
        (2, "rank 0 holds"),
        (3, "window \"queue\""),
        (3, "rank 0 holds"),
    ] {
        job = job.awaiting_message(rank, piece);
    }
    job.announce("reported", 0);
    let outcome = job.finish();
    outcome.traffic().served(&["get"]);
    assert!(!outcome.stalls(1, "MPI_Win_fence").is_empty(), "{outcome}");
}
