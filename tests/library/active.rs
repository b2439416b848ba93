//! Active messages.

use std::sync::mpsc::{Receiver, channel};

use rucx::{ActiveMessage, Delivery, ErrorKind, Link, Status, Worker};

use crate::{Side, bounded, drive_until, finish, on_each_link, pair, random_bytes, worker};

fn inbox(worker: &Worker, ids: &[u16]) -> Receiver<ActiveMessage> {
    let (keep, kept) = channel();
    for &id in ids {
        let keep = keep.clone();
        worker.set_handler(id, move |message| keep.send(message).unwrap());
    }
    kept
}

fn next(sides: &[&Side], kept: &Receiver<ActiveMessage>) -> ActiveMessage {
    let mut message = None;
    drive_until(sides, || {
        message = kept.try_recv().ok();
        message.is_some()
    });
    message.unwrap()
}

/// With so small a budget, many wait for credit.
#[test]
fn messages_of_all_kinds_keep_their_order_and_bytes() {
    on_each_link(&[("unexpected_budget", "0")], |a, b| {
        let mut random = fastrand::Rng::with_seed(1);
        let cases = Vec::from_iter((0..150).map(|_| {
            let header = random_bytes([0, 1, 40, Worker::MAX_HEADER][random.usize(..4)]);
            let data = random_bytes([0, 8, 8192, 8193, 300_000][random.usize(..5)]);
            let delivery =
                [Delivery::Auto, Delivery::Inline, Delivery::OnDemand][random.usize(..3)];
            ([0, u16::MAX][random.usize(..2)], header, data, delivery)
        }));
        let start = |(id, header, data, delivery): &(_, Vec<u8>, Vec<u8>, _)| {
            a.peer
                .start_send_active(*id, header, data.clone(), *delivery)
        };
        let sends = Vec::from_iter(cases.iter().map(start));
        (0..100).for_each(|_| _ = (a.worker.progress(), b.worker.progress()));
        assert_eq!(b.worker.probe(None, None), Ok(None));

        let kept = inbox(&b.worker, &[0, u16::MAX]);
        let messages = Vec::from_iter(cases.iter().map(|_| next(&[a, b], &kept)));
        for (message, (id, header, data, delivery)) in messages.into_iter().zip(&cases).rev() {
            let is_inline =
                *delivery == Delivery::Inline || *delivery == Delivery::Auto && data.len() <= 8192;
            assert_eq!(
                (message.id(), message.len(), message.sender().id()),
                (*id, data.len(), b.peer.id())
            );
            assert!(message.header() == header && message.data() == is_inline.then_some(data));
            let (fetched, bytes) = finish(&[a, b], message.fetch(vec![0; data.len()]));
            assert!(fetched.unwrap().len == data.len() && bytes == *data);
        }
        sends
            .into_iter()
            .for_each(|send| _ = finish(&[a, b], send).0.unwrap());
    });
}

#[test]
fn long_data_stays_with_its_sender_until_it_is_fetched_or_dropped() {
    on_each_link(&[], |a, b| {
        let kept = inbox(&b.worker, &[1]);
        let [short, dropped, unhandled] = [1, 1, 2].map(|id| {
            a.peer
                .start_send_active(id, b"", vec![1; 1 << 20], Delivery::Auto)
        });
        let messages = [(); 2].map(|()| next(&[a, b], &kept));
        assert_eq!(
            (short.status(), dropped.status()),
            (Status::InProgress, Status::InProgress)
        );
        let [first, second] = messages;
        drop(second);
        assert_eq!(
            finish(&[a, b], first.fetch([0; 9])).0.unwrap_err().kind(),
            ErrorKind::Truncated
        );
        for send in [dropped, unhandled] {
            assert_eq!(
                finish(&[a, b], send).0.unwrap_err().kind(),
                ErrorKind::Refused
            );
        }
    });
}

#[test]
fn a_sender_that_stalls_in_mid_message_holds_up_no_other() {
    bounded(|| {
        let [stalled, b] = pair(Link::Shm, &[("single_copy", "off")]);
        let (kept, other) = (inbox(&b.worker, &[1]), worker(Link::Shm, &[]));
        let _long = stalled
            .peer
            .start_send_active(1, b"long", vec![0; 1 << 20], Delivery::Inline);
        stalled.peer.send_active(1, b"behind it", b"").unwrap();
        while b.worker.wait(std::time::Duration::from_millis(20)) {}
        other
            .connect(b.worker.address())
            .unwrap()
            .send_active(1, b"other", b"")
            .unwrap();
        assert_eq!(next(&[&b], &kept).header(), b"other");
        assert_eq!(next(&[&stalled, &b], &kept).header(), b"long");
        assert_eq!(next(&[&stalled, &b], &kept).header(), b"behind it");
    });
}

#[test]
fn a_handler_may_block_and_replace_itself() {
    bounded(|| {
        let ([a, b], (note, notes)) = (pair(Link::Shm, &[]), channel());
        let own = b.worker.clone();
        b.worker.set_handler(1, move |message| {
            let later = note.clone();
            own.set_handler(1, move |message| {
                later.send(("later", message.header()[0])).unwrap()
            });
            own.receive(Some(message.sender()), None, &mut []).unwrap();
            note.send(("first", message.header()[0])).unwrap();
        });
        (0..2).for_each(|number| a.peer.send_active(1, &[number], b"").unwrap());
        a.peer.send(0, b"").unwrap();
        let mut seen = Vec::new();
        drive_until(&[&b], || {
            seen.extend(notes.try_iter());
            seen.len() == 2
        });
        assert_eq!(seen, [("first", 0), ("later", 1)]);
    });
}
