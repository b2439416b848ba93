//! Which job is shown, and what becomes of files that are missing or wrong.

use std::fs;

use rucx_record::report::*;
use serde_json::json;

use crate::job::*;

#[test]
fn the_latest_job_is_shown_and_the_others_are_named() {
    let report = Report::of(healthy(2, 2));
    let mut later = healthy(3, 3);
    (later.iter_mut()).for_each(|rank| rank.process.started += 1);
    report.add("a-rerun", later);
    report.add("broken", Vec::new());
    fs::write(report.0.path().join("broken").join(file_name(0)), "").unwrap();
    report.add("no-job", Vec::new());
    let text = report.printed(&["."]);
    assert!(text.starts_with("app: 3 ranks on h0"), "{text}");
    assert!(
        text.contains("beside it: job and broken (unreadable)\n"),
        "{text}"
    );
    let text = report.printed(&["job"]);
    assert!(
        text.starts_with("app: 2 ranks") && !text.contains("beside"),
        "{text}"
    );
}

#[test]
fn a_directory_without_a_usable_file_is_an_error_that_says_why() {
    let report = Report::of(Vec::new());
    assert!(report.error(&["."]).contains("holds no report"));
    assert!(report.error(&["gone"]).contains("gone: No such file"));
    fs::write(report.file(0), "notes").unwrap();
    assert!(
        report
            .error(&["."])
            .contains("rank-0.rucx is not a file of a rucx report")
    );
}

#[test]
fn each_bad_file_is_named_and_the_rest_is_reported() {
    let mut job = healthy(16, 16);
    job[0].process.job = "another".into();
    job.drain(10..14);
    let report = Report::of(job);
    let edit = |rank, change: fn(&mut Vec<u8>)| {
        let mut bytes = fs::read(report.file(rank)).unwrap();
        change(&mut bytes);
        fs::write(report.file(rank), bytes).unwrap();
    };
    edit(1, |bytes| bytes.truncate(1000));
    edit(2, |bytes| bytes[0] = b'x');
    edit(3, |bytes| bytes[8] = 9);
    edit(4, Vec::clear);
    fs::copy(report.file(9), report.file(5)).unwrap();
    fs::remove_file(report.file(6)).unwrap();
    std::os::unix::fs::symlink("gone", report.file(6)).unwrap();
    let text = report.printed(&["."]);
    for warning in [
        "the files of ranks 10-13 are missing",
        "rank-0.rucx belongs to another job",
        "rank-1.rucx is cut off after 1000 of 65536 bytes",
        "rank-2.rucx is not a file of a rucx report",
        "rank-3.rucx has format version 9",
        "rank-4.rucx is cut off before its first record",
        "rank-5.rucx holds the records of rank 9",
        "rank-6.rucx cannot be read: No such file",
        "  ranks 1, 7-9 and 14-15 ",
    ] {
        assert!(text.contains(warning), "{warning} is not in:\n{text}");
    }
    let missing = &report.json()["problems"][0];
    assert_eq!(
        json!([missing["kind"], missing["ranks"]]),
        json!(["missing", [[10, 13]]])
    );
}

#[test]
fn an_unfinished_rank_is_outside_from_its_last_call_whatever_its_hosts_clock_says() {
    let mut job = healthy(2, 1);
    job[0].times.inside = seconds(25.0);
    job[1].process.started -= seconds(3600.0);
    (job[1].times.has_finished, job[1].times.elapsed) = (0, seconds(4.0));
    let report = Report::of(job);
    assert!(report.printed(&["."]).contains("rank 1 did not finish"));
    let ranks = &report.json()["ranks"];
    let times = [0, 1].map(|rank| json!([ranks[rank]["inside"], ranks[rank]["outside"]]));
    assert_eq!(times, [json!([10.0, 0.0]), json!([1.0, 9.0])]);
}

#[test]
fn absurd_counters_and_ranks_are_survived() {
    for (value, size) in [(u64::MAX, u32::MAX), (u64::MAX, 2), (0, 2), (1, 2)] {
        let mut job = healthy(2, 1);
        job[1].process.rank = size - 1;
        let (sent, span) = (tally(value, value), Span { time: value });
        for rank in &mut job {
            for peer in [0, 0, size - 1, u32::MAX] {
                rank.sends(peer, "tcp", tally(1, 1));
                rank.lane(peer, "eth0", 1.0, 1.0, 1.0);
                rank.awaited.push((Awaited { rank: Some(peer) }, span));
            }
            (rank.process.ranks, rank.process.started) = (size, value);
            rank.process.cpus = vec![u32::MAX, 0, 0];
            rank.adapter("tcp", "eth0", true, 0);
            let (times, backlog) = (&mut rank.times, &mut rank.backlog);
            [times.elapsed, times.inside, times.waiting, times.preempted] = [value; 4];
            [backlog.messages, backlog.bytes, backlog.budget] = [value; 3];
            [backlog.sender, backlog.held_sends] = [value; 2];
            rank.sizes.fill(sent);
            rank.peers.iter_mut().for_each(|peer| peer.1 = sent);
            rank.traffic.iter_mut().for_each(|link| link.1 = sent);
            for (_, flow) in &mut rank.lanes {
                [flow.bytes, flow.timed_bytes, flow.timed, flow.congested] = [value; 4];
            }
        }
        let report = Report::of(job);
        let (text, page) = report.shown();
        assert!(!text.contains("NaN") && !page.contains("NaN"), "{text}");
        assert_eq!(
            report.json()["ranks"][1]["sent"]["bytes"],
            value.saturating_mul(5)
        );
    }
}

#[test]
fn a_spawned_job_is_shown_only_if_it_is_named_or_alone() {
    let mut spawned = healthy(3, 3);
    for rank in &mut spawned {
        rank.process.started += 1;
        rank.process.is_spawned = true;
    }
    assert_eq!(Report::of(spawned.clone()).json()["size"], 3);
    let report = Report::of(healthy(2, 2));
    report.add("child", spawned);
    assert_eq!(report.json()["size"], 2);
    assert_eq!(report.json()["other_jobs"][0]["name"], "child");
}

#[test]
fn a_ranks_file_stands_for_its_job() {
    let text = Report::of(healthy(2, 2)).printed(&["job/rank-1.rucx"]);
    assert!(text.starts_with("app: 2 ranks on h0"), "{text}");
}

#[test]
fn a_report_that_lacks_files_does_not_pass_for_a_healthy_whole() {
    let mut job = healthy(4, 2);
    job.truncate(2);
    let report = Report::of(job);
    let (text, page) = report.shown();
    assert!(text.starts_with("app: 2 of 4 ranks on h0"), "{text}");
    for shown in [text, page] {
        assert!(shown.contains("report is incomplete") && !shown.contains("No findings"));
        assert!(shown.contains("use a directory that all hosts share"));
    }
    assert_eq!(report.json()["is_complete"], false);
}
