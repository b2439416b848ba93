//! A job goes on over another port, or over TCP.

use rucx_tests::{Job, Link, Outcome};

use crate::ANY;
use crate::wires::{Repairs, across_one_lane_and_tcp, across_two_lanes, silence, unplug};

/// Checks every byte, and the order, while a command causes a fault.
fn mixed_stream(fault: &str) -> Job {
    Job::new("hosts/outage", "mixed_stream").arg(fault)
}

/// Asserts that the job succeeds, and that all it says is one warning a rank for each of these lanes.
#[track_caller]
pub fn survives_the_loss_of(lanes: &[usize], job: Job) -> Outcome {
    let _repairs = Repairs;
    let outcome = job.run();
    outcome.traffic().used(Link::Verbs, ANY);
    for lane in lanes {
        for (rank, device, other) in [(0, *lane, lane + 2), (1, lane + 2, *lane)] {
            let (own, theirs) = (device + 1, other + 1);
            let name = format!(
                "lane verbs rxe{device}:1 (10.77.0.{own} to 10.77.0.{theirs}) to rank {}",
                1 - rank
            );
            let is_warning = |&(by, text): &(u32, &str)| {
                by == rank
                    && text.starts_with(&name)
                    && text.ends_with("; going on over the other lanes")
            };
            assert!(outcome.messages().iter().any(is_warning), "{outcome}");
        }
    }
    assert_eq!(outcome.remarks().len(), 2 * lanes.len(), "{outcome}");
    outcome
}

in_the_vm! {
    fn losing_one_of_two_devices_changes_no_byte() {
        let undisturbed = survives_the_loss_of(&[], across_two_lanes(mixed_stream("true")));
        assert!(undisturbed.stdout.starts_with("checksum "), "{undisturbed}");
        for (lane, fault) in [(0, silence(0)), (1, silence(3)), (0, unplug(2)), (1, unplug(1))] {
            let outcome = survives_the_loss_of(&[lane], across_two_lanes(mixed_stream(&fault)));
            assert_eq!(outcome.stdout, undisturbed.stdout, "{outcome}");
        }
    }

    fn losing_one_of_two_devices_loses_no_completed_send() {
        let job = Job::new("hosts/outage", "eager_stream").arg(unplug(0));
        survives_the_loss_of(&[0], across_two_lanes(job));
    }

    fn losing_a_lane_neither_loses_nor_repeats_an_access() {
        let job = |fault| Job::shmem("hosts", "atomics_across_a_fault").arg(fault);
        survives_the_loss_of(&[0], across_two_lanes(job(silence(0))));
        survives_the_loss_of(&[1], across_two_lanes(job(unplug(1))));
        let outcome = survives_the_loss_of(&[0], across_one_lane_and_tcp(job(silence(2))));
        outcome.traffic().accessed_by_rdma(1 << 20).used(Link::Tcp, ANY);
    }

    fn tcp_takes_over_from_the_last_port() {
        for fault in [silence(0), unplug(0)] {
            let outcome = survives_the_loss_of(&[0], across_one_lane_and_tcp(mixed_stream(&fault)));
            outcome.traffic().used(Link::Tcp, ANY);
        }
    }

    fn a_port_that_returns_is_used_again() {
        let faults = format!("{}; sleep 3; ip link set port0 up; sleep 10; {}", unplug(0), unplug(1));
        survives_the_loss_of(&[0, 1], across_two_lanes(mixed_stream(&faults)));
    }
}
