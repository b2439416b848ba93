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

/// Checks that a member of the first finding has these words.
#[track_caller]
fn says(ranks: &[Rank], member: &str, words: &str) {
    let found = findings(ranks.to_vec());
    let text = found[0][member].as_str().unwrap();
    assert!(text.contains(words), "{words} is not in: {text}");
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

/// A ring of hosts with healthy lanes on `rail0` and `rail1`, and a management network that is not used.
fn with_rails(size: u32) -> Vec<Rank> {
    let mut job = healthy(size, 1);
    for (rank, file) in (0..).zip(&mut job) {
        file.adapter("tcp", "mgmt", true, 1);
        for rail in ["rail0", "rail1"] {
            file.lane((rank + 1) % size, rail, 20.0, 0.01, 0.0);
        }
    }
    job
}

#[test]
fn a_remedy_lists_the_devices_that_are_left_or_none() {
    let mut slow = with_rails(2);
    slow[0].lane(1, "rail1", 0.01, 9.0, 9.0);
    says(&slow, "remedy", "`RUCX_DEVICES=rail0`");
    let mut failed = with_rails(2);
    failed[0].loses(1, Some("rail0"), 2.0);
    says(&failed, "remedy", "`RUCX_DEVICES=rail1`");
    slow[0].lane(1, "rail0", 0.01, 9.0, 9.0);
    slow[0].lane(0, "lo", 20.0, 0.01, 0.0);
    says(&slow, "remedy", "port. Meanwhile avoid that host.");
}

#[test]
fn the_host_that_drops_off_is_named_and_not_the_peers_that_it_blames() {
    let mut job = with_rails(4);
    job[1].loses(3, Some("rail0"), 1.0);
    job[0].loses(1, Some("rail0"), 1.0);
    job[1].loses(0, None, 2.0);
    job[1].loses(2, None, 2.0);
    job[0].loses(1, None, 3.0);
    let evidence = finds_only(job.clone(), "loss", &[1]);
    assert!(evidence.contains("\"about rank 1\""), "{evidence}");
    says(&job, "summary", "lost at h1");
    assert_eq!(Report::of(job).json()["events"][0]["kind"], "loss");
}

#[test]
fn a_loss_lies_between_two_hosts_or_at_a_peer_without_a_file() {
    let mut job = with_rails(3);
    job[0].loses(1, None, 2.0);
    job[1].loses(0, None, 2.0);
    says(&job, "summary", "between h0 and h1");
    job[2].loses(1, None, 2.0);
    job.remove(1);
    says(&job, "summary", "at the host of rank 1");
    let mut job = healthy(3, 3);
    job[0].loses(2, None, 2.0);
    says(&job, "summary", "with rank 2 on h0");
}

#[test]
fn a_failover_names_its_host_and_device_and_hides_no_other_device() {
    let mut job = with_rails(3);
    job[0].loses(1, Some("rail1"), 2.0);
    job[2].loses(1, Some("rail1"), 2.0);
    job[0].lane(1, "rail1", 0.01, 9.0, 9.0);
    finds_only(job.clone(), "failover", &[1]);
    says(&job, "summary", "at h1, on rail1");
    job[0].lane(1, "rail0", 0.01, 9.0, 9.0);
    assert_eq!(
        findings(job)[1]["summary"],
        "The network is slow at h0, on rail0"
    );
}

/// Ranks 0 and 1 wait for each other, and 2 and 3 for rank 0, until the job is killed.
fn deadlocked() -> Vec<Rank> {
    let mut job = with_late(4, 0, |_| Some(0));
    job[0].calls("MPI_Send", 1, None, 0.0);
    for (rank, (line, peer)) in job.iter_mut().zip([(7, 1), (7, 0), (9, 0), (9, 0)]) {
        rank.idles(line, peer, 7.8, 9.8);
    }
    job
}

#[test]
fn a_job_killed_in_a_deadlock_has_stalled_and_no_rank_is_late() {
    assert_eq!(
        finds_only(deadlocked(), "stalled", &[0, 1, 2, 3]),
        "Ranks 0-1 waited 2.00 s in MPI_Recv at solve.py:7 (0 for 1 and 1 for 0). \
         Ranks 2-3 waited 2.00 s in MPI_Recv at solve.py:9 for rank 0."
    );
    says(&deadlocked(), "remedy", "`rucx stall PID`");
    let mut job = deadlocked();
    job[0].times.has_finished = 1;
    (job[1].times.idle_site, job[1].times.idle_rank) = (u64::MAX, u64::MAX);
    assert!(finds_only(job, "stalled", &[1, 2, 3]).contains("rank 0 had finished"));
}

#[test]
fn a_job_has_not_stalled_while_a_rank_is_elsewhere_or_after_a_loss() {
    for (since, until) in [(9.5, 10.0), (2.0, 9.0)] {
        let mut job = deadlocked();
        job[0].idles(7, 1, since, until);
        job[0].times.elapsed = seconds(until);
        says(&job, "remedy", "`rucx stall PID`");
        finds_only(job, "late_rank", &[0]);
    }
    let mut job = deadlocked();
    job[0].loses(1, None, 2.0);
    finds_only(job, "loss", &[1]);
}

#[test]
fn a_rank_that_nobody_awaited_is_not_named_beside_a_late_one() {
    let mut job = with_late(6, 0, |_| Some(0));
    job[5].waits(0.0, &[]);
    job[5].times.inside_on_other_threads = seconds(10.0);
    finds_only(job, "late_rank", &[0]);
}

#[test]
fn a_lane_that_traffic_avoids_is_slow_on_brief_but_clear_evidence() {
    let job = |gbit_per_second, time, congested, retransmitted_bytes| {
        let mut job = healthy(2, 1);
        job[0].lane(1, "rail0", 20.0, 1.0, 0.0);
        job[0].lane(1, "rail1", gbit_per_second, time, congested);
        job[0].lanes[1].1.retransmitted_bytes = retransmitted_bytes;
        job
    };
    assert!(finds_only(job(0.05, 0.06, 0.04, 0), "slow_lane", &[0]).contains("rail1 of h0"));
    finds_nothing(job(0.05, 0.06, 0.04, 1448));
    finds_nothing(job(0.05, 0.06, 0.02, 0));
    finds_nothing(job(0.1, 0.04, 0.04, 0));
    finds_nothing(job(0.01, 0.06, 0.04, 0));
    finds_nothing(job(2.0, 0.06, 0.04, 0));
}
