//! rucx between hosts: addresses, connections, and links that fail.
//!
//! These jobs mostly wait for timeouts, so a test starts several and they all run side by side.

/// Ends a test, which says so, on a machine that cannot make the hosts of a [`Lab`].
macro_rules! needs_labs {
    () => {
        if !rucx_tests::machine::has_labs() {
            return;
        }
    };
}

mod addresses;
mod admission;
mod btl_lists;
mod collectives;
mod connections;
mod exposure;
mod failover;
mod listener;
mod liveness;
mod windows;

use rucx_tests::{Job, Lab, Link, Outcome, Protocol, Topology, substitute_pml};

/// Open MPI's own transports are left out, so every socket to another host is rucx's.
fn placed(job: Job, topology: Topology) -> Job {
    job.on(topology).ranks(2).without_vader().side_by_side()
}

/// Two ranks, on the first two hosts.
fn across(lab: Lab, job: Job) -> Job {
    placed(job, Topology::Hosts(lab))
}

/// The programs take this timeout for granted.
fn impatient(job: Job) -> Job {
    job.param("peer_timeout", "3")
}

fn at_once(jobs: impl IntoIterator<Item = Job>) -> Vec<Outcome> {
    let running: Vec<_> = jobs.into_iter().map(|job| job.start()).collect();
    running.into_iter().map(|job| job.finish()).collect()
}

/// The protocols of MPI and OpenSHMEM.
const ANY: &[Protocol] = &[Protocol::Eager, Protocol::Rendezvous, Protocol::Rma];

#[track_caller]
fn all_pass_over_tcp(jobs: impl IntoIterator<Item = Job>) {
    for outcome in at_once(jobs) {
        outcome.quiet_traffic().used(Link::Tcp, ANY);
    }
}

#[test]
fn the_suite_runs_on_rucx() {
    assert_eq!(
        substitute_pml(),
        None,
        "MPITEST_PML is set, so this run says nothing about rucx"
    );
}
