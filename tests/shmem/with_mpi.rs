//! OpenSHMEM and MPI in one program, on one engine and on two.

use rucx_tests::{Job, Protocol, Route, Tuning};

use crate::{PLAIN_ROUTES, beside, ring};

fn mixed() -> Job {
    Job::shmem("with_mpi", "all")
}

#[track_caller]
fn shares_the_engine(job: Job, route: Route) {
    let traffic = job.passes_by(route);
    traffic.used(job.link(), Protocol::ANY_RENDEZVOUS);
}

#[test]
fn messages_and_accesses_share_one_engine() {
    for route in PLAIN_ROUTES {
        shares_the_engine(mixed(), route);
    }
    shares_the_engine(mixed().ranks(3), Route::OnePeByFrames(1));
}

/// What serves frames must leave the host's convertor to the program's thread.
#[test]
fn frames_are_served_between_the_convertors_fragments() {
    shares_the_engine(mixed().tuned(Tuning::Convertor), Route::Frames);
}

#[test]
fn ob1_keeps_the_messages() {
    for route in PLAIN_ROUTES {
        let job = beside("ob1", mixed());
        let traffic = job.passes_by(route);
        traffic.avoided(job.link(), Protocol::ANY_RENDEZVOUS);
    }
}

#[test]
fn every_spelling_of_a_parameter_applies_beside_ob1() {
    // Over verbs, puts and gets would otherwise be RDMA.
    let unpinned = ring().param("single_copy", "off");
    let plain = || beside("ob1", unpinned.clone()).without_param("stats");
    for job in [
        plain().param("stats", "1").param("direct_access", "off"),
        plain()
            .mca("spml_rucx_stats", "1")
            .mca("spml_rucx_direct_access", "off"),
        plain()
            .env("RUCX_STATS", "1")
            .env("RUCX_DIRECT_ACCESS", "off"),
    ] {
        Route::Frames.check(&job, &job.run().quiet_traffic());
    }
}

#[test]
fn a_bad_value_stops_a_job_beside_ob1() {
    let outcome = beside("ob1", ring()).param("share_static", "maybe").run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&["share_static", "maybe"]);
}
