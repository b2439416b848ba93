//! The report of a job with a planted cause names that cause and no other.

use rucx_tests::{Job, Lab, Topology, machine};
use serde_json::{Value, json};

use crate::Report;

/// Each of two ranks has a core, and the machine to itself.
fn planted(case: &str) -> Job {
    Job::new("insight/causes", case).on_shm().alone()
}

fn across(lab: Lab, case: &str) -> Job {
    planted(case)
        .on(Topology::Hosts(lab))
        .ranks(2)
        .without_vader()
}

fn has_two_cores() -> bool {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    machine::require(cores >= 2, "two cores")
}

fn findings_of(report: &Report) -> Vec<Value> {
    let mut findings = report.json()["findings"].as_array().unwrap().clone();
    // Other processes of this machine are a true cause, though not the test's.
    findings.retain(|finding| finding["kind"] != "busy_cores");
    findings
}

/// Runs the job, and returns its findings and its report's text.
#[track_caller]
fn has_findings(job: Job, kinds: &[&str]) -> (Vec<Value>, String) {
    let report = Report::new();
    report.of(job).run().traffic();
    let (findings, text) = (findings_of(&report), report.text());
    assert_eq!(
        Vec::from_iter(findings.iter().map(|finding| &finding["kind"])),
        kinds,
        "{text}"
    );
    (findings, text)
}

#[test]
fn a_healthy_job_has_none() {
    if has_two_cores() {
        has_findings(planted("steps_alike"), &[]);
    }
}

#[test]
fn a_job_that_only_streams_between_hosts_has_none() {
    if has_two_cores() && machine::has_labs() {
        has_findings(across(Lab::of(2).rails(2), "streams"), &[]);
    }
}

#[test]
fn a_late_rank_is_named_however_the_others_wait() {
    let waits = [
        ("collective", "MPI_Allreduce", 1),
        ("receive", "MPI_Recv", 0),
        ("test", "MPI_Test", 1),
    ];
    for (how, routine, late) in waits.into_iter().filter(|_| has_two_cores()) {
        let (findings, text) =
            has_findings(planted("one_is_late").arg(late).arg(how), &["late_rank"]);
        assert_eq!(findings[0]["ranks"], json!([late]), "{text}");
        let is_site = |line: &str| {
            [routine, "meet_the_others (causes.c:", "halo"]
                .iter()
                .all(|it| line.contains(it))
        };
        assert!(text.lines().any(is_site), "{text}");
    }
}

#[test]
fn threads_that_only_listen_do_not_hide_a_late_rank() {
    if has_two_cores() {
        let job = planted("one_is_late_beside_listeners")
            .arg(1)
            .arg("receive");
        let (findings, text) = has_findings(job.thread_multiple(), &["late_rank"]);
        assert_eq!(findings[0]["ranks"], json!([1]), "{text}");
    }
}

#[test]
fn a_job_that_was_killed_in_a_deadlock() {
    let (report, job) = (
        Report::new(),
        Job::new("insight/causes", "each_awaits_the_other"),
    );
    let job = report
        .of(job.on_shm())
        .param("stall_timeout", "1.5")
        .start();
    drop(job.awaiting_stalls(&[(0, "MPI_Recv"), (1, "MPI_Recv")]));
    let (findings, text) = (findings_of(&report), report.text());
    assert!(
        matches!(&findings[..], [only] if only["kind"] == "stalled"),
        "{text}"
    );
    assert!(findings[0].to_string().contains("MPI_Recv"), "{text}");
}

#[test]
fn ranks_that_share_a_core() {
    let (findings, text) = has_findings(planted("steps_alike").crowded_onto(1), &["shared_cores"]);
    assert_eq!(findings[0]["ranks"], json!([0, 1]), "{text}");
}

#[test]
fn a_backlog() {
    if has_two_cores() {
        let (findings, text) = has_findings(planted("the_sender_outruns"), &["backlog"]);
        assert_eq!(findings[0]["ranks"], json!([1]), "{text}");
    }
}

#[test]
fn a_throttled_lane_beside_a_fast_one() {
    if has_two_cores() && machine::has_labs() {
        // Beside a rail that never fills, the other may get too little to show its rate.
        let lab = Lab::of(2)
            .rails(2)
            .limited_to("1gbit")
            .after("netns-hosts rate h2 4mbit rail1");
        let (findings, text) = has_findings(across(lab, "streams"), &["slow_lane"]);
        let finding = findings[0].to_string();
        assert!(
            finding.contains("rail1 of") && finding.contains("RUCX_DEVICES=rail0"),
            "{text}"
        );
    }
}

#[test]
fn a_throttled_lane_that_is_the_only_one() {
    if has_two_cores() && machine::has_labs() {
        let (findings, text) = has_findings(
            across(Lab::of(2).limited_to("50mbit"), "streams"),
            &["slow_lane"],
        );
        assert!(findings[0].to_string().contains("rail0"), "{text}");
    }
}

#[test]
fn tcp_beside_an_idle_adapter() {
    let adapter = "mount -t tmpfs none /sys/class; port=/sys/class/infiniband/mlx5_0/ports/1; mkdir -p $port; \
        echo \"4: ACTIVE\" >$port/state; echo \"100 Gb/sec (4X EDR)\" >$port/rate";
    if has_two_cores() && machine::has_labs() {
        let job = across(Lab::of(2).after_on_each(adapter), "streams").param("tls", "tcp,self");
        let (_, text) = has_findings(job, &["idle_adapter"]);
        assert!(text.contains("mlx5_0:1") && text.contains("tls="), "{text}");
    }
}

#[test]
fn tcp_within_a_host() {
    if has_two_cores() {
        has_findings(planted("streams").on(Topology::Tcp), &["tcp_within_host"]);
    }
}
