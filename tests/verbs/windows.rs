//! MPI's windows.

use rucx_tests::{Accesses, Job, Link, Protocol};

use crate::failover::survives_the_loss_of;
use crate::over_verbs;
use crate::wires::{across_two_lanes, unplug, with_random_addresses};

in_the_vm! {
    fn random_epochs_agree_with_a_serial_model() {
        let _repairs = with_random_addresses();
        let job = Job::new("windows/random", "epochs_agree_with_a_serial_model");
        let traffic = over_verbs(job.arg(9).arg(512).arg(6)).run().quiet_traffic();
        traffic.served_both_ways(Link::Verbs, Accesses::OPERATIONS);
    }

    fn epochs_end_while_their_target_computes_and_long_accesses_use_rdma() {
        let job = Job::new("windows/progress", "epochs_end_while_their_target_computes");
        let traffic = over_verbs(job).run().quiet_traffic();
        traffic.served(&["put", "get"]).used(Link::Verbs, &[Protocol::Rma]).accessed_by_rdma(2 << 20);
    }

    fn losing_a_lane_neither_loses_nor_repeats_an_accumulate() {
        let job = Job::new("windows/races", "updates_across_a_fault").arg(unplug(0));
        let outcome = survives_the_loss_of(&[0], across_two_lanes(job));
        outcome.traffic().served_both_ways(Link::Verbs, &["accumulate"]);
    }
}
