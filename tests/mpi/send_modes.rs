//! Blocking, nonblocking and persistent sends in each mode, at sizes around each power of two.

use rucx_tests::Job;
use rucx_tests::Tuning::{self, *};

const BETWEEN_PEERS: &[Tuning] = &[
    Default,
    AllRendezvous,
    AlwaysSingleCopy,
    NeverSingleCopy,
    SmallestRing,
];
const TO_SELF: &[Tuning] = &[Default, AllRendezvous];
const EAGER: &[Tuning] = &[AllEager, SmallestRingEager];

fn mode(name: &str) -> Job {
    Job::new("send_modes", name)
}

#[test]
fn standard_sends_reach_a_peer() {
    mode("standard").passes_under(&[BETWEEN_PEERS, EAGER, &[ThreadMultiple]].concat());
}

#[test]
fn standard_sends_reach_self() {
    mode("standard")
        .ranks(1)
        .passes_under(&[TO_SELF, &[AllEager, ThreadMultiple]].concat());
}

#[test]
fn synchronous_sends_reach_a_peer() {
    mode("synchronous").passes_under(BETWEEN_PEERS);
    // A send that must wait for its match may be a rendezvous at any threshold.
    for &tuning in EAGER {
        mode("synchronous").tuned(tuning).passes();
    }
}

#[test]
fn synchronous_sends_reach_self() {
    mode("synchronous").ranks(1).passes_under(TO_SELF);
}

#[test]
fn ready_sends_reach_a_peer() {
    mode("ready").passes_under(&[BETWEEN_PEERS, EAGER].concat());
}

#[test]
fn ready_sends_reach_self() {
    mode("ready").ranks(1).passes_under(TO_SELF);
}

#[test]
fn buffered_sends_reach_a_peer() {
    mode("buffered").passes_under(&[BETWEEN_PEERS, EAGER].concat());
}

#[test]
fn buffered_sends_reach_self() {
    mode("buffered").ranks(1).passes_under(TO_SELF);
}
