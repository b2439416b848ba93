//! Two rails: both carry data, and either is enough.

use std::time::Duration;

use rucx_tests::{Job, Lab, Link, Outcome, soak};

use crate::{ANY, across, at_once};

/// How a rail fails, and which.
const FAULTS: [(&str, usize); 4] = [("cut", 0), ("cut", 1), ("down", 0), ("down", 1)];

/// With the default `peer_timeout`, which failover does not wait for.
pub fn on_two_rails(job: Job) -> Job {
    across(Lab::of(2).rails(2).limited_to("100mbit"), job)
}

fn outage(case: &str) -> Job {
    on_two_rails(Job::new("hosts/outage", case))
}

/// Runs the job once with each fault.
fn under_each_fault(job: &Job) -> impl Iterator<Item = (Outcome, usize)> + use<> {
    let command = |(verb, rail)| format!("netns-hosts {verb} h2 rail{rail}");
    let outcomes = at_once(FAULTS.map(|fault| job.clone().arg(command(fault))));
    outcomes.into_iter().zip(FAULTS.map(|(_, rail)| rail))
}

/// Asserts that the job succeeded, and that no rank said more than one warning for each of these
/// rails. Returns how many of the rails got a warning.
#[track_caller]
pub fn rails_warned_of(outcome: &Outcome, rails: &[usize]) -> usize {
    outcome.traffic().used(Link::Tcp, ANY);
    let warnings = |rail: usize, rank: u32| {
        let (own, other) = (rank + 1, 2 - rank);
        let lane = format!(
            "lane tcp rail{rail} (10.88.{rail}.{own} to 10.88.{rail}.{other}) to rank {}",
            1 - rank
        );
        let is_warning = |text: &str| {
            text.starts_with(&lane) && text.ends_with("; going on over the other lanes")
        };
        let messages = outcome.messages().into_iter();
        messages
            .filter(|&(by, text)| by == rank && is_warning(text))
            .count()
    };
    let counts: Vec<_> = rails
        .iter()
        .map(|&rail| [warnings(rail, 0), warnings(rail, 1)])
        .collect();
    let each = counts.as_flattened();
    assert!(each.iter().all(|&count| count <= 1), "{outcome}");
    assert_eq!(outcome.remarks().len(), each.iter().sum(), "{outcome}");
    counts.iter().filter(|&&ranks| ranks != [0, 0]).count()
}

/// What rank 0 says at the end that it sent on a rail.
fn bytes_sent(outcome: &Outcome, rail: usize) -> Option<u64> {
    let messages = outcome.messages();
    let (_, summary) = messages
        .iter()
        .find(|(_, text)| text.starts_with("reached rank 1"))?;
    let (_, rest) = summary.split_once(&format!(
        "tcp rail{rail} (10.88.{rail}.1 to 10.88.{rail}.2): "
    ))?;
    rest.split_once(" bytes sent")?.0.parse().ok()
}

/// The program prints the devices' own counts, which include TCP's headers.
#[test]
fn both_rails_carry_a_long_message() {
    needs_labs!();
    let outcome = outage("one_long_message").param("verbose", "1").run();
    outcome.traffic().carried(Link::Tcp, ANY, 32 << 20);
    let counted: Vec<u64> = outcome
        .stdout
        .split_whitespace()
        .map(|word| word.parse().unwrap())
        .collect();
    for rail in [0, 1] {
        let claimed = bytes_sent(&outcome, rail).unwrap_or(0);
        assert!(claimed > 4 << 20, "{outcome}");
        assert!(
            (claimed..claimed * 5 / 4).contains(&counted[rail]),
            "{outcome}"
        );
    }
}

#[test]
fn the_records_of_a_burst_are_given_back() {
    needs_labs!();
    let traffic = outage("burst_then_rest").run().quiet_traffic();
    traffic.used(Link::Tcp, ANY);
}

#[test]
fn losing_either_rail_mid_stream_changes_no_byte() {
    needs_labs!();
    let job = outage("mixed_stream");
    let undisturbed = job.clone().arg("true").start();
    let outcomes = under_each_fault(&job);
    let undisturbed = undisturbed.finish();
    undisturbed.quiet_traffic();
    assert!(undisturbed.stdout.starts_with("checksum "), "{undisturbed}");
    for (outcome, rail) in outcomes {
        assert_eq!(rails_warned_of(&outcome, &[rail]), 1, "{outcome}");
        assert_eq!(outcome.stdout, undisturbed.stdout, "{outcome}");
    }
}

/// Open MPI's convertor runs only forwards, and the fragments that are sent again lie behind it.
#[test]
fn losing_either_rail_changes_no_byte_of_the_convertors() {
    needs_labs!();
    for (outcome, rail) in under_each_fault(&outage("mixed_stream").param("datatype_plans", "0")) {
        assert_eq!(rails_warned_of(&outcome, &[rail]), 1, "{outcome}");
    }
}

/// Short messages may all take one rail, and the loss of the other may then go unnoticed.
#[test]
fn losing_either_rail_loses_no_completed_send() {
    needs_labs!();
    let outcomes = under_each_fault(&outage("eager_stream"));
    let noticed: usize = outcomes
        .map(|(outcome, rail)| rails_warned_of(&outcome, &[rail]))
        .sum();
    assert!(noticed >= 2, "{noticed} of the faults met any traffic");
}

#[test]
fn losing_either_rail_neither_loses_nor_repeats_an_atomic() {
    needs_labs!();
    let outcomes = under_each_fault(&on_two_rails(Job::shmem("hosts", "atomics_across_a_fault")));
    let noticed: usize = outcomes
        .map(|(outcome, rail)| rails_warned_of(&outcome, &[rail]))
        .sum();
    assert!(noticed >= 2, "{noticed} of the faults met any traffic");
}

#[test]
fn a_send_ends_although_its_acknowledgement_is_lost() {
    needs_labs!();
    for (outcome, rail) in under_each_fault(&outage("lost_acknowledgement")) {
        rails_warned_of(&outcome, &[rail]);
    }
}

#[test]
fn a_rail_that_returns_is_used_again() {
    needs_labs!();
    let jobs =
        [("cut", 0), ("down", 1)].map(|(verb, rail)| outage("rail_returns").arg(verb).arg(rail));
    for outcome in at_once(jobs) {
        assert_eq!(rails_warned_of(&outcome, &[0, 1]), 2, "{outcome}");
    }
}

#[test]
fn random_traffic_on_several_threads_survives_a_few_faults() {
    needs_labs!();
    soak::run(Duration::from_secs(8), 1, 0);
}
