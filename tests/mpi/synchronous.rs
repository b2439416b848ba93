//! When a synchronous send completes.

use rucx_tests::{Job, Tuning};

/// A send that must wait for its match may be a rendezvous at any threshold.
fn at_any_threshold(job: Job) {
    job.passes_under(&[Tuning::Default]);
    job.tuned(Tuning::SmallestRingEager).passes();
}

cases! { "synchronous", |job| at_any_threshold(job.ranks(2)); ssend_does_not_return_until_matched }

cases! {
    "synchronous",
    |job| {
        at_any_threshold(job.clone());
        job.ranks(1).passes();
    };
    ssend_request_stays_pending_until_matched,
    each_ssend_completes_on_its_own_match,
}
