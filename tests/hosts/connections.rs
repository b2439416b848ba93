//! When connections are made, and how they are closed.

use rucx_tests::{Job, Lab, Link, Protocol, Topology};

use crate::{across, all_pass_over_tcp, at_once, impatient, placed};

fn case(name: &str) -> Job {
    Job::new("hosts/connections", name)
}

/// Launches the job again and again in one lab. Every run must leave standard error empty.
#[track_caller]
fn is_always_quiet(job: Job, runs: usize) {
    let script = format!(r#"for run in $(seq {runs}); do "$@" || exit; echo ok; done"#);
    let job = job.without_param("stats").ranks(4).slow();
    let outcome = job.inside(&["sh", "-c", &script, "sh"]).run();
    assert!(outcome.succeeded(), "{outcome}");
    assert_eq!(
        (outcome.stdout.lines().count(), outcome.error_lines()),
        (runs, vec![]),
        "{outcome}"
    );
}

#[test]
fn running_out_of_descriptors_names_the_limit() {
    let job = |starved, source| {
        placed(case("no_descriptors_left"), Topology::Tcp)
            .arg(starved)
            .arg(source)
    };
    for outcome in at_once([job(0, "named"), job(1, "named"), job(1, "any")]) {
        assert!(outcome.failed(), "{outcome}");
        outcome.assert_says(&["ulimit -n"]);
    }
}

#[test]
fn only_ranks_that_talk_are_connected() {
    needs_labs!();
    across(Lab::of(3), case("connections_are_made_on_first_use"))
        .ranks(3)
        .passes();
}

#[test]
fn simultaneous_connects_leave_one_lane_a_rail() {
    needs_labs!();
    for (hosts, ranks_a_host, rails) in [(2, 1, 1), (2, 1, 2), (4, 2, 1), (3, 2, 2)] {
        let job = across(Lab::of(hosts).rails(rails), case("all_connect_at_once"));
        job.ranks(hosts * ranks_a_host)
            .arg(rails)
            .arg(ranks_a_host)
            .passes();
    }
}

#[test]
fn a_rank_that_polls_rarely_connects_over_a_slow_rail() {
    needs_labs!();
    all_pass_over_tcp([across(Lab::of(2), case("a_rare_poller_connects"))]);
}

#[test]
fn finalize_delivers_what_is_pending() {
    needs_labs!();
    let job = |rails, name| {
        impatient(across(
            Lab::of(2).rails(rails).limited_to("50mbit"),
            case(name),
        ))
    };
    all_pass_over_tcp([
        job(1, "finalize_with_sends_pending").arg("connected"),
        job(1, "finalize_with_sends_pending").arg("strangers"),
        job(2, "finalize_with_sends_pending").arg("connected"),
        job(1, "finalize_with_bytes_in_flight"),
        job(2, "finalize_with_bytes_in_flight"),
    ]);
}

#[test]
fn quick_jobs_end_quietly() {
    needs_labs!();
    let lab = |rails| Lab::of(2).rails(rails);
    let traffic = across(lab(1), case("barrier")).run().quiet_traffic();
    let crossed =
        |flow: &rucx_tests::Flow| (flow.link, flow.protocol) == (Link::Tcp, Protocol::Eager);
    assert!(traffic.flows().iter().any(crossed));
    is_always_quiet(across(lab(1), case("barrier")), 15);
    // The ports of each run are still in TIME_WAIT when the next one starts.
    let job = across(lab(2), case("barrier")).param("tcp_port_range", "7100-7101");
    is_always_quiet(job, 15);
    is_always_quiet(across(lab(2), Job::shmem("basic", "silence")), 8);
}
