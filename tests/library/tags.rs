//! Wide tags, masks, claims and timeouts.

use std::time::Duration;

use rucx::{CompletionQueue, ErrorKind, Link, Status, Tag, Tags};

use crate::{beside, bounded, drive_until, finish, on_each_link, pair, random_bytes};

#[test]
fn every_bit_of_a_tag_counts_unless_it_is_masked() {
    on_each_link(&[], |a, b| {
        let bits = || (0..64).map(|bit| 1u64 << bit);
        let sends =
            Vec::from_iter(bits().map(|tag| a.peer.start_send(Tag(tag), tag.to_le_bytes())));
        finish(&[a, b], sends.into_iter().last().unwrap())
            .0
            .unwrap();
        for tag in bits().rev() {
            let tags = if tag % 3 == 1 {
                Tag(tag).into()
            } else {
                Tags::masked(u64::MAX, tag)
            };
            let (got, bytes) = finish(&[a, b], b.worker.start_receive(Some(&b.peer), tags, [0; 8]));
            let got = got.unwrap();
            assert_eq!(
                (got.full_tag, got.tag, bytes),
                (tag, tag as u32, tag.to_le_bytes())
            );
        }

        let receives = Vec::from_iter(bits().map(|bit| {
            b.worker
                .start_receive(None, Tags::masked(0, bit), vec![0; 1 << 17])
        }));
        let sends = Vec::from_iter(bits().rev().map(|bit| {
            a.peer
                .start_send(Tag(!bit), vec![bit.ilog2() as u8; 1 << 17])
        }));
        for (receive, bit) in receives.into_iter().zip(bits()) {
            let (got, bytes) = finish(&[a, b], receive);
            assert_eq!(
                (got.unwrap().full_tag, bytes[70_000]),
                (!bit, bit.ilog2() as u8)
            );
        }
        sends
            .into_iter()
            .for_each(|send| _ = finish(&[a, b], send).0.unwrap());
    });
}

#[test]
fn a_claimed_message_is_received_once_or_discarded() {
    on_each_link(&[], |a, b| {
        let data = random_bytes(1 << 20);
        let sends = [0, 1].map(|tag| a.peer.start_send(tag, data.clone()));
        let found = beside(a, || {
            b.worker.wait_for_message(None, Some(1), Duration::MAX)
        });
        assert_eq!(found.unwrap().unwrap().len, data.len());
        let [kept, dropped] =
            [(); 2].map(|()| b.worker.claim(Some(&b.peer), None).unwrap().unwrap());
        assert_eq!(b.worker.probe(None, None), Ok(None));
        drop(dropped);
        assert!(finish(&[a, b], kept.start_receive(vec![0; data.len()])).1 == data);
        let kinds = sends.map(|send| finish(&[a, b], send).0.err().map(|error| error.kind()));
        assert_eq!(kinds, [None, Some(ErrorKind::Refused)]);
    });
}

#[test]
fn a_claim_outlives_its_workers_close() {
    bounded(|| {
        let [a, b] = pair(Link::Shm, &[]);
        (0..2).for_each(|tag| a.peer.send(tag, b"x").unwrap());
        b.worker
            .wait_for_message(None, Some(1), Duration::MAX)
            .unwrap();
        let [first, _second] = [(); 2].map(|()| b.worker.claim(None, None).unwrap().unwrap());
        b.worker.close().wait().0.unwrap();
        assert_eq!(
            first.receive(&mut [0]).unwrap_err().kind(),
            ErrorKind::Closed
        );
        let endless = b.worker.wait_for_message(None, None, Duration::MAX);
        assert_eq!(endless.unwrap_err().kind(), ErrorKind::Closed);
    });
}

#[test]
fn waits_that_time_out_take_nothing() {
    on_each_link(&[], |a, b| {
        let (queue, briefly) = (CompletionQueue::new(&b.worker), Duration::from_millis(3));
        assert_eq!(
            b.worker.wait_for_message(None, None, Duration::ZERO),
            Ok(None)
        );
        let late = b.worker.receive_timeout(None, None, &mut [0], briefly);
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        let [first, second] = [(); 2].map(|()| b.worker.start_receive(None, None, [0]));
        let (first, canceller) = (first.wait_timeout(briefly).unwrap_err(), second.canceller());
        assert_eq!(first.status(), Status::InProgress);
        queue.push(1, first);
        queue.push(2, second);
        assert!(queue.pop_timeout(briefly).is_none());

        canceller.cancel();
        let (key, result, _) = queue.pop_timeout(Duration::MAX).unwrap();
        assert_eq!((key, result.unwrap_err().kind()), (2, ErrorKind::Cancelled));
        let _send = a.peer.start_send(0, [9]);
        drive_until(&[a, b], || {
            queue
                .try_pop()
                .is_some_and(|(key, _, got)| (key, got) == (1, [9]))
        });
    });
}

#[test]
fn another_thread_ends_a_wait() {
    bounded(|| {
        let worker = crate::worker(Link::Shm, &[]);
        worker.wake();
        assert!(worker.wait(Duration::MAX) && !worker.wait(Duration::from_millis(3)));
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| worker.wait(Duration::MAX));
            std::thread::sleep(Duration::from_millis(20));
            worker.wake();
            assert!(waiter.join().unwrap());
        });
        worker.wake();
        assert!(!worker.arm() && worker.arm());
    });
}
