//! The job of `make soak`, which the multi-host tests also run briefly.

use std::time::Duration;

use crate::{Job, Lab, Link, Outcome, Protocol, Topology};

const PAUSE: Duration = Duration::from_secs(4);

/// Runs seeded random traffic on 2 hosts of 2 ranks while their two rails fail and return. Asserts
/// that every byte was right, and that nothing was reported but the loss of lanes. Each rank prints
/// its resources `samples` times, in pauses that come on top of `duration`.
#[track_caller]
pub fn run(duration: Duration, seed: u64, samples: u32) -> Outcome {
    let outcome = Job::shmem("soak", "random_traffic")
        .on(Topology::Hosts(Lab::of(2).rails(2)))
        .without_vader()
        .param("stall_timeout", "90")
        .arg(duration.as_secs())
        .arg(seed)
        .arg(samples)
        .lasting(duration + PAUSE * samples)
        .run();
    let traffic = outcome.traffic();
    for protocol in [Protocol::Eager, Protocol::Rendezvous, Protocol::Rma] {
        traffic.used(Link::Tcp, &[protocol]);
    }
    traffic.used(Link::Shm, Protocol::ALL);
    let is_warning = |line: &&str| line.ends_with("; going on over the other lanes");
    assert!(outcome.remarks().iter().all(is_warning), "{outcome}");
    outcome
}
