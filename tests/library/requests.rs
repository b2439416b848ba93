//! Statuses, callbacks, and the fate of buffers.

use std::sync::Arc;
use std::sync::mpsc::channel;

use rucx::{ErrorKind, Fill, Link, Status};

use crate::{beside, bounded, drive, drive_until, on_each_link, pair, random_bytes};

/// A buffer whose owner can tell whether it has been freed.
struct Counted(Vec<u8>, #[expect(dead_code)] Arc<()>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl AsMut<[u8]> for Counted {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

#[test]
fn a_status_is_read_while_another_thread_makes_the_progress() {
    on_each_link(&[], |a, b| {
        let receive = b.worker.start_receive(None, None, vec![0; 1 << 20]);
        let (watch, (done, callback)) = (receive.watch(), channel());
        receive.on_end(move |result, buffer| done.send((result, buffer)).unwrap());
        assert_eq!(watch.status(), Status::InProgress);
        beside(b, || {
            a.peer.send(3, &random_bytes(1 << 20)).unwrap();
            while watch.status() == Status::InProgress {
                std::thread::yield_now();
            }
        });
        let (result, buffer) = callback.recv().unwrap();
        assert_eq!(watch.status(), Status::Done(result.unwrap()));
        assert!(buffer == random_bytes(1 << 20));
    });
}

#[test]
fn a_dropped_or_leaked_request_keeps_its_buffer_until_the_operation_ends() {
    on_each_link(&[], |a, b| {
        let (data, count) = (random_bytes(1 << 20), Arc::new(()));
        drop(a.peer.start_send(0, Counted(data.clone(), count.clone())));
        std::mem::forget(a.peer.start_send(1, data.clone()));
        drop(
            b.worker
                .start_receive(None, Some(2), Counted(vec![0; 9], count.clone())),
        );
        assert_eq!(Arc::strong_count(&count), 3);
        for tag in [0, 1] {
            let receive = b.worker.start_receive(None, Some(tag), vec![0; data.len()]);
            drive(&[a, b], &receive);
            assert!(receive.wait().1 == data);
        }
        drop(a.peer.start_send(2, [1; 9]));
        drive_until(&[a, b], || Arc::strong_count(&count) == 1);
    });
}

#[test]
fn a_dropped_worker_ends_every_request_and_frees_its_buffer() {
    for link in [Link::Shm, Link::Tcp] {
        bounded(move || {
            let ([a, _b], count, (end, ends)) = (pair(link, &[]), Arc::new(()), channel());
            let buffer = |len| Counted(vec![0; len], count.clone());
            for request in [
                a.worker.start_receive(None, None, buffer(9)),
                a.peer.stream().start_receive(buffer(9), Fill::All),
                a.peer.start_send(0, buffer(1 << 20)),
                a.peer.stream().start_send(buffer(1 << 20)),
            ] {
                let end = end.clone();
                request.on_end(move |result, _| end.send(result.unwrap_err().kind()).unwrap());
            }
            drop((a, end));
            let [waiting, moving] = [ErrorKind::Cancelled, ErrorKind::Closed];
            assert_eq!(Vec::from_iter(ends), [waiting, waiting, moving, moving]);
            assert_eq!(Arc::strong_count(&count), 1);
        });
    }
}

#[test]
fn a_receiver_on_the_host_copies_a_long_message_without_its_sender() {
    bounded(|| {
        let ([a, b], data) = (pair(Link::Shm, &[]), random_bytes(4 << 20));
        let send = a.peer.start_send(0, data.clone());
        let receive = b.worker.start_receive(None, None, vec![0; data.len()]);
        drive(&[&b], &receive);
        assert!(receive.wait().1 == data);
        assert_eq!(send.wait().0.unwrap().len, data.len());
    });
}

#[test]
fn a_callback_that_starts_the_next_receive_does_not_recurse() {
    fn read_on(stream: rucx::Stream, count: usize, total: std::sync::mpsc::Sender<usize>) {
        let request = stream.start_receive([0], Fill::Any);
        request.on_end(move |result, _| match result.unwrap().len {
            0 => total.send(count).unwrap(),
            len => read_on(stream, count + len, total),
        });
    }
    bounded(|| {
        let ([a, _], (total, totals)) = (pair(Link::Loopback, &[]), channel());
        a.peer.stream().send(&[0; 100_000]).unwrap();
        a.peer.stream().finish().wait().0.unwrap();
        while a.worker.progress() {}
        read_on(a.peer.stream(), 0, total);
        assert_eq!(totals.try_recv(), Ok(100_000));
    });
}

#[test]
fn a_cancelled_receive_leaves_the_message_to_the_next() {
    on_each_link(&[], |a, b| {
        let [first, second] = [(); 2].map(|()| b.worker.start_receive(None, None, [0]));
        first.cancel();
        drop(a.peer.start_send(0, [5]));
        drive(&[a, b], &second);
        assert_eq!(first.status(), Status::Cancelled);
        assert_eq!(first.wait().0.unwrap_err().kind(), ErrorKind::Cancelled);
        second.cancel();
        assert_eq!(second.wait().1, [5]);
    });
}

#[test]
fn closing_cancels_receives_waits_for_sends_and_refuses_the_rest() {
    bounded(|| {
        let [a, b] = pair(Link::Shm, &[]);
        let receive = a.worker.start_receive(None, None, [0]);
        let send = a.peer.start_send(0, random_bytes(1 << 20));
        a.peer.on_error(|error| panic!("{error}"));
        let close = a.worker.close();
        drive(&[&a], &receive);
        assert_eq!(
            (receive.status(), close.status()),
            (Status::Cancelled, Status::InProgress)
        );
        assert_eq!(a.peer.send(0, b"").unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(
            a.worker.close().wait().0.unwrap_err().kind(),
            ErrorKind::Closed
        );
        beside(&a, || b.worker.receive(None, None, &mut vec![0; 1 << 20])).unwrap();
        drive(&[&a, &b], &close);
        assert!(send.wait().0.is_ok() && close.wait().0.is_ok());
    });
}
