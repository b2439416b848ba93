//! How a job comes to run on rucx, and what the statistics say of it.

use rucx_tests::{Flow, Job, Launcher, Link, Protocol, substitute_pml};

use crate::{all_to_all, link, one_way};

#[test]
fn the_suite_runs_on_rucx() {
    assert_eq!(
        substitute_pml(),
        None,
        "MPITEST_PML is set, so this run says nothing about rucx"
    );
}

#[test]
fn statistics_count_each_message_once_at_each_end() {
    let sender = Flow {
        rank: 0,
        link: link(),
        protocol: Protocol::Eager,
        sent_messages: 3,
        sent_bytes: 24,
        received_messages: 0,
        received_bytes: 0,
    };
    let receiver = Flow {
        rank: 1,
        sent_messages: 0,
        sent_bytes: 0,
        received_messages: 3,
        received_bytes: 24,
        ..sender
    };
    assert_eq!(one_way(3, 8).passes().flows(), [sender, receiver]);
}

#[test]
fn a_healthy_job_prints_nothing() {
    let outcome = all_to_all()
        .with_full_start_up()
        .without_param("stats")
        .run();
    assert!(outcome.succeeded(), "{outcome}");
    assert_eq!((&*outcome.stdout, outcome.error_lines()), ("", vec![]));
}

#[test]
fn a_job_without_traffic_has_no_statistics() {
    assert_eq!(
        Job::new("basic", "silence").run().quiet_traffic().flows(),
        []
    );
}

#[test]
fn plain_mpirun_finds_rucx_after_rucx_env() {
    let job = all_to_all().launcher(Launcher::Mpirun).mca("pml", "rucx");
    job.passes().used(Link::Loopback, Protocol::ALL);
}

#[test]
fn installing_rucx_changes_no_other_job() {
    let outcome = all_to_all().launcher(Launcher::Mpirun).run();
    assert_eq!(outcome.quiet_traffic().flows(), []);
}

#[test]
fn a_high_priority_makes_rucx_the_default() {
    all_to_all()
        .launcher(Launcher::Mpirun)
        .param("priority", "60")
        .passes();
}

#[test]
fn naming_another_pml_overrides_a_high_priority() {
    let job = all_to_all()
        .launcher(Launcher::Mpirun)
        .param("priority", "60");
    assert_eq!(job.mca("pml", "ob1").run().quiet_traffic().flows(), []);
}

#[test]
fn tools_can_read_every_variable_that_is_listed() {
    let job = Job::new("tools", "every_listed_variable_can_be_read");
    job.clone().arg("selected").passes();
    let other = job.arg("unselected").launcher(Launcher::Mpirun);
    assert_eq!(other.run().quiet_traffic().flows(), []);
}
