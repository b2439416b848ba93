//! Children, signals and mappings.

use rucx_tests::{Job, Launcher, Protocol, Tuning, machine};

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
