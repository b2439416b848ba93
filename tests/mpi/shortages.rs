//! Limits of the system that wire-up meets, and the descriptors that the program keeps for itself.

use rucx_tests::{Job, Link, Protocol, Topology, machine};

fn job(case: &str) -> Job {
    Job::new("shortages", case).on_shm().without_vader()
}

fn with_ulimit(job: Job, limit: &str) -> Job {
    let script = format!(r#"ulimit {limit} && exec "$@""#);
    job.each_rank_inside(&["sh", "-c", &script, "sh"])
}

fn has_room_beyond_select() -> bool {
    machine::can_run_under(&[&["sh", "-c", r#"ulimit -n 2048 && exec "$@""#, "sh"]])
}

/// 10 ranks send 100 rings, and 80 may be in flight. The limit does not hold for root, unless it is
/// only a namespace's. Other jobs of this user would count too.
fn with_few_in_flight(case: &str) {
    let unprivileged = &["unshare", "--map-current-user"];
    if machine::can_run_under(&[unprivileged]) {
        let job = with_ulimit(job(case).ranks(20).alone(), "-n 80");
        job.each_rank_inside(unprivileged).passes();
    }
}

#[test]
fn computing_ranks_use_up_no_descriptors_in_flight() {
    with_few_in_flight("first_sends_to_computing_ranks_complete");
}

#[test]
fn stopped_ranks_use_up_no_descriptors_in_flight() {
    with_few_in_flight("stopped_ranks_hold_up_no_others");
}

#[test]
fn a_short_backlog_holds_up_no_send_to_a_computing_rank() {
    let script = r#"ip link set lo up && echo 2 >/proc/sys/net/core/somaxconn && exec "$@""#;
    let lab = &[
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        script,
        "sh",
    ];
    if machine::can_run_under(&[lab]) {
        let job = job("first_sends_to_computing_ranks_complete").ranks(8);
        job.inside(lab).passes();
    }
}

#[test]
fn a_first_message_waits_for_descriptors() {
    for (rank, spared) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let job = job("a_first_message_waits_for_descriptors");
        with_ulimit(job.arg(rank).arg(spared), "-n 128").passes();
    }
}

#[test]
fn descriptors_that_stay_short_are_named() {
    let running = [0, 1].map(|rank| {
        let job = job("descriptors_never_come_back").param("peer_timeout", "1");
        with_ulimit(job.arg(rank).side_by_side(), "-n 128").start()
    });
    for outcome in running.map(|job| job.finish()) {
        assert!(outcome.failed(), "{outcome}");
        outcome.assert_says(&["`ulimit -n`, whose hard limit is 128"]);
    }
}

/// The shell counts blocks of 512 bytes.
#[test]
fn rings_shrink_to_the_limit_on_file_size_or_name_it() {
    let job = crate::all_to_all().on_shm().without_vader();
    let traffic = with_ulimit(job.clone(), "-f 100").passes();
    traffic.used(Link::Shm, &[Protocol::Eager]);
    let outcome = with_ulimit(job, "-f 8").run();
    outcome.assert_says(&["`ulimit -f` allows 4096"]);
    assert!(!outcome.stderr.contains("ulimit -v"), "{outcome}");
}

#[test]
fn peers_take_none_of_the_programs_descriptors() {
    if !has_room_beyond_select() {
        return;
    }
    for topology in [Topology::Shm, Topology::Tcp] {
        let job = |case| job(case).on(topology.clone()).ranks(4);
        let usual = job("peers_take_none_of_the_programs_descriptors");
        with_ulimit(usual, "-Sn 1024").passes();
        with_ulimit(job("peers_leave_the_low_numbers_free"), "-n 2048").passes();
    }
}

#[test]
fn no_call_after_the_start_enlarges_the_descriptor_table() {
    if !has_room_beyond_select() {
        return;
    }
    for (topology, ranks, limit) in [
        (Topology::Shm, 4, "-Sn 1024"),
        (Topology::Tcp, 4, "-n 2048"),
        (Topology::Shm, 8, "-Sn 1024"),
        (Topology::Tcp, 10, "-n 2048"),
    ] {
        let job = job("no_call_enlarges_the_descriptor_table").on(topology);
        with_ulimit(job.ranks(ranks), limit).passes();
    }
}
