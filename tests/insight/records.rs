//! What the ranks record, however the job ends.

use std::fs;
use std::path::{Path, PathBuf};

use rucx_record::report::{EventKind, Rank, Tally, file_name, size_class};
use rucx_tests::{Job, Lab, Link, Protocol, Topology, machine};
use rustix::process::{Pid, Signal, kill_process};

use crate::Report;

/// Of each, `sends_and_ends` sends ten.
const SIZES: [u64; 4] = [8, 3001, 102_403, 1_048_581];

fn ending_by(how: &str) -> Job {
    Job::new("insight/causes", "sends_and_ends")
        .on_shm()
        .arg(how)
}

fn jobs_in(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    Vec::from_iter(
        fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    )
}

fn ranks_in(directory: impl AsRef<Path>) -> [Rank; 2] {
    let [job] = &jobs_in(directory)[..] else {
        panic!("there is not one job")
    };
    [0, 1].map(|rank| Rank::read(&job.join(file_name(rank))).unwrap())
}

#[track_caller]
fn has_every_message(sender: &Rank, link: &str) {
    let (messages, bytes) = (40, 10 * SIZES.iter().sum::<u64>());
    let [(peer, tally)] = &sender.peers[..] else {
        panic!("{sender:?}")
    };
    assert_eq!(
        (peer.rank, &*peer.link, *tally),
        (Some(1), link, Tally { messages, bytes })
    );
    assert_eq!(
        sender
            .traffic
            .iter()
            .map(|(_, tally)| tally.bytes)
            .sum::<u64>(),
        bytes
    );
    for size in SIZES {
        assert_eq!(sender.sizes[size_class(size as usize)].bytes, 10 * size);
    }
}

#[test]
fn every_message_is_counted_on_its_link() {
    for (topology, link) in [(Topology::Shm, "shm"), (Topology::Tcp, "tcp")] {
        let report = Report::new();
        report.of(ending_by("finalize").on(topology)).passes();
        let [sender, receiver] = ranks_in(report.path());
        has_every_message(&sender, link);
        assert_eq!(
            [sender.times.has_finished, receiver.times.has_finished],
            [1, 1]
        );
        let on_lanes: u64 = sender.lanes.iter().map(|(_, flow)| flow.bytes).sum();
        assert_eq!(on_lanes > sender.peers[0].1.bytes, link == "tcp");
    }
}

#[track_caller]
fn has_survived(report: &Report) {
    let [sender, receiver] = ranks_in(report.path());
    has_every_message(&sender, "shm");
    assert_eq!(
        [sender.times.has_finished, receiver.times.has_finished],
        [0, 0]
    );
    let awaited = Vec::from_iter(receiver.awaited.iter().map(|(awaited, _)| awaited.rank));
    assert!(awaited.contains(&Some(0)), "{receiver:?}");
    let text = report.text();
    assert!(
        text.contains("killed") && text.contains("MPI_Recv"),
        "{text}"
    );
}

#[test]
fn the_report_survives_mpi_abort() {
    let report = Report::new();
    assert_eq!(report.of(ending_by("abort")).run().exit_code(), Some(3));
    has_survived(&report);
}

#[test]
fn the_report_survives_a_time_limit_and_a_kill() {
    for signal in [Signal::TERM, Signal::KILL] {
        let report = Report::new();
        let job = report
            .of(ending_by("signal"))
            .start()
            .awaiting("waiting", 0);
        for pid in job.processes() {
            _ = kill_process(Pid::from_raw(pid).unwrap(), signal);
        }
        job.kill();
        assert!(!job.finish().succeeded());
        has_survived(&report);
    }
}

#[test]
fn a_job_with_the_name_of_an_earlier_one_overwrites_nothing() {
    let report = Report::new();
    // Each rank fills the place that the launcher's name for the job would give it.
    let occupy = r#"d=$0/job-$(printf %s "$PMIX_NAMESPACE" | tr -c 'A-Za-z0-9._-' _)-n2
        mkdir -p "$d" && echo kept >"$d/rank-$OMPI_COMM_WORLD_RANK.rucx" && exec "$@""#;
    let job = ending_by("finalize").each_rank_inside(&["sh", "-c", occupy, report.path()]);
    report.of(job).passes();
    let mut jobs = jobs_in(report.path());
    jobs.sort();
    assert_eq!(fs::read(jobs[0].join(file_name(0))).unwrap(), b"kept\n");
    has_every_message(&Rank::read(&jobs[1].join(file_name(0))).unwrap(), "shm");
}

#[test]
fn a_job_that_cannot_write_its_report_says_so_and_goes_on() {
    let report = Report::new();
    let small_files = ["sh", "-c", r#"ulimit -f 100; exec "$@""#, "sh"];
    let jobs = [
        ending_by("finalize").param("report", "/dev/null/report"),
        report
            .of(ending_by("finalize").without_vader())
            .each_rank_inside(&small_files),
    ];
    for job in jobs {
        let outcome = job.run();
        outcome.assert_says(&["cannot write a report in"]);
        outcome.traffic().used(Link::Shm, Protocol::ALL);
    }
}

#[test]
fn rucx_run_takes_a_directory_as_users_type_it() {
    let (report, name) = (Report::new(), "my $report's `x`");
    let directory = format!("{}/{name}", report.path());
    ending_by("finalize")
        .option(&["--report", &directory])
        .passes();
    has_every_message(&ranks_in(&directory)[0], "shm");

    let refusal = crate::rucx(&["run", "--report", "/dev/null/report", "-n", "1", "true"]);
    let error = String::from_utf8_lossy(&refusal.stderr);
    assert!(
        error.contains("cannot write a report in /dev/null/report"),
        "{refusal:?}"
    );
}

#[test]
fn a_failover_is_recorded_with_its_peer_and_device() {
    if !machine::has_labs() {
        return;
    }
    let (report, lab) = (Report::new(), Lab::of(2).rails(2).limited_to("100mbit"));
    let job = Job::new("hosts/outage", "mixed_stream").arg("netns-hosts down h2 rail1");
    (report.of(job.on(Topology::Hosts(lab)).ranks(2)).run()).traffic();
    let ranks = ranks_in(report.path());
    let events = (ranks.iter().zip([1, 0]))
        .flat_map(|(rank, peer)| rank.events.iter().map(move |it| (it, peer)));
    let is_right = events.map(|(event, peer)| {
        (event.kind, event.peer, event.device.as_deref())
            == (EventKind::Failover, Some(peer), Some("rail1"))
    });
    assert_eq!(is_right.min(), Some(true), "{ranks:?}");
    let findings = report.json()["findings"].clone();
    assert_eq!(findings[0]["kind"], "failover", "{findings}");
}

#[test]
fn an_openshmem_job_has_a_report() {
    let report = Report::new();
    report
        .of(Job::shmem("collectives", "all").on(Topology::Tcp))
        .run()
        .quiet_traffic();
    for pe in ranks_in(report.path()) {
        assert!(
            pe.times.inside > 0 && pe.times.has_finished == 1 && !pe.peers.is_empty(),
            "{pe:?}"
        );
        assert!(
            pe.call_sites
                .iter()
                .any(|(call, _)| call.site.routine.starts_with("shmem_")),
            "{pe:?}"
        );
    }
}
