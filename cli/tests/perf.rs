//! `rucx perf`. No test asserts a speed.

use std::io::{BufRead, BufReader};
use std::process::{Command, Output, Stdio};

fn perf(args: &[&str]) -> Command {
    let mut command = Command::new("timeout");
    command
        .args(["120", env!("CARGO_BIN_EXE_rucx"), "perf"])
        .args(args);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("RUCX_DEVICES", "lo");
    command
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

/// The test, link and size of each row, whose figures must be positive.
fn cases(output: &Output) -> Vec<String> {
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    let mut lines = text(&output.stdout).lines();
    assert_eq!(
        lines.next(),
        Some("test,link,bytes,latency_ns,operations_per_s,bytes_per_s")
    );
    let case = |line: &str| {
        let cells: Vec<_> = line.split(',').collect();
        assert!(
            cells[3..6]
                .iter()
                .all(|cell| cell.parse::<f64>().unwrap() > 0.0),
            "{line}"
        );
        cells[..3].join(" ")
    };
    lines.map(case).collect()
}

const QUICK: [&str; 5] = ["--time", "0.001", "--csv", "--sizes", "100k, 8"];

#[test]
fn every_test_runs_on_each_link_of_one_host() {
    for link in ["shm", "tcp"] {
        let output = perf(&QUICK).env("RUCX_TLS", link).output().unwrap();
        let sized = ["tag", "stream", "put", "get"]
            .map(|test| [8, 102_400].map(|size| format!("{test} {link} {size}")));
        assert_eq!(
            cases(&output),
            [sized.as_flattened(), &[format!("atomic {link} 8")]].concat()
        );
    }
}

#[test]
fn a_listener_serves_one_client_and_ends() {
    let mut server = perf(&["--listen", "127.0.0.1:0"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let notice = BufReader::new(server.stderr.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let port = notice.strip_prefix("rucx: waiting at ").unwrap();
    let client = perf(&QUICK)
        .args(["stream", "--connect", port])
        .env("RUCX_TLS", "tcp")
        .output();
    assert_eq!(
        cases(&client.unwrap()),
        ["stream tcp 8", "stream tcp 102400"]
    );
    assert!(server.wait().unwrap().success());
}

#[test]
fn a_listener_beyond_loopback_needs_a_secret() {
    let output = perf(&["--listen", "0.0.0.0:0"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        text(&output.stderr).contains("RUCX_SECRET_FILE"),
        "{output:?}"
    );
}

#[test]
fn the_table_and_the_plot_name_the_test_and_no_file_is_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("the plot.svg");
    let run = || {
        perf(&["get", "--time", "0.001", "--sizes", "1,4k", "--plot"])
            .arg(&path)
            .output()
            .unwrap()
    };
    let first = run();
    let last_row: Vec<_> = text(&first.stdout)
        .lines()
        .last()
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(last_row[..4], ["get", "shm", "4", "KiB"]);
    let svg = std::fs::read_to_string(&path).unwrap();
    assert!(
        [
            "<svg",
            "Latency over shm",
            "Bandwidth over shm",
            "\nget\n",
            "</svg>"
        ]
        .iter()
        .all(|part| svg.contains(part))
    );

    let second = run();
    assert!(!second.status.success() && text(&second.stderr).contains("the plot.svg exists"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), svg);
}

#[test]
fn bad_arguments_are_named() {
    for (args, words) in [
        (&["--sizes", "2g"][..], "from 1 to 1g"),
        (&["--time", "nan"], "from 0.001"),
        (
            &["--connect", "127.0.0.1"],
            "cannot look up the host and port",
        ),
        (&["tags"], "possible values: tag, stream"),
    ] {
        let output = perf(args).output().unwrap();
        assert!(
            !output.status.success() && text(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}
