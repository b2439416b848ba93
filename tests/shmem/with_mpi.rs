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

/// What serves frames must leave Open MPI's convertor to the program's thread.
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
        job.check_route(Route::Frames, &job.run().quiet_traffic());
    }
}

#[test]
fn a_bad_value_stops_a_job_beside_ob1() {
    let outcome = beside("ob1", ring()).param("share_static", "maybe").run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&["share_static", "maybe"]);
}

/// The steps are those of `start_and_end`.
pub fn in_order(steps: &str) -> Job {
    let (first, rest) = steps.split_once(' ').unwrap();
    rest.split(' ')
        .fold(Job::shmem("start_and_end", first), Job::arg)
}

/// The statistics are printed when MPI ends, so they show that it has.
macro_rules! orders {
    ($($test:ident: $steps:literal,)+) => {$(
        #[test]
        fn $test() {
            beside("rucx", in_order($steps)).passes_by(Route::Direct);
            beside("ob1", in_order($steps)).passes_by(Route::Frames);
        }
    )+};
}

orders! {
    shmem_finalize_leaves_the_programs_mpi_alone:
        "MPI_Init shmem_init accesses shmem_finalize messages shmem_finalize messages MPI_Finalize _exit",
    shmem_finalize_ends_the_mpi_that_it_started:
        "shmem_init accesses messages shmem_finalize MPI_Finalized _exit",
    mpi_finalize_may_be_left_out: "MPI_Init shmem_init accesses shmem_finalize",
    mpi_finalize_may_come_first:
        "MPI_Init shmem_init messages MPI_Finalize MPI_Finalized accesses shmem_finalize _exit",
    mpi_init_may_come_second: "shmem_init MPI_Init accesses shmem_finalize messages MPI_Finalize",
    a_library_may_end_openshmem_from_mpi_finalize:
        "MPI_Init shmem_init shmem_finalize_with_MPI MPI_Finalize MPI_Finalized _exit",
    both_may_end_at_exit: "MPI_Init MPI_Finalize_at_exit shmem_init accesses",
}

#[test]
fn a_pe_that_fails_after_shmem_finalize_waits_for_nobody() {
    let outcome = in_order("MPI_Init shmem_init accesses shmem_finalize one_fails").run();
    assert_eq!(outcome.exit_code(), Some(3), "{outcome}");
}

#[test]
fn a_second_start_is_refused() {
    let outcome = in_order("MPI_Init shmem_init shmem_finalize shmem_init").run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&["again after shmem_finalize"]);
}
