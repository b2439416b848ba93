//! Objects that are freed while in use.

use rucx_tests::{Job, Tuning, programs};

cases! {
    "lifetimes", crate::between_peers_and_to_self;
    freed_send_is_still_delivered,
    freed_receive_still_takes_its_message,
    transfers_outlive_their_communicator,
}

cases! { "lifetimes", crate::between_two_peers; finalize_finishes_freed_sends }

cases! { "lifetimes", |job| crate::between_peers(job.ranks(4)); reused_context_ids_start_afresh }

cases! {
    "lifetimes",
    |job| {
        // glibc overwrites what is freed, so a use after the free changes the data.
        let job = job.env("MALLOC_PERTURB_", "90");
        job.passes_under(&[Tuning::Default, Tuning::SmallestRingEager, Tuning::Convertor]);
        job.ranks(1).passes();
    };
    persistent_requests_outlive_their_communicator_and_datatype,
    transfers_outlive_their_datatype,
}

cases! {
    "lifetimes", |job| _ = job.ranks(3).passes();
    message_for_a_freed_communicator_never_reaches_the_next,
    splits_by_type_start_afresh_whoever_takes_part,
}

#[test]
fn ranks_may_disagree_about_who_shares_their_core() {
    let job = Job::of(programs::mpi_with_devel_headers("overlapping_bindings"));
    job.arg("split_by_core").ranks(3).on_one_host().passes();
}

#[test]
fn send_that_waits_for_a_freed_communicator_fails() {
    let outcome = Job::new(
        "lifetimes",
        "send_that_waits_for_a_freed_communicator_fails",
    )
    .ranks(2)
    .run();
    assert!(outcome.succeeded(), "{outcome}");
    outcome.assert_says(&["rank 1 on ", "will never receive this message"]);
}
