//! Open MPI's collectives on top of the PML.

use rucx_tests::{Job, Tuning};

cases! {
    "collectives",
    |job| {
        job.passes_under(&[Tuning::Default]);
        job.clone().ranks(3).passes_under(&[Tuning::AllRendezvous]);
        job.ranks(5).passes_under(&[Tuning::Default, Tuning::SmallestRingEager]);
    };
    blocking_collectives_give_the_right_results,
    nonblocking_collectives_give_the_right_results,
}

cases! {
    "collectives", |job| job.ranks(4).passes_under(&[Tuning::Default, Tuning::ThreadMultiple]);
    nonblocking_collective_advances_inside_a_blocking_call,
}

/// coll/adapt posts and frees requests from inside their completion callbacks.
#[test]
fn collectives_driven_by_completion_callbacks_give_the_right_results() {
    Job::new(
        "collectives",
        "nonblocking_collectives_give_the_right_results",
    )
    .ranks(4)
    .mca("coll_adapt_priority", "100")
    .passes_under(&[Tuning::Default, Tuning::AllRendezvous]);
}
