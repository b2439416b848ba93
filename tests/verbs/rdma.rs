//! The adapter moves long messages, puts and gets.

use rucx_tests::Protocol::{Eager, Rdma, Rendezvous, Rma, SingleCopy};
use rucx_tests::{Job, Link};

use crate::wires::{
    across_one_lane, across_two_lanes, bytes_sent, receiver_not_ready_answers,
    with_random_addresses,
};
use crate::{beside_tcp, one_way, over_verbs};

const MIB: u64 = 1 << 20;

/// How many accesses PE 0 made by RDMA and by frames, and with how many bytes.
fn accesses(job: Job) -> [(u64, u64); 2] {
    let flows = job.run().quiet_traffic().flows();
    [Rdma, Rma].map(|protocol| {
        let mut flows = flows
            .iter()
            .filter(|flow| (flow.rank, flow.link) == (0, Link::Verbs));
        let flow = flows.find(|flow| flow.protocol == protocol);
        flow.map_or((0, 0), |flow| (flow.sent_messages, flow.sent_bytes))
    })
}

in_the_vm! {
    // Soft-RoCE's limit for one request is 8 MiB.
    fn a_long_message_is_read_from_its_buffer_in_pieces_that_the_port_takes() {
        let before = bytes_sent(0);
        across_one_lane(one_way(1, 9 * MIB))
            .passes()
            .carried(Link::Verbs, &[SingleCopy], 9 * MIB)
            .avoided(Link::Verbs, &[Eager, Rendezvous]);
        assert!(bytes_sent(0) - before > 9 * MIB);
    }

    fn both_lanes_carry_long_messages_by_rdma_and_by_frames() {
        for (single_copy, protocol) in [("on", SingleCopy), ("off", Rendezvous)] {
            let before = [0, 1].map(bytes_sent);
            let job = across_two_lanes(one_way(2, 8 * MIB)).param("single_copy", single_copy);
            job.passes().carried(Link::Verbs, &[protocol], 16 * MIB);
            let sent = [0, 1].map(|device| bytes_sent(device) - before[device]);
            assert!(sent.iter().all(|&bytes| bytes > MIB), "{sent:?}");
        }
    }

    fn a_matched_message_arrives_while_its_sender_is_stopped() {
        let _repairs = with_random_addresses();
        let job = over_verbs(Job::new("verbs/messages", "stopped_sender_is_read"));
        job.passes().carried(Link::Verbs, &[SingleCopy], MIB);
    }

    fn buffers_that_are_unmapped_and_mapped_again_carry_their_new_contents() {
        let job = over_verbs(Job::new("verbs/messages", "remapped_buffers"));
        job.passes().carried(Link::Verbs, &[SingleCopy], 4 * MIB);
    }

    fn a_slow_receiver_always_has_a_buffer_for_what_is_sent() {
        let before = receiver_not_ready_answers(0);
        let job = over_verbs(Job::new("verbs/messages", "slow_receiver")).ranks(4);
        job.passes().carried(Link::Verbs, &[Eager], MIB);
        assert_eq!(receiver_not_ready_answers(0), before);
    }

    fn queue_pairs_are_made_on_first_use() {
        let job = Job::new("verbs/messages", "queue_pairs_are_made_on_first_use");
        over_verbs(job).ranks(4).passes();
    }

    fn puts_and_gets_are_rdma_and_atomics_are_frames() {
        let job = || Job::shmem("basic", "four_operations").arg("heap");
        for job in [over_verbs(job()), beside_tcp(job())] {
            assert_eq!(accesses(job), [(2, 1024), (2, 12)]);
        }
    }

    // Pinned, it would all take memory, and `madvise` would cut the adapter off.
    fn static_data_goes_by_frames() {
        let job = over_verbs(Job::shmem("basic", "four_operations").arg("static"));
        assert_eq!(accesses(job), [(0, 0), (4, 1036)]);
    }

    fn a_stopped_target_is_read_and_written() {
        let _repairs = with_random_addresses();
        let [(_, by_rdma), by_frames] = accesses(across_one_lane(Job::shmem("passive", "stopped_target")));
        assert!(by_rdma > 6 * MIB && by_frames == (0, 0), "{by_rdma} {by_frames:?}");
    }

    // Soft-RoCE writes what is left after whole 8-byte words a byte at a time.
    fn flags_of_every_width_arrive_whole() {
        let [by_rdma, by_frames] = accesses(across_one_lane(Job::shmem("flags", "flags_arrive_whole")));
        assert_eq!((by_rdma, by_frames), ((400, 400 * 8), (800, 400 * (2 + 4))));
    }

    // A flag that is written again after a failover could undo its reset.
    fn a_computing_target_is_read_and_written_and_beside_a_spare_lane_flags_go_by_frames() {
        let [(_, by_rdma), by_frames] = accesses(across_two_lanes(Job::shmem("passive", "computing_target")));
        assert!(by_rdma > 6 * MIB && by_frames == (2, 16), "{by_rdma} {by_frames:?}");
    }
}
