//! The text, the JSON and the page.

use std::fs;

use rucx_record::report::*;
use serde_json::json;

use crate::job::*;

/// A stencil with something in every section. The rank at two thirds is late.
fn eventful(size: u32, per_host: u32) -> Vec<Rank> {
    let (mut job, late) = (healthy(size, per_host), size * 2 / 3);
    for (rank, file) in (0..).zip(&mut job) {
        let inside = if rank == late {
            0.4
        } else {
            6.0 + f64::from(rank * 37 % 101) / 150.0
        };
        let parent = if rank == 0 { late } else { rank / 2 };
        file.waits(inside, &[(Some(parent), inside * 0.85)]);
        file.calls("MPI_Allreduce", 88, Some("MPI_COMM_WORLD"), inside * 0.7);
        file.calls("MPI_Allreduce", 88, None, inside * 0.1);
        file.calls("MPI_Waitall", 41, Some("halo"), inside * 0.2);
        file.sends(parent, "shm", tally(4000, 32_000));
        let across = (rank + per_host * (size / per_host).div_ceil(8)) % size;
        file.sends(across, "tcp", tally(2000, 6 * MIB));
        file.lane(across, "eth0", 9.0, 0.005, 0.0);
        (file.backlog.messages, file.backlog.bytes) =
            (u64::from(rank % 7), u64::from(rank % 7) * 8);
        let calls = Calls {
            calls: 2000,
            shared_memory_calls: 500,
            bytes: 16_000,
        };
        let name = "allreduce".into();
        file.collectives.push((Collective { name }, calls));
    }
    job
}

#[track_caller]
fn assert_fits_a_screen(text: &str) {
    let widest = text.lines().map(|line| line.chars().count()).max();
    assert!(text.lines().count() <= 50 && widest <= Some(110), "{text}");
}

/// Whether `text` has a line with these words, however they are spaced.
#[track_caller]
fn assert_has(text: &str, words: &str) {
    let mut lines = (text.lines()).map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    assert!(
        lines.any(|line| line.contains(words)),
        "{words} is not in:\n{text}"
    );
}

#[test]
fn the_text_has_every_section_and_ends_with_the_findings() {
    let text = Report::of(eventful(4, 2)).printed(&["."]);
    assert_fits_a_screen(&text);
    for words in [
        "app: 4 ranks on 2 hosts for 10.0 s",
        "rank 2 9.60 s 400 ms 4%",
        "ranks 0-1 and 3 3.90 s 6.10 s 60-62%",
        "solve.py:88 MPI_Allreduce MPI_COMM_WORLD 4 3.74 s 37%",
        "8 B to <16 B 16000 125 KiB",
        "tcp eager 8000 24.0 MiB 20.1 Mb/s",
        "h0 eth0 tcp 2 10.7 MiB 9.00 Mb/s 9.00 Gb/s",
        "allreduce 8000 25% 62.5 KiB",
        "rank 3 3 24 B",
    ] {
        assert_has(&text, words);
    }
    assert_has(
        text.split_once("\nFindings\n").unwrap().1,
        "1. The others waited for rank 2 on h1.",
    );
}

#[test]
fn empty_sections_take_no_room() {
    let text = Report::of(healthy(2, 2)).printed(&["."]);
    for title in [
        "Call sites",
        "Lanes",
        "Collectives",
        "Unexpected",
        "Events",
        "Warning",
        "threads",
    ] {
        assert!(!text.contains(title), "{text}");
    }
    assert!(text.ends_with("\n\nNo findings.\n"), "{text}");
}

#[test]
fn thousands_of_ranks_fit_a_screen_and_a_small_page() {
    let mut job = eventful(4096, 64);
    for rank in job.iter_mut().step_by(64) {
        rank.sees(EventKind::Fallback, "cross-memory attach is denied");
    }
    let (text, page) = Report::of(job).shown();
    assert_fits_a_screen(&text);
    assert_has(&text, "rank 2730 9.60 s 400 ms 4%");
    assert_has(&text, "ranks 0-2729 and 2731-4095");
    assert_has(&text, "rank 2730 1 5.10 s 96%");
    assert_has(&text, "fallback x64 ranks 0, 64, ..., 4032");
    assert_has(&text, "The others waited for rank 2730 on h42.");
    assert!(
        page.len() < 300_000 && page.contains("squares of 64 by 64"),
        "{}",
        page.len()
    );
}

#[test]
fn the_json_has_the_figures() {
    let json = Report::of(eventful(4, 2)).json();
    for (pointer, value) in [
        ("/version", json!(1)),
        ("/size", json!(4)),
        ("/started", json!("2027-01-15T08:00:00Z")),
        ("/ranks/2/outside", json!(9.6)),
        ("/ranks/0/waits/0/rank", json!(2)),
        ("/routines/0/routine", json!("MPI_Allreduce")),
        ("/call_sites/0/place/line", json!(88)),
        ("/call_sites/0/rank_count", json!(4)),
        (
            "/sizes/0",
            json!({"from": 8, "messages": 16_000, "bytes": 128_000}),
        ),
        ("/devices/0/device", json!("eth0")),
        ("/matrix/bytes/1/2", json!(100 * MIB)),
        ("/findings/0/hosts", json!(["h1"])),
    ] {
        assert_eq!(json.pointer(pointer), Some(&value), "{pointer}");
    }
}

#[test]
fn names_stay_text_in_every_form() {
    let name = format!("<script>\"'&\x1b[2J\u{9b}\n{}", "x".repeat(300));
    let mut job = eventful(4, 2);
    for rank in &mut job {
        rank.process.host.insert_str(0, &name);
        (rank.process.program, rank.process.version) = (name.clone(), name.clone());
        rank.calls(&name, 1, Some(&name), 9.0);
        rank.lane(0, &name, 1.0, 0.1, 0.0);
        rank.sees(EventKind::Fallback, &name);
    }
    let report = Report::of(job);
    report.add(&name[..20], healthy(1, 1));
    let (text, page) = report.shown();
    assert_fits_a_screen(&text);
    assert_has(&text, r#"<script>"'&\u{1b}[2J\u{9b}\nxxx"#);
    for printed in [text, report.printed(&[".", "--json"])] {
        assert!(!printed.contains(|c: char| c.is_control() && c != '\n'));
    }
    assert_eq!(report.json()["programs"][0], name);
    assert!(!page.contains("<script") && page.contains("&lt;script&gt;&quot;&#x27;&amp;"));
}

#[test]
fn the_page_has_its_charts_loads_nothing_and_overwrites_nothing() {
    let report = Report::of(eventful(4, 2));
    let (_, page) = report.shown();
    assert_eq!(page.matches("<svg ").count(), 5);
    assert!(page.contains("The others waited for rank 2 on h1") && page.contains("solve.py:88"));
    assert!(
        ["src=", "href=", "url(", "@import"]
            .iter()
            .all(|load| !page.contains(load))
    );
    let path = report.0.path().join("page.html");
    fs::write(&path, "mine").unwrap();
    assert!(
        report
            .error(&[".", "--html", "page.html"])
            .contains("page.html exists")
    );
    assert_eq!(fs::read_to_string(path).unwrap(), "mine");
    assert!(
        report
            .error(&[".", "--html", "gone/page.html"])
            .contains("No such file")
    );
}

#[test]
fn other_threads_have_a_column_and_count_towards_the_whole_of_call_sites() {
    let mut job = healthy(1, 1);
    job[0].times.inside_on_other_threads = seconds(30.0);
    job[0].calls("MPI_Recv", 7, None, 20.0);
    let report = Report::of(job);
    let text = report.printed(&["."]);
    assert_has(&text, "share inside on other threads");
    assert_has(&text, "░ 30.0 s");
    assert_has(&text, "solve.py:7 MPI_Recv 1 20.0 s 50%");
    assert_eq!(report.json()["ranks"][0]["inside_on_other_threads"], 30.0);
}

#[test]
fn any_rank_stands_below_the_ranks_that_were_awaited_for_longer() {
    let mut job = healthy(2, 2);
    job[0].waits(9.99, &[(Some(1), 9.0), (None, 0.1)]);
    job[1].waits(9.99, &[(Some(0), 9.0)]);
    let text = Report::of(job).printed(&["."]);
    let table = text.split_once("Waited for").unwrap().1;
    assert!(table.lines().nth(3).unwrap().contains("any rank"), "{text}");
}
