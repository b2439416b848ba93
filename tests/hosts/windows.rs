//! Windows that span hosts, while links fail.

use rucx_tests::{Accesses, Job, Lab, Link, Protocol, Topology};

use crate::failover::{on_two_rails, rails_warned_of};
use crate::{across, at_once, impatient};

/// Each window has members that are mapped and members that are not.
#[test]
fn random_epochs_on_two_hosts_agree_with_a_serial_model() {
    needs_labs!();
    let job = Job::new("windows/random", "epochs_agree_with_a_serial_model");
    let job = job.on(Topology::Hosts(Lab::of(2))).arg(6).arg(1024).arg(12);
    let traffic = job.run().quiet_traffic();
    traffic.served_both_ways(Link::Tcp, Accesses::OPERATIONS);
}

#[test]
fn stores_and_frames_from_another_host_lose_no_update() {
    needs_labs!();
    let job = Job::new("windows/races", "no_update_of_one_location_is_lost");
    let job = job.on(Topology::Hosts(Lab::of(2))).ranks(3);
    let traffic = job.run().quiet_traffic();
    traffic.served_both_ways(Link::Tcp, &["accumulate", "fetch_and_op"]);
}

#[test]
fn epochs_end_while_their_target_on_another_host_computes() {
    needs_labs!();
    let job = Job::new("windows/progress", "epochs_end_while_their_target_computes");
    let traffic = across(Lab::of(2), job).run().quiet_traffic();
    traffic
        .served(&["put", "get"])
        .used(Link::Tcp, &[Protocol::Rma]);
}

/// A job's frames may all take one rail, and the loss of the other may then go unnoticed.
#[test]
fn losing_either_rail_neither_loses_nor_repeats_an_access() {
    needs_labs!();
    let jobs = [0, 1].map(|rail| {
        let fault = format!("netns-hosts cut h2 rail{rail}");
        let epochs = Job::new("windows/random", "epochs_across_a_fault");
        let updates = Job::new("windows/races", "updates_across_a_fault");
        [
            epochs.arg(&fault).arg(7 + rail).arg(512),
            updates.arg(&fault),
        ]
        .map(on_two_rails)
    });
    let outcomes = at_once(jobs.concat());
    let mut noticed = [0; 2];
    for (index, outcome) in outcomes.iter().enumerate() {
        let (rail, program) = (index / 2, index % 2);
        noticed[program] += rails_warned_of(outcome, &[rail]);
        outcome
            .traffic()
            .served_both_ways(Link::Tcp, &["accumulate", "get_accumulate"]);
    }
    assert!(
        !noticed.contains(&0),
        "faults noticed by each program: {noticed:?}"
    );
}

#[test]
fn calls_that_need_a_peer_that_is_cut_off_or_a_lock_that_it_held_fail() {
    needs_labs!();
    let job = Job::new("windows/errors", "a_peer_is_cut_off").arg("netns-hosts cut h2");
    let outcome = impatient(across(Lab::of(3), job)).ranks(3).run();
    outcome.traffic().used(Link::Tcp, &[Protocol::Rma]);
    let survivors = outcome.stdout.matches("the calls failed").count();
    assert_eq!(survivors, 2, "{outcome}");
    outcome.assert_says(&["lost rank 1 on h2"]);
}
