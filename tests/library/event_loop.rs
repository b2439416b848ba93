//! Sleeping on a worker's descriptor.

use rucx::{Fill, Link, Status, Worker};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{beside, bounded, drive, pair};

fn is_readable(worker: &Worker, patience: Option<&Timespec>) -> bool {
    poll(&mut [PollFd::new(worker, PollFlags::IN)], patience).unwrap() > 0
}

/// Arms the worker for a long sleep. The first after any work is short, and a busy machine may let
/// any sleep's time pass before the look.
fn arm(worker: &Worker) {
    loop {
        worker.progress();
        if worker.arm()
            && is_readable(worker, None)
            && worker.arm()
            && !is_readable(worker, Some(&Timespec::default()))
        {
            return;
        }
    }
}

#[test]
fn the_descriptor_is_readable_once_a_peer_has_sent_or_a_thread_has_called() {
    bounded(|| {
        let ([a, b], now) = (pair(Link::Shm, &[]), Timespec::default());
        beside(&b, || a.peer.send(0, b"")).unwrap();
        let receive = b.worker.start_receive(None, Some(1), [0]);
        arm(&b.worker);
        a.peer.send(1, &[1]).unwrap();
        assert!(is_readable(&b.worker, Some(&now)) && !b.worker.arm());
        drive(&[&b], &receive);
        arm(&b.worker);
        drop(b.peer.start_send(0, vec![0; 1 << 20]));
        assert!(is_readable(&b.worker, Some(&now)));
        let myself = b.worker.connect(b.worker.address()).unwrap();
        myself.send(0, b"").unwrap();
        arm(&b.worker);
        drop(myself.start_send(0, b""));
        assert!(is_readable(&b.worker, Some(&now)));
    });
}

#[test]
fn a_loop_that_sleeps_whenever_it_may_carries_a_stream() {
    for link in [Link::Shm, Link::Tcp] {
        bounded(move || {
            let ([a, b], data) = (
                pair(link, &[("stream_buffer", "64k")]),
                crate::random_bytes(1 << 20),
            );
            let send = a.peer.stream().start_send(data.clone());
            let receive = b
                .peer
                .stream()
                .start_receive(vec![0; data.len()], Fill::All);
            std::thread::scope(|scope| {
                for (worker, watch) in [(&a.worker, send.watch()), (&b.worker, receive.watch())] {
                    scope.spawn(move || {
                        while watch.status() == Status::InProgress {
                            if worker.arm() {
                                is_readable(worker, None);
                            }
                            worker.progress();
                        }
                    });
                }
            });
            assert!(receive.wait().1 == data);
            assert_eq!(a.peer.link(), Some(link));
        });
    }
}
