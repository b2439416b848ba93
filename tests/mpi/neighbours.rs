//! Other PMLs: those that take a job which rucx cannot serve, and those that wrap rucx.

use std::fs;

use rucx_tests::{Job, Launcher, Topology};
use tempfile::TempDir;

use crate::all_to_all;

fn by_priority() -> Job {
    let job = all_to_all().on_shm().launcher(Launcher::Mpirun);
    job.param("priority", "60").mca("pml", "^ucx")
}

#[track_caller]
fn runs_on_another_pml(job: Job) {
    assert_eq!(job.run().quiet_traffic().flows(), []);
}

#[test]
fn without_a_link_a_default_steps_aside() {
    runs_on_another_pml(by_priority().env("UCX_TLS", "rc"));
    runs_on_another_pml(by_priority().param("tls", "self").mca("pml", "ob1,rucx"));
    let job = by_priority().on(Topology::Tcp).param("devices", "absent0");
    let outcome = job.param("verbose", "1").run();
    assert_eq!(outcome.traffic().flows(), []);
    outcome.assert_says(&["leaving the job to another PML", "devices=absent0"]);
}

#[test]
fn all_ranks_step_aside_if_one_does() {
    for rank in [0, 2] {
        runs_on_another_pml(by_priority().ranks(3).env_of_rank(rank, "UCX_TLS", "rc"));
    }
}

#[test]
fn without_a_link_a_named_rucx_refuses() {
    let outcome = by_priority().mca("pml", "rucx").env("UCX_TLS", "rc").run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&["cannot open any link"]);
}

#[test]
fn message_logging_is_not_dropped_silently() {
    let job = all_to_all().mca("vprotocol", "pessimist");
    job.run().assert_says(&["vprotocol=pessimist needs ob1"]);
}

fn monitored() -> Job {
    let job = Job::new("monitoring", "").on_one_host().ranks(2);
    job.mca("pml_monitoring_enable_output", "3")
        .mca("pml_monitoring_filename", "profile")
}

/// The program's own messages, and then those of its allreduces.
#[track_caller]
fn counts_every_message(job: Job) {
    let outcome = job.run();
    let sent = outcome.quiet_traffic().flows()[0].sent_messages;
    assert_eq!((&*outcome.stdout, sent), ("E 5 20\nI 3 12\n", 8));
}

#[test]
fn monitoring_counts_every_message() {
    let job = monitored().mca("pml_monitoring_enable", "2");
    counts_every_message(job.clone());
    for list in ["rucx,monitoring", "monitoring,rucx"] {
        counts_every_message(job.clone().launcher(Launcher::Mpirun).mca("pml", list));
    }
    counts_every_message(job.launcher(Launcher::Mpirun).param("priority", "60"));
}

#[test]
fn rucx_run_keeps_the_monitoring_that_a_file_asks_for() {
    let home = TempDir::new().unwrap();
    fs::create_dir(home.path().join(".openmpi")).unwrap();
    let file = home.path().join(".openmpi/mca-params.conf");
    fs::write(file, "pml_monitoring_enable = 2\n").unwrap();
    counts_every_message(monitored().env("HOME", home.path().to_str().unwrap()));
}
