//! Lost peers are reported, and live ones never.

use rucx_tests::{Job, Link};

use crate::wires::{Repairs, across_one_lane, across_two_lanes, silence, unplug};
use crate::{ANY, over_verbs};

/// Asserts that both ranks' calls fail, that each rank says so once, and that one names `cause`.
#[track_caller]
fn both_report(job: Job, cause: &str) {
    let _repairs = Repairs;
    let outcome = job.param("peer_timeout", "2").run();
    outcome.traffic().used(Link::Verbs, ANY);
    for rank in [0, 1] {
        let start = format!("lost rank {} on rxe-vm (pid ", 1 - rank);
        let mut messages = outcome.messages();
        messages.retain(|&(by, text)| by == rank && text.starts_with(&start));
        assert_eq!(messages.len(), 1, "{outcome}");
    }
    outcome.assert_says(&["on link verbs: ", cause, "(10.77.0."]);
}

fn silenced(case: &str, fault: &str) -> Job {
    Job::new("verbs/silence", case).arg(fault)
}

const NO_ANSWER: &str = "no answer from its adapter";

/// mpirun's exit status says nothing once a rank has died.
#[track_caller]
fn death_is_reported(job: Job) -> String {
    let outcome = across_one_lane(job).surviving_deaths().run();
    assert!(
        !outcome.timed_out() && !outcome.stderr.contains("FAILED"),
        "{outcome}"
    );
    outcome.assert_says(&["lost rank 1 on ", "on link verbs: its process ended"]);
    outcome.stdout
}

in_the_vm! {
    fn a_killed_idle_peer_is_reported() {
        let stdout = death_is_reported(Job::new("failure", "receive_from_a_killed_peer_fails"));
        assert_eq!(stdout, "the call failed\n");
    }

    fn a_killed_pe_ends_a_wait() {
        death_is_reported(Job::shmem("hosts", "wait_for_a_killed_pe"));
    }

    fn a_silent_link_ends_an_idle_receive() {
        both_report(across_one_lane(silenced("idle", &silence(2))), NO_ANSWER);
    }

    fn a_silent_link_ends_a_transfer() {
        both_report(across_one_lane(silenced("mid_transfer", &silence(0))), NO_ANSWER);
    }

    fn a_pulled_cable_ends_an_idle_receive() {
        both_report(across_one_lane(silenced("idle", &unplug(0))), NO_ANSWER);
    }

    fn the_silence_of_every_lane_ends_a_transfer() {
        let fault = format!("{}; {}", silence(0), silence(3));
        both_report(across_two_lanes(silenced("mid_transfer", &fault)), NO_ANSWER);
    }

    fn stopped_and_computing_peers_are_alive() {
        for job in [
            across_one_lane(Job::new("failure", "stopped_peer_is_alive")),
            across_two_lanes(Job::new("failure", "stopped_peer_is_alive")),
            over_verbs(Job::new("failure", "computing_peer_is_alive")),
        ] {
            job.param("peer_timeout", "1").passes();
        }
    }

    fn a_sole_lane_survives_a_short_outage_with_any_long_timeout() {
        let _repairs = Repairs;
        for (timeout, fault) in [
            ("30", format!("{}; sleep 1; ip link set port0 up", unplug(0))),
            ("0", format!("{}; sleep 1; tc qdisc del dev net0 root", silence(0))),
        ] {
            let job = across_one_lane(Job::new("hosts/outage", "eager_stream").arg(fault));
            job.param("peer_timeout", timeout).passes();
        }
    }
}
