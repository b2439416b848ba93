//! Calls that meet a full backlog, a crowd, a firewall, or a lack of descriptors or ports.

use rucx_tests::{Job, Lab, Topology};

use crate::{across, all_pass_over_tcp, at_once, placed};

const PORTS: &str = "7100-7102";

fn case(name: &str) -> Job {
    Job::new("hosts/admission", name).param("peer_timeout", "1")
}

/// A command that has `h1` apply `rule` to what comes over the rail.
fn firewall(rule: &str) -> String {
    format!(
        "nft 'add table inet wall; add chain inet wall in {{ type filter hook input priority 0; }}; \
         add rule inet wall in iifname rail0 {rule}'"
    )
}

/// The backlog of rank 0 holds two of the three calls from the other host.
fn crowded(lab: Lab, name: &str) -> Job {
    let lab = lab.after("echo 1 >/proc/sys/net/core/somaxconn");
    across(lab, case(name)).ranks(6)
}

/// The range has no port to spare, and the firewall drops calls to all others.
#[test]
fn a_rank_with_a_full_backlog_is_alive() {
    needs_labs!();
    let rule = format!("tcp flags syn / syn,ack tcp dport != {PORTS} drop");
    let walled = Lab::of(2).after(&firewall(&rule));
    let without_cookies = Lab::of(2).after("echo 0 >/proc/sys/net/ipv4/tcp_syncookies");
    all_pass_over_tcp([
        crowded(without_cookies, "backlog_is_full").arg("sleep 4"),
        crowded(walled, "backlog_is_full")
            .param("tcp_port_range", PORTS)
            .arg("kill -STOP $PPID; sleep 4; kill -CONT $PPID"),
    ]);
}

#[test]
fn a_silent_host_with_a_full_backlog_is_reported() {
    needs_labs!();
    let outcome = crowded(Lab::of(2), "host_with_a_full_backlog_falls_silent").run();
    assert_eq!(outcome.stdout, "reported\n", "{outcome}");
    outcome.assert_says(&["lost rank 0", "no answer"]);
}

/// The host answers at every other port.
#[test]
fn what_a_firewall_drops_does_not_pass_for_a_full_backlog() {
    needs_labs!();
    let job = |rule: &str| {
        let lab = Lab::of(2).after(&firewall(&format!("tcp dport {PORTS} {rule}")));
        let job = across(lab, Job::new("hosts/admission", "last_sends_to_first"));
        job.param("peer_timeout", "1")
            .param("tcp_port_range", PORTS)
    };
    let outcomes = at_once([
        job("drop"),
        job("meta length gt 100 drop"),
        job("tcp flags syn quota over 70 bytes drop"),
    ]);
    let causes = ["no answer", "no data gets through", "no second connection"];
    for (outcome, cause) in outcomes.iter().zip(causes) {
        assert!(outcome.failed(), "{outcome}");
        outcome.assert_says(&["lost rank 0", cause]);
    }
}

#[test]
fn a_slow_caller_is_not_lost_in_a_crowd() {
    needs_labs!();
    let job = across(Lab::of(2), case("slow_caller_in_a_crowd")).ranks(3);
    let delay = firewall("meta length gt 100 drop");
    all_pass_over_tcp([job.arg(delay).arg("nft delete table inet wall")]);
}

/// One descriptor more than the lanes keep is needed, to accept a call that has lost.
#[test]
fn calls_that_cross_need_no_more_descriptors_than_their_lanes() {
    const RANKS: usize = 12;
    let job = |name| placed(Job::new("hosts/admission", name), Topology::Tcp).ranks(RANKS);
    all_pass_over_tcp([job("all_call_with_few_descriptors").arg(2 * (RANKS - 1) + 1)]);
}

#[test]
fn a_visitor_fails_no_receive_of_a_rank_without_descriptors() {
    let job = placed(case("visitor_meets_no_descriptors"), Topology::Tcp);
    all_pass_over_tcp([job.each_rank_inside(&["prlimit", "--nofile=256"])]);
}

#[test]
fn descriptors_that_are_short_are_waited_for() {
    let job = |(rank, left)| {
        placed(case("descriptors_come_back"), Topology::Tcp)
            .arg(rank)
            .arg(left)
    };
    all_pass_over_tcp([(0, 0), (0, 1), (1, 0), (1, 1)].map(job));
}

#[test]
fn ports_that_are_short_are_waited_for_and_then_named() {
    needs_labs!();
    let job = |time| across(Lab::of(2), case("ports_are_short")).arg(time);
    let lasting = job("for good").start();
    all_pass_over_tcp([job("briefly")]);
    let outcome = lasting.finish();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&["lost rank 1", "ip_local_port_range"]);
}
