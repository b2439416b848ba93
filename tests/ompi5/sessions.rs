//! MPI Sessions, and communicators that are made from groups.

use rucx_tests::{Job, Launcher};

fn job(case: &str) -> Job {
    Job::new("ompi5/sessions", case).ranks(4)
}

/// The preloaded wrapper gives each communicator its id under `rucx run`, and the launcher otherwise.
fn with_either_ids(job: Job) {
    job.passes();
    job.launcher(Launcher::Mpirun).mca("pml", "rucx").passes();
}

/// The launcher's ids can hang here, with any PML.
fn with_the_wrappers_ids(job: Job) {
    job.alone().passes();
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
    with_either_ids;
    communicators_of_one_group_stay_apart,
    groups_form_an_intercommunicator,
    a_session_lives_beside_the_world,
    sends_outlive_their_senders_session,
    duplications_overlap_a_creation,
    messages_may_precede_their_communicator,
}

cases! {
    with_the_wrappers_ids;
    threads_make_communicators_of_one_group,
    a_later_session_brings_threads,
}

/// Open MPI's own second start can hang with any PML, and more often on a busy machine.
#[test]
fn a_process_starts_again_after_finalizing() {
    with_either_ids(job("a_process_starts_again_after_finalizing").alone());
}
