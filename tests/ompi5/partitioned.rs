//! Partitioned communication.

use rucx_tests::{Job, Tuning};

#[test]
fn partitions_arrive_in_any_order() {
    let job = Job::new("ompi5/partitioned", "partitions_arrive_in_any_order");
    job.ranks(3)
        .passes_under(&[Tuning::Default, Tuning::AllRendezvous]);
}
