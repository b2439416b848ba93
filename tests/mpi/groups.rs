//! Intercommunicators, spawn and connect/accept.

use rucx_tests::{Job, NameServer, Protocol, Series, Tuning, machine};

use crate::link;

fn connecting(job: Job) -> Job {
    match Series::on_path().connects_across_hosts {
        true => job,
        false => job.on_one_host(),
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

/// This is about ORTE, which names a job after its launcher's process id, and its name server.
#[test]
fn a_client_may_have_the_name_of_an_earlier_one() {
    const NAMESPACE: &[&str] = &[
        "unshare",
        "--map-root-user",
        "--pid",
        "--fork",
        "--mount-proc",
    ];
    if !Series::on_path().has_orte || !machine::can_run_under(&[NAMESPACE]) {
        return;
    }
    let name_server = NameServer::start();
    let alone = |case| {
        name_server.serve(
            Job::new("groups", case)
                .on_one_host()
                .ranks(1)
                .side_by_side(),
        )
    };
    // Open MPI's nonblocking lookup works only where fresh memory happens to be zero.
    let dirty = "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165";
    let server = alone("serve_two_clients").env("GLIBC_TUNABLES", dirty);
    let server = server.start().awaiting("serving", 0);
    let client = alone("visit_server").inside(NAMESPACE);
    let names = [(); 2].map(|()| {
        let outcome = client.run();
        outcome.quiet_traffic();
        outcome.stdout
    });
    assert_eq!(names[0], names[1]);
    let traffic = server.finish().quiet_traffic();
    traffic.used(link(), Protocol::ANY_RENDEZVOUS);
}
