//! Intercommunicators, spawn and connect/accept.

use rucx_tests::{Protocol, Tuning};

use crate::link;

cases! {
    "groups", |job| job.ranks(5).passes_under(&[Tuning::Default, Tuning::AllRendezvous]);
    intercommunicator_addresses_the_remote_group,
    connect_and_accept_join_two_groups,
}

cases! {
    "groups", |job| job.passes_under(&[Tuning::Default]);
    spawned_jobs_talk_to_their_parents_and_leave,
}

cases! {
    "groups",
    |job| {
        // Only the children send anything long.
        let traffic = job.ranks(1).run().quiet_traffic();
        traffic.used(link(), Protocol::ANY_RENDEZVOUS);
    };
    connect_and_accept_join_jobs_that_have_never_met,
}
