//! MPI Sessions, and communicators that are made from groups.

use rucx_tests::{Job, Launcher};

fn job(case: &str) -> Job {
    Job::new("ompi5/sessions", case).ranks(4)
}

fn under_both_launchers(job: Job) {
    job.passes();
    job.launcher(Launcher::Mpirun).mca("pml", "rucx").passes();
}

fn racing(job: Job) {
    under_both_launchers(job.alone());
}

macro_rules! cases {
    ($run:ident; $($case:ident),+ $(,)?) => {$(
        #[test]
        fn $case() {
            $run(job(stringify!($case)));
        }
    )+};
}

cases! {
    under_both_launchers;
    communicators_of_one_group_stay_apart,
    groups_form_an_intercommunicator,
    a_process_starts_again_after_finalizing,
    a_session_lives_beside_the_world,
    sends_outlive_their_senders_session,
    duplications_overlap_a_creation,
    messages_may_precede_their_communicator,
}

cases! {
    racing;
    threads_make_communicators_of_one_group,
    a_later_session_brings_threads,
}

/// In a later life, with any PML, osc/ucx crashes and btl/tcp calls other hosts at their old ports.
#[test]
fn windows_work_in_each_life() {
    let job = job("windows_work_in_each_life").on_one_host();
    let job = job.mca("osc", "^ucx");
    job.passes();
    job.mca("btl", "self,tcp").passes();
}

#[test]
fn a_child_exits_between_two_lives() {
    job("a_child_exits_between_two_lives").passes();
}

#[test]
fn an_exit_handler_closes_the_last_session() {
    job("an_exit_handler_closes_the_last_session").passes();
}

#[test]
fn exit_handlers_may_be_skipped() {
    job("exit_handlers_are_skipped_after_mpi_finalize").passes();
    let after_a_session = job("exit_handlers_are_skipped_after_a_session").ranks(2);
    for (lives, way) in [(1, "_exit"), (1, "exec"), (2, "exec"), (3, "_exit")] {
        after_a_session.clone().arg(lives).arg(way).passes();
    }
    let let_go = after_a_session.param("keep_launcher", "off");
    let_go.arg(1).arg("_exit").passes();
}
