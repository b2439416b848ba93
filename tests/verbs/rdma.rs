//! The adapter moves long messages, puts and gets.

use rucx_tests::{Job, Link, Protocol, Route};

use crate::over_verbs;

in_the_vm! {
    fn long_messages_are_read_from_the_senders_buffer() {
        let job = Job::new("basic", "one_way").arg(3).arg(4 << 20);
        over_verbs(job)
            .passes()
            .carried(Link::Verbs, &[Protocol::SingleCopy], 3 * (4 << 20))
            .avoided(Link::Verbs, &[Protocol::Eager, Protocol::Rendezvous]);
    }

    fn puts_and_gets_are_rdma_and_atomics_are_frames() {
        for place in ["heap", "static"] {
            let job = over_verbs(Job::shmem("basic", "four_operations").arg(place));
            let flows = job.passes_by(Route::Direct).flows();
            let sent_by = |protocol| {
                let of_origin = flows.iter().filter(|flow| flow.rank == 0 && flow.protocol == protocol);
                of_origin.map(|flow| (flow.sent_messages, flow.sent_bytes)).collect::<Vec<_>>()
            };
            assert_eq!(sent_by(Protocol::Rdma), [(2, 1024)], "{flows:#?}");
            assert_eq!(sent_by(Protocol::Rma), [(2, 12)], "{flows:#?}");
        }
    }
}
