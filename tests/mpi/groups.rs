//! Intercommunicators, spawn and connect/accept.

use rucx_tests::{Job, Protocol, Series, Tuning};

use crate::link;

/// 5.0.11's launcher garbles what it passes on when processes on two hosts connect, with any PML.
fn connecting(job: Job) -> Job {
    match Series::on_path() {
        Series::V4_1 => job,
        Series::V5_0 => job.on_one_host(),
    }
}

fn in_two_groups(job: Job) {
    job.ranks(5)
        .passes_under(&[Tuning::Default, Tuning::AllRendezvous]);
}

cases! { "groups", in_two_groups; intercommunicator_addresses_the_remote_group }

cases! { "groups", |job| in_two_groups(connecting(job)); connect_and_accept_join_two_groups }

cases! {
    "groups", |job| connecting(job).passes_under(&[Tuning::Default]);
    spawned_jobs_talk_to_their_parents_and_leave,
}

cases! {
    "groups",
    |job| {
        // Only the children send anything long.
        let traffic = connecting(job).ranks(1).run().quiet_traffic();
        traffic.used(link(), Protocol::ANY_RENDEZVOUS);
    };
    connect_and_accept_join_jobs_that_have_never_met,
}
