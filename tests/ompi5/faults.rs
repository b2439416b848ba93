//! Fault tolerance (ULFM).

use rucx_tests::{Job, Lab, Outcome, Protocol, Topology, machine};

/// One for each kind of call that the program makes, and the victim.
const RANKS: usize = 7;

fn job(case: &str) -> Job {
    Job::new("ompi5/faults", case).ranks(RANKS).with_ulfm()
}

/// The launcher's exit status does not tell a failed check from the intended death.
#[track_caller]
fn survivors_finish(job: Job, survivors: usize) -> Outcome {
    let outcome = job.run();
    assert!(!outcome.stderr.contains("FAILED"), "{outcome}");
    assert_eq!(outcome.stdout, "survived\n".repeat(survivors), "{outcome}");
    outcome.traffic().used(job.link(), Protocol::ANY_RENDEZVOUS);
    outcome
}

#[track_caller]
fn the_last_rank_is_lost(case: &str) {
    for job in [job(case), job(case).thread_multiple()] {
        survivors_finish(job, RANKS - 1).assert_says(&["rank 6 on "]);
    }
}

#[test]
fn ranks_agree_without_fault_tolerance() {
    let job = Job::new("ompi5/faults", "ranks_agree_without_fault_tolerance");
    job.ranks(3).passes().ran("allreduce");
}

#[test]
fn calls_to_a_killed_rank_fail() {
    the_last_rank_is_lost("calls_to_a_killed_rank_fail");
}

#[test]
fn collectives_fail_without_a_member() {
    the_last_rank_is_lost("collectives_fail_without_a_member");
}

#[test]
fn wildcard_receives_pause_until_the_failure_is_acknowledged() {
    the_last_rank_is_lost("wildcard_receives_pause_until_the_failure_is_acknowledged");
}

#[test]
fn a_wait_that_a_failure_interrupts_can_be_retried_until_its_message_comes() {
    survivors_finish(job("interrupted_waits_still_receive").ranks(4), 3);
}

#[test]
fn revocation_ends_every_call() {
    let job = job("revocation_ends_every_call");
    for job in [job.clone(), job.thread_multiple()] {
        survivors_finish(job, RANKS).quiet_traffic();
    }
}

#[test]
fn without_fault_tolerance_a_revocation_holds_for_the_caller() {
    let job = Job::new("ompi5/faults", "revocation_holds_for_the_caller");
    job.ranks(4).passes();
}

#[test]
fn keepalive_finds_a_failure_that_the_launcher_cannot_see() {
    if machine::has_labs() {
        let job = job("keepalive_finds_a_failure").on(Topology::Hosts(Lab::of(3)));
        let job = job.ranks(3).param("peer_timeout", "3").side_by_side();
        let outcome = survivors_finish(job.arg("netns-hosts cut h3"), 2);
        outcome.assert_says(&["lost rank 2 on h3", "(peer_timeout)"]);
    }
}

#[test]
fn a_healthy_job_is_unchanged() {
    for (program, case) in [
        ("basic", "all_to_all"),
        ("groups", "intercommunicator_addresses_the_remote_group"),
    ] {
        Job::new(program, case).ranks(5).with_ulfm().passes();
    }
}
