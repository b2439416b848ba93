//! Children, signals and mappings.

use rucx_tests::{Job, Launcher, Link, Protocol, Topology, Tuning, machine};

use crate::link;

cases! {
    "process", |job| job.passes_under(&[Tuning::Default, Tuning::SmallestRing]);
    fork_and_system_leave_transfers_alone,
    timer_signals_do_not_disturb_transfers,
    remapped_address_sends_its_new_contents,
}

#[test]
fn signal_dispositions_are_the_same_as_under_ob1() {
    let job = Job::new("process", "print_signal_dispositions").with_full_start_up();
    let ours = job.run();
    ours.quiet_traffic().used(link(), Protocol::ALL);
    let theirs = job.launcher(Launcher::Mpirun).mca("pml", "ob1").run();
    assert!(theirs.stdout.contains("signal 11: "), "{theirs}");
    assert_eq!(ours.stdout, theirs.stdout);
}

/// Valgrind hides the kernel's own entry points from the program, as emulators do.
#[test]
fn ranks_run_under_valgrind() {
    let valgrind = &["valgrind", "--quiet", "--tool=none"];
    if machine::can_run_under(&[valgrind]) {
        let job = crate::all_to_all().each_rank_inside(valgrind).slow();
        job.run().traffic().used(link(), &[Protocol::Eager]);
    }
}

/// A sender may write straight into the receiver's buffer, which no tool in the receiver can see.
#[test]
fn received_bytes_count_as_initialised() {
    let valgrind = &["valgrind", "--quiet"];
    if machine::can_run_under(&[valgrind]) && machine::has_cross_memory_attach() {
        let job = Job::new("memcheck", "received_bytes_count_as_initialised").ranks(2);
        let job = job.on(Topology::Shm).tuned(Tuning::AlwaysSingleCopy);
        let outcome = job.each_rank_inside(valgrind).slow().run();
        outcome.traffic().used(Link::Shm, &[Protocol::SingleCopy]);
    }
}

#[test]
fn finalize_releases_a_freed_request() {
    let valgrind = &["valgrind", "--quiet"];
    if machine::can_run_under(&[valgrind]) {
        let job = Job::new("memcheck", "finalize_releases_a_freed_request").ranks(2);
        // Open MPI would otherwise be likely to poll while it waits for the other rank.
        let job = job.on(Topology::Shm).mca("async_mpi_finalize", "1");
        let outcome = job.each_rank_inside(valgrind).slow().run();
        outcome.traffic().used(Link::Shm, &[Protocol::Eager]);
    }
}
