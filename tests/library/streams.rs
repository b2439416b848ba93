//! Streams on real links. The simulation has their rules under arbitrary splits.

use std::io::{self, Read, Write};
use std::thread;

use rucx::{Datatype, ErrorKind, Fill, Status, Typed};

use crate::{beside, drive, drive_until, on_each_link, random_bytes};

#[test]
fn random_writes_and_reads_echo_every_byte_and_end_cleanly() {
    on_each_link(&[("stream_buffer", "128k")], |a, b| {
        let (data, stream, echo) = (random_bytes(2 << 20), a.peer.stream(), b.peer.stream());
        let mut back = Vec::new();
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut random, mut rest) = (fastrand::Rng::with_seed(1), &data[..]);
                while !rest.is_empty() {
                    let longest = rest.len().min(1 << random.u32(..19));
                    (&stream)
                        .write_all(rest.split_off(..random.usize(..=longest)).unwrap())
                        .unwrap();
                }
                stream.finish().wait().0.unwrap();
            });
            // A worker's stream to itself is its own echo.
            if a.worker.address() != b.worker.address() {
                scope.spawn(|| {
                    io::copy(&mut &echo, &mut &echo).unwrap();
                    echo.finish().wait().0.unwrap();
                });
            }
            (&stream).read_to_end(&mut back).unwrap();
        });
        assert!(back == data);
        assert_eq!(stream.receive(&mut [0], Fill::All), Ok(0));
        assert_eq!(stream.send(b"late").unwrap_err().kind(), ErrorKind::Closed);
    });
}

#[test]
fn queued_receives_each_fill_from_their_own_start() {
    on_each_link(&[], |a, b| {
        let (data, stream) = (random_bytes(200_003), b.peer.stream());
        let spaced = Typed(vec![0; 4 * 50_000], Datatype::new(4, Some(1..4)).unwrap());
        let first = stream.start_receive(spaced, Fill::All);
        let doubles = || Typed(vec![0; 80_000], Datatype::contiguous(8).unwrap());
        let second = stream.start_receive(doubles(), Fill::All);
        beside(b, || {
            data.chunks(7001)
                .for_each(|chunk| a.peer.stream().send(chunk).unwrap());
            a.peer.stream().finish().wait().0.unwrap();
        });
        drive(&[a, b], &second);
        let gathered: Vec<_> = first
            .wait()
            .1
            .0
            .chunks(4)
            .flat_map(|e| e[1..].to_vec())
            .collect();
        assert!(gathered == data[..150_000]);
        let (outcome, Typed(rest, _)) = second.wait();
        assert!(rest[..outcome.unwrap().len] == data[150_000..200_000]);

        let error = stream.receive(&mut doubles(), Fill::Any).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the stream ends with 3 bytes of an element of 8"
        );
        assert_eq!(*stream.next_fragment().unwrap().unwrap(), data[200_000..]);
    });
}

#[test]
fn an_endpoint_is_listed_until_its_fragments_and_its_end_are_taken() {
    on_each_link(&[], |a, b| {
        let (data, stream) = (random_bytes(300_000), b.peer.stream());
        assert!(b.worker.readable().is_empty() && stream.next_fragment().unwrap().is_none());
        let requests = (
            a.peer.stream().start_send(data.clone()),
            a.peer.stream().finish(),
        );
        let mut got = Vec::new();
        loop {
            drive_until(&[a, b], || !b.worker.readable().is_empty());
            assert_eq!(b.worker.readable()[0].id(), b.peer.id());
            match &*stream.next_fragment().unwrap().unwrap() {
                [] => break,
                bytes => got.extend_from_slice(bytes),
            }
        }
        assert!(got == data && b.worker.readable().is_empty());
        drive(&[a, b], &requests.1);
    });
}

#[test]
fn cancelling_a_receive_loses_no_byte() {
    on_each_link(&[], |a, b| {
        let stream = b.peer.stream();
        let [partly, empty] = [(); 2].map(|()| stream.start_receive([0; 8], Fill::All));
        let witness = b.worker.start_receive(None, None, []);
        beside(b, || {
            a.peer
                .stream()
                .send(b"abc")
                .and_then(|()| a.peer.send(0, b""))
        })
        .unwrap();
        drive(&[a, b], &witness);
        empty.cancel();
        partly.cancel();
        drive(&[a, b], &empty);
        assert_eq!(empty.status(), Status::Cancelled);
        let (outcome, bytes) = partly.wait();
        assert_eq!(&bytes[..outcome.unwrap().len], b"abc");
    });
}

/// Receives of all lengths meet runs of short frames, and long ones that are still being written.
#[test]
fn receives_that_are_cancelled_at_any_moment_lose_no_byte() {
    crate::between_workers(|link| {
        let ([a, b], data) = (crate::pair(link, &[]), random_bytes(40 << 20));
        let any_len = |random: &mut fastrand::Rng| {
            let most = [16, 300, 5000, 100_000, 3 << 20][random.usize(..5)];
            random.usize(1..most)
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut random, mut rest) = (fastrand::Rng::with_seed(1), &data[..]);
                while !rest.is_empty() {
                    let len = any_len(&mut random);
                    for _ in 0..(2000 / len).max(1) {
                        a.peer
                            .stream()
                            .send(rest.split_off(..len.min(rest.len())).unwrap())
                            .unwrap();
                    }
                }
                a.peer.stream().finish().wait().0.unwrap();
            });
            let (mut random, mut rest) = (fastrand::Rng::with_seed(2), &data[..]);
            while !rest.is_empty() {
                let fill = [Fill::Any, Fill::All][random.usize(..2)];
                let receive = b
                    .peer
                    .stream()
                    .start_receive(vec![0; any_len(&mut random)], fill);
                if random.bool() {
                    (0..random.usize(..4)).for_each(|_| _ = b.worker.progress());
                    receive.cancel();
                }
                match receive.wait() {
                    (Ok(read), got) => {
                        assert!(got[..read.len] == *rest.split_off(..read.len).unwrap())
                    }
                    (Err(error), _) => assert_eq!(error.kind(), ErrorKind::Cancelled),
                }
            }
            assert_eq!(b.peer.stream().receive(&mut [0], Fill::Any), Ok(0));
        });
        assert_eq!(a.peer.link(), Some(link));
    });
}
