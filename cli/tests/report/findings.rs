//! Each planted cause gives its finding and no other, and its harmless look-alikes give none.

use rucx_record::report::{EventKind, Rank};
use serde_json::{Value, json};

use crate::job::*;

#[track_caller]
fn findings(ranks: Vec<Rank>) -> Vec<Value> {
    Report::of(ranks).json()["findings"]
        .as_array()
        .unwrap()
        .clone()
}

#[track_caller]
fn finds_nothing(ranks: Vec<Rank>) {
    assert_eq!(findings(ranks), [] as [Value; 0]);
}

/// Returns its evidence.
#[track_caller]
fn finds_only(ranks: Vec<Rank>, kind: &str, culprits: &[u32]) -> String {
    let found = findings(ranks);
    let named: Vec<_> = found
        .iter()
        .map(|it| json!([it["kind"], it["ranks"]]))
        .collect();
    assert_eq!(named, [json!([kind, culprits])], "{found:#?}");
    assert_ne!(found[0]["remedy"], "");
    found[0]["evidence"].as_str().unwrap().into()
}

/// All but `late` wait for 6 s, each for the rank that `awaited` gives.
fn with_late(size: u32, late: u32, awaited: fn(u32) -> Option<u32>) -> Vec<Rank> {
    let mut job = healthy(size, size);
    for rank in (0..size).filter(|&rank| rank != late) {
        job[rank as usize].waits(6.5, &[(awaited(rank), 6.0)]);
    }
    job
}

#[test]
fn a_healthy_job_has_no_findings() {
    finds_nothing(healthy(1, 1));
    finds_nothing(healthy(8, 4));
    let mut ping_pong = healthy(2, 2);
    ping_pong[0].waits(9.9, &[(Some(1), 9.0)]);
    ping_pong[1].waits(9.9, &[(Some(0), 9.0)]);
    finds_nothing(ping_pong);
}

#[test]
fn a_late_rank_is_found_at_the_end_of_a_chain_of_waits() {
    let evidence = finds_only(with_late(2, 1, |_| Some(1)), "late_rank", &[1]);
    assert!(
        evidence.contains("for 9.00 s, against a median of 3.50 s"),
        "{evidence}"
    );
    let tree = |rank| Some(if rank == 0 { 7 } else { rank / 2 });
    finds_only(with_late(8, 7, tree), "late_rank", &[7]);
    finds_only(with_late(4, 2, |_| None), "late_rank", &[2]);
}

#[test]
fn a_busy_rank_that_nobody_waits_for_is_not_late() {
    let mut job = with_late(5, 4, |rank| Some(rank ^ 1));
    job[4].waits(0.0, &[]);
    finds_nothing(job);
}

#[test]
fn workers_are_not_late_for_keeping_their_master_waiting() {
    for size in [3, 8] {
        let mut job = healthy(size, size);
        job[0].waits(9.9, &[(None, 5.0), (Some(1), 4.8)]);
        finds_nothing(job);
    }
}

#[test]
fn lateness_below_a_second_is_noise() {
    let mut job = healthy(2, 2);
    (job.iter_mut()).for_each(|rank| rank.times.elapsed = seconds(0.9));
    job[0].waits(0.8, &[(Some(1), 0.8)]);
    job[1].waits(0.0, &[]);
    finds_nothing(job);
}

#[test]
fn a_rank_that_hung_outside_communication_until_the_job_was_killed_is_late() {
    let mut job = with_late(4, 3, |_| Some(3));
    (job.iter_mut()).for_each(|rank| rank.times.has_finished = 0);
    job[3].times.elapsed = seconds(3.0);
    assert!(finds_only(job.clone(), "late_rank", &[3]).contains("has not finished"));
    job[0].sees(EventKind::Loss, "lost rank 3 on h0");
    finds_only(job, "loss", &[0]);
}

#[test]
fn ranks_that_share_a_core_are_not_also_late() {
    let mut job = with_late(6, 0, |_| Some(0));
    job[1].waits(1.0, &[]);
    for rank in &mut job[..2] {
        (rank.process.cpus, rank.times.preempted) = (vec![0], seconds(5.0));
    }
    job[2].process.cpus = (0..6).collect();
    let evidence = finds_only(job, "shared_cores", &[0, 1]);
    assert!(
        evidence.contains("only processor 0") && evidence.contains("5.00 s"),
        "{evidence}"
    );
}

#[test]
fn unbound_ranks_share_cores_only_if_they_outnumber_them_and_suffer() {
    let job = |cpus: u32, preempted| {
        let mut job = healthy(4, 4);
        for rank in &mut job {
            (rank.process.cpus, rank.times.preempted) = ((0..cpus).collect(), seconds(preempted));
        }
        job
    };
    finds_only(job(2, 5.0), "shared_cores", &[0, 1, 2, 3]);
    finds_nothing(job(2, 0.1));
    finds_only(job(4, 5.0), "busy_cores", &[0, 1, 2, 3]);
    finds_nothing(job(4, 2.0));
}

#[test]
fn a_receiver_with_a_backlog_is_not_also_late() {
    let plants: [fn(&mut [Rank]); 3] = [
        |job| job[1].backlog.messages = 500_000,
        |job| job[1].backlog.bytes = 60 * MIB,
        |job| job[0].backlog.held_sends = 900,
    ];
    for plant in plants {
        let mut job = with_late(2, 1, |_| Some(1));
        job[1].backlog.sender = 1;
        plant(&mut job);
        finds_only(job, "backlog", &[1]);
    }
    let mut job = healthy(2, 2);
    (job[1].backlog.messages, job[0].backlog.held_sends) = (300, 5);
    finds_nothing(job);
}

/// A rank on each host, with `eth0`.
fn cluster(size: u32, is_hardware: bool, gbit_per_second: u64) -> Vec<Rank> {
    let mut job = healthy(size, 1);
    (job.iter_mut()).for_each(|rank| rank.adapter("tcp", "eth0", is_hardware, gbit_per_second));
    job
}

#[test]
fn a_throttled_veth_is_slow_and_explains_held_sends() {
    let job = |gbit_per_second| {
        let mut job = cluster(2, false, 10);
        job[0].lane(1, "eth0", gbit_per_second, 9.0, 9.0);
        job
    };
    finds_nothing(job(1.5));
    finds_nothing(job(9.5));
    let mut throttled = job(0.1);
    throttled[0].backlog.held_sends = 900;
    assert!(finds_only(throttled, "slow_lane", &[0]).contains("100 Mb/s"));
}

#[test]
fn the_host_that_all_slow_lanes_have_in_common_is_named() {
    let mut job = healthy(4, 1);
    for (rank, peer) in (0..4).flat_map(|rank| (0..4).map(move |peer| (rank, peer))) {
        match (rank, peer) {
            _ if rank == peer => {}
            (2, _) | (_, 2) => job[rank as usize].lane(peer, "eth0", 0.05, 8.0, 8.0),
            _ => job[rank as usize].lane(peer, "eth0", 8.0, 0.05, 0.0),
        }
    }
    let evidence = finds_only(job, "slow_lane", &[2]);
    assert!(
        evidence.contains("eth0 of h2") && evidence.contains("other lanes"),
        "{evidence}"
    );
}

#[test]
fn a_device_is_slow_also_if_its_lanes_are_congested_in_turns() {
    let job = |gbit_per_second| {
        let mut job = cluster(9, true, 10);
        job[0].waits(9.0, &[]);
        (1..9).for_each(|peer| job[0].lane(peer, "eth0", gbit_per_second, 0.3, 0.3));
        job
    };
    finds_only(job(0.1), "slow_lane", &[0]);
    finds_nothing(job(1.15));
}

#[test]
fn lanes_that_share_a_full_device_are_not_slow() {
    let (mut fan_out, mut fan_in) = (cluster(9, true, 10), cluster(9, true, 10));
    for peer in 1..9 {
        fan_out[0].lane(peer, "eth0", 1.15, 3.0, 3.0);
        fan_in[peer as usize].lane(0, "eth0", 1.15, 3.0, 3.0);
    }
    finds_nothing(fan_out);
    finds_nothing(fan_in);
}

#[test]
fn a_device_that_is_full_for_most_of_the_job_is_saturated() {
    let mut job = cluster(2, true, 1);
    job[0].lane(1, "eth0", 0.94, 9.0, 9.0);
    finds_only(job, "saturated_device", &[0]);
}

#[test]
fn a_lane_far_slower_than_its_sibling_is_slow_unless_by_design() {
    let job = |nominal, congested| {
        let mut job = cluster(2, true, 10);
        job[0].adapter("tcp", "eth1", true, nominal);
        job[0].lane(1, "eth0", 9.0, 1.0, 0.0);
        job[0].lane(1, "eth1", 0.9, 1.0, congested);
        job
    };
    assert!(finds_only(job(10, 0.8), "slow_lane", &[0]).contains("eth1 of h0"));
    finds_nothing(job(1, 0.8));
    finds_nothing(job(10, 0.1));
}

#[test]
fn an_adapter_slower_than_its_like_is_named_and_not_those_that_send_to_it() {
    let mut job = cluster(3, true, 25);
    job[1].adapters[0].bits_per_second = Some(GBIT);
    job[0].lane(1, "eth0", 0.9, 9.0, 9.0);
    job[1].lane(2, "eth0", 0.9, 9.0, 9.0);
    assert!(finds_only(job, "slow_lane", &[1]).contains("against 25.0 Gb/s"));
}

#[test]
fn a_lane_that_failed_is_not_also_slow() {
    let mut job = cluster(2, true, 10);
    job[0].lane(1, "eth0", 0.01, 3.0, 3.0);
    job[0].sees(EventKind::Failover, "lane eth0 to rank 1 has failed");
    assert!(finds_only(job, "failover", &[0]).contains("lane eth0 to rank 1 has failed"));
}

#[test]
fn tcp_beside_an_idle_adapter_quotes_the_exclusion() {
    let job = |link, is_hardware, hosts: usize| {
        let mut job = cluster(2, is_hardware, 1);
        for (rank, peer) in job.iter_mut().zip([1, 0]) {
            rank.lane(peer, "eth0", 0.9, 1.0, 0.0);
        }
        for rank in &mut job[..hosts] {
            rank.adapter(link, "fast0", true, 100);
            rank.adapters[1].exclusion = Some("UCX_NET_DEVICES=eth0".into());
        }
        job
    };
    for link in ["verbs", "tcp"] {
        let evidence = finds_only(job(link, true, 2), "idle_adapter", &[0, 1]);
        assert!(evidence.contains("\"UCX_NET_DEVICES=eth0\""), "{evidence}");
        finds_nothing(job(link, true, 1));
    }
    // The device in use may be a bond of the one that seems idle.
    finds_nothing(job("tcp", false, 2));
}

#[test]
fn much_tcp_within_a_host_is_found() {
    let job = |sent| {
        let mut job = healthy(4, 2);
        job[3].sends(2, "tcp", sent);
        job
    };
    finds_only(job(tally(50_000, 400_000)), "tcp_within_host", &[3]);
    finds_only(job(tally(100, 100 * MIB)), "tcp_within_host", &[3]);
    finds_nothing(job(tally(100, MIB)));
}

#[test]
fn like_fallbacks_are_merged() {
    let mut job = healthy(3, 3);
    for (rank, pid) in job.iter_mut().zip(7..) {
        rank.sees(
            EventKind::Fallback,
            &format!("cross-memory attach to pid {pid} is denied"),
        );
    }
    let events = &Report::of(job.clone()).json()["events"];
    assert_eq!(
        (events.as_array().unwrap().len(), &events[0]["count"]),
        (1, &json!(3))
    );
    finds_only(job, "fallback", &[0, 1, 2]);
}
