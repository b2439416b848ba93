//! What rucx corrects in Open MPI's own routines. These jobs use plain `oshrun`, and preload nothing.

use rucx_tests::Linking::{FixedAddress, FullRelro, NoPlt, NoRelro, Pie};
use rucx_tests::Route::{Direct, Frames, OnePeByFrames};
use rucx_tests::{Job, Linking, programs};

use crate::{PLAIN_ROUTES, beside};

fn plain(program: &str) -> Job {
    beside("rucx", Job::shmem(program, "all"))
}

#[test]
fn allocation_keeps_the_standards_rules() {
    plain("allocation").passes_by(Direct);
    Job::shmem("allocation", "all").passes_by(Frames);
}

#[test]
fn transfers_of_nothing_accept_null() {
    for route in PLAIN_ROUTES {
        plain("empty").ranks(3).passes_by(route);
    }
}

#[test]
fn locks_serve_threads_and_pes_in_order() {
    let job = plain("locks").alone().ranks(3);
    job.clone().arg(100).passes_by(Frames);
    job.clone().arg(100).passes_by(OnePeByFrames(2));
    // More than the pool has nodes for.
    job.on_shm().arg(100_000).passes_by(Direct);
}

#[test]
fn locks_are_recursive_on_request() {
    let job = Job::shmem("locks", "recursive_locks_count");
    let outcome = job.mca("oshmem_lock_recursive", "1").run();
    outcome.quiet_traffic();
}

fn callers(linking: Linking) -> Job {
    let libraries = ["EARLY", "LATE"].map(|role| programs::shmem_library("library", role));
    let job = beside("rucx", Job::shmem_linked("callers", linking, "all"));
    (libraries.iter()).fold(job, |job, library| job.arg(library.display()))
}

#[test]
fn every_caller_gets_the_corrected_routine() {
    for linking in [Pie, FixedAddress, NoRelro, FullRelro, NoPlt] {
        callers(linking).passes_by(Direct);
    }
}

#[test]
fn a_profiler_still_sees_the_calls() {
    let profiler = programs::shmem_library("library", "PROFILER");
    let preload = format!("LD_PRELOAD={}", profiler.display());
    let outcome = callers(FullRelro)
        .each_rank_inside(&["env", &preload])
        .run();
    outcome.quiet_traffic();
    assert_eq!(outcome.stdout, "the profiler saw 213 calls\n", "{outcome}");
}

#[test]
fn a_plug_in_may_load_openshmem_privately() {
    let library = programs::shmem_library("library", "LATE");
    let job = Job::of_shmem(programs::mpi("shmem/plug_in_loader"));
    let job = job.env("SHMEM_SYMMETRIC_SIZE", "0.25G");
    let outcome = beside("rucx", job.arg(library.display())).run();
    assert_ne!(outcome.quiet_traffic().flows(), [], "{outcome}");
}

#[test]
fn the_program_keeps_its_signal_handlers() {
    let steps = "set_handlers shmem_init accesses check_handlers shmem_finalize check_handlers";
    // Debian's parameter file alone keeps osc/ucx from being loaded.
    let job = crate::with_mpi::in_order(steps).mca("osc", "^pt2pt");
    beside("rucx", job.clone()).passes_by(Direct);
    beside("ob1", job.clone()).passes_by(Direct);
    // This loads pml/ucx, perhaps before any of rucx's components.
    let job = job.env("UCX_NET_DEVICES", "lo").mca("pml_ucx_tls", "none");
    beside("^cm", job).passes_by(Direct);
}

#[test]
fn plain_oshrun_takes_a_line_that_names_the_companions_of_ucx() {
    let job = crate::ring().mca("atomic", "ucx").mca("sshmem", "ucx");
    beside("rucx", job).passes_by(Direct);
}
