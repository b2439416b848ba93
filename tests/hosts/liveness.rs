//! Lost peers are reported within two timeouts, and live ones never. The programs keep the time.

use rucx_tests::{Job, Lab, Link, Outcome, Protocol, Topology};

use crate::{ANY, across, all_pass_over_tcp, at_once, impatient, placed};

const CUT: &str = "netns-hosts cut h2";
const PULL: &str = "netns-hosts down h2";
const LOST: [[&str; 2]; 2] = [
    ["lost rank 1 on h2 (pid ", ") on link tcp: "],
    ["lost rank 0 on h1 (pid ", ") on link tcp: "],
];

fn cut_on(rails: usize, case: &str, fault: &str) -> Job {
    let lab = Lab::of(3).rails(rails).limited_to("20mbit");
    impatient(across(lab, Job::new("hosts/cut", case)))
        .ranks(3)
        .arg(fault)
}

fn cut(case: &str) -> Job {
    cut_on(1, case, CUT)
}

/// How often this one of ranks 0 and 1 said that it lost the other.
fn reports(outcome: &Outcome, rank: u32) -> usize {
    let is_report = |text: &str| LOST[rank as usize].iter().all(|piece| text.contains(piece));
    let messages = outcome.messages().into_iter();
    messages
        .filter(|&(by, text)| by == rank && is_report(text))
        .count()
}

#[track_caller]
fn errors_are_returned(jobs: impl IntoIterator<Item = Job>) -> Vec<Outcome> {
    let outcomes = at_once(jobs.into_iter().map(|job| job.arg("returned")));
    for outcome in &outcomes {
        outcome.traffic().used(Link::Tcp, &[Protocol::Rendezvous]);
        assert_eq!(
            [reports(outcome, 0), reports(outcome, 1)],
            [1, 1],
            "{outcome}"
        );
    }
    outcomes
}

#[track_caller]
fn jobs_are_ended(jobs: impl IntoIterator<Item = Job>) {
    for outcome in at_once(jobs) {
        assert!(
            outcome.failed() && !outcome.stderr.contains("FAILED"),
            "{outcome}"
        );
        assert!(reports(&outcome, 0) + reports(&outcome, 1) > 0, "{outcome}");
    }
}

fn cut_pes(case: &str) -> Job {
    let lab = Lab::of(2).limited_to("20mbit");
    impatient(across(lab, Job::shmem("hosts", case))).arg(CUT)
}

fn outage(case: &str, seconds: u32) -> Job {
    let fault = format!("netns-hosts lapse h2 {seconds}000; sleep {seconds}");
    let job = match case {
        "atomics_across_a_fault" => Job::shmem("hosts", case),
        _ => Job::new("hosts/outage", case),
    };
    impatient(across(Lab::of(2).limited_to("200mbit"), job)).arg(fault)
}

/// mpirun's exit status says nothing once a rank has died.
#[track_caller]
fn deaths_are_reported(link: Link, place: impl Fn(Job) -> Job) {
    let link = format!("on link {}: ", link.name());
    let mpi = [
        "receive_from_a_killed_peer_fails",
        "pending_send_to_a_killed_peer_fails",
        "receive_from_a_killed_stranger_fails",
        "receive_from_a_killed_peer_with_a_live_child_fails",
    ];
    let jobs = mpi.map(|case| Job::new("failure", case)).into_iter();
    let jobs = jobs.chain([Job::shmem("hosts", "wait_for_a_killed_pe")]);
    for outcome in at_once(jobs.map(|job| place(job).surviving_deaths())) {
        assert!(
            !outcome.timed_out() && !outcome.stderr.contains("FAILED"),
            "{outcome}"
        );
        outcome.assert_says(&["lost rank 1 on ", &link]);
    }
}

/// With TCP allowed, a dead stranger would pass for a rank on another host, and TCP be named.
#[test]
fn killed_peers_are_reported_on_shm() {
    deaths_are_reported(Link::Shm, |job| {
        placed(job, Topology::Shm).param("tls", "self,shm")
    });
}

#[test]
fn silent_peers_on_shm_are_alive() {
    let job = |program: Job| impatient(placed(program, Topology::Shm)).param("peer_timeout", "1");
    let cases = ["computing_peer_is_alive", "stopped_peer_is_alive"];
    for outcome in at_once(cases.map(|case| job(Job::new("failure", case)))) {
        outcome.quiet_traffic().used(Link::Shm, Protocol::ALL);
    }
}

#[test]
fn killed_peers_on_another_host_are_reported() {
    needs_labs!();
    deaths_are_reported(Link::Tcp, |job| across(Lab::of(2), job));
}

#[test]
fn a_cut_ends_idle_calls() {
    needs_labs!();
    let cases = [
        "idle_receive",
        "idle_wait",
        "idle_test",
        "idle_probe",
        "idle_matched_probe",
        "idle_send",
    ];
    for outcome in errors_are_returned(cases.map(cut)) {
        outcome.assert_says(&["for 3 s (peer_timeout)", "rail0 (10.88.0.1 to 10.88.0.2)"]);
        assert_eq!(outcome.remarks().len(), 2, "{outcome}");
    }
}

#[test]
fn a_cut_ends_calls_to_a_peer_never_spoken_to() {
    needs_labs!();
    let cases = [
        "stranger_cut_during_receive",
        "stranger_cut_before_receive",
        "stranger_cut_before_probe",
        "stranger_cut_before_send",
    ];
    errors_are_returned(cases.map(cut));
}

#[test]
fn a_cut_ends_transfers() {
    needs_labs!();
    errors_are_returned(["mid_eager", "mid_rendezvous", "mid_strided_rendezvous"].map(cut));
}

#[test]
fn a_pulled_cable_ends_calls() {
    needs_labs!();
    let cases = ["idle_receive", "stranger_cut_before_send", "mid_rendezvous"];
    errors_are_returned(cases.map(|case| cut_on(1, case, PULL)));
}

#[test]
fn a_cut_of_every_rail_ends_calls() {
    needs_labs!();
    let cases = [
        "idle_receive",
        "stranger_cut_before_receive",
        "mid_eager",
        "mid_rendezvous",
    ];
    errors_are_returned(cases.map(|case| cut_on(2, case, CUT)));
}

#[test]
fn a_cut_is_fatal_by_default() {
    needs_labs!();
    let cases = ["idle_receive", "idle_probe", "mid_eager", "mid_rendezvous"];
    jobs_are_ended(cases.map(|case| cut(case).arg("fatal")));
}

#[test]
fn a_cut_ends_openshmem_accesses() {
    needs_labs!();
    jobs_are_ended(["get", "fetch_add", "mid_put", "mid_get"].map(cut_pes));
}

#[test]
fn a_cut_ends_openshmem_waits() {
    needs_labs!();
    jobs_are_ended(["quiet", "barrier", "wait_until", "test"].map(cut_pes));
}

/// On two rails a full socket must not pass for a failed lane either.
#[test]
fn silent_peers_are_alive() {
    needs_labs!();
    let mpi = |rails| {
        across(
            Lab::of(2).rails(rails),
            Job::new("hosts/silence", "silent_peers_are_alive"),
        )
        .ranks(12)
    };
    let shmem = |rails| {
        across(
            Lab::of(2).rails(rails),
            Job::shmem("hosts", "silent_pe_is_alive"),
        )
    };
    let jobs = [
        mpi(1).arg("computing"),
        mpi(1).arg("stopped"),
        mpi(2).arg("stopped"),
        shmem(1).arg("computing"),
        shmem(2).arg("stopped"),
    ];
    all_pass_over_tcp(jobs.map(impatient));
}

#[test]
fn a_cut_of_one_second_is_survived() {
    needs_labs!();
    let cases = [
        "idle",
        "eager_stream",
        "mixed_stream",
        "atomics_across_a_fault",
    ];
    let at_first_contact = impatient(across(
        Lab::of(2),
        Job::new("hosts/outage", "first_contact"),
    ))
    .arg("sleep 1")
    .arg("netns-hosts lapse h2 1500");
    all_pass_over_tcp(
        cases
            .map(|case| outage(case, 1))
            .into_iter()
            .chain([at_first_contact]),
    );
}

#[test]
fn a_longer_cut_is_survived_with_a_longer_timeout_or_none() {
    needs_labs!();
    let job = || outage("idle", 6);
    for outcome in at_once([
        job().without_param("peer_timeout"),
        job().param("peer_timeout", "0"),
    ]) {
        outcome.quiet_traffic().used(Link::Tcp, ANY);
    }
}

#[test]
fn faults_that_leave_the_host_answering_are_named() {
    needs_labs!();
    let job = |case| impatient(across(Lab::of(2), Job::new("hosts/outage", case)));
    let drop_long_packets = "nft 'add table inet hole; \
        add chain inet hole in { type filter hook input priority 0; }; \
        add rule inet hole in iifname rail0 meta length > 1000 drop'";
    let outcomes = at_once([
        job("long_message_after_a_fault").arg(drop_long_packets),
        job("unreadable_send_buffer"),
    ]);
    let causes = ["check the MTU", "a send buffer is not readable memory"];
    for (outcome, cause) in outcomes.iter().zip(causes) {
        assert!(outcome.failed(), "{outcome}");
        outcome.assert_says(&["lost rank ", cause]);
    }
}
