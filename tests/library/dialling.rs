//! Dials that do not wait, and callers that the program answers.

use std::os::fd::AsFd;
use std::sync::mpsc::channel;
use std::time::Duration;

use rucx::{Dial, ErrorKind, Fill, Link, SharedKey, Status};
use rustix::event::{PollFd, PollFlags, poll};

use crate::{Side, between_workers, bounded, drive_until, finish, worker};

#[test]
fn each_dial_has_its_own_stream_and_end_even_to_its_own_worker() {
    between_workers(|link| {
        let server = worker(link, &[]);
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        for client in [worker(link, &[]), server.clone()] {
            let pairs = [1, 2].map(|id| {
                let peer = client
                    .start_dial(listener.local_addr(), &Dial::default().client_id(id))
                    .unwrap();
                let (early, flush) = (peer.stream().start_send([id as u8]), peer.flush());
                let caller = listener
                    .next_caller_timeout(Duration::MAX)
                    .unwrap()
                    .unwrap();
                assert_eq!(
                    (caller.client_id(), Some(caller.peer_addr())),
                    (id, peer.local_addr())
                );
                assert_eq!(
                    (early.status(), flush.status()),
                    (Status::InProgress, Status::InProgress)
                );
                let b = Side {
                    peer: caller.accept().unwrap(),
                    worker: server.clone(),
                };
                let a = Side {
                    peer,
                    worker: client.clone(),
                };
                finish(&[&a, &b], flush).0.unwrap();
                assert_eq!(
                    (a.peer.link(), a.peer.peer_addr()),
                    (Some(link), b.peer.local_addr())
                );
                [a, b]
            });
            for ([a, b], id) in pairs.iter().zip([1, 2]).rev() {
                assert_eq!(
                    finish(&[a, b], b.peer.stream().start_receive([0; 2], Fill::Any)).1,
                    [id, 0]
                );
                finish(&[a, b], a.peer.close()).0.unwrap();
            }
        }
    });
}

#[test]
fn a_rejection_fails_the_operations_and_calls_the_callback() {
    bounded(|| {
        let (server, client) = (worker(Link::Shm, &[]), worker(Link::Shm, &[]));
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let (peer, (lost, losses)) = (
            client
                .start_dial(listener.local_addr(), &Dial::default())
                .unwrap(),
            channel(),
        );
        peer.on_error(move |error| lost.send(error).unwrap());
        let send = peer.start_send(0, [0]);
        listener
            .next_caller_timeout(Duration::MAX)
            .unwrap()
            .unwrap()
            .reject();
        let error = send.wait().0.unwrap_err();
        client.progress();
        assert_eq!(
            (error.kind(), losses.try_recv()),
            (ErrorKind::Rejected, Ok(error.clone()))
        );
        assert!(
            error
                .to_string()
                .contains(&listener.local_addr().to_string()),
            "{error}"
        );
        assert_eq!(server.connection_count(), 0);
    });
}

#[test]
fn a_caller_that_has_aborted_is_lost_to_the_listener() {
    between_workers(|link| {
        let (server, client) = (worker(link, &[]), worker(link, &[]));
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let peer = client
            .start_dial(listener.local_addr(), &Dial::default())
            .unwrap();
        let caller = listener
            .next_caller_timeout(Duration::MAX)
            .unwrap()
            .unwrap();
        peer.abort().wait().0.unwrap();
        let a = Side {
            peer,
            worker: client,
        };
        let loss = caller.accept().and_then(|peer| {
            let b = Side {
                peer,
                worker: server,
            };
            drop(b.peer.start_send(0, [0]));
            finish(&[&a, &b], b.worker.start_receive(Some(&b.peer), None, [0])).0
        });
        assert_eq!(loss.unwrap_err().kind(), ErrorKind::PeerLost);
        assert_eq!(a.worker.probe(None, None), Ok(None));
    });
}

#[test]
fn a_blocking_dial_joins_the_connection_that_the_workers_share() {
    bounded(|| {
        let (server, client) = (worker(Link::Shm, &[]), worker(Link::Shm, &[]));
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let port = listener.local_addr();
        for _ in 0..3 {
            let [dialled, accepted] = std::thread::scope(|scope| {
                let (dial, accepted) = (scope.spawn(|| client.dial(port)), listener.accept());
                [dial.join().unwrap().unwrap(), accepted.unwrap()]
            });
            assert_eq!(client.connect(server.address()).unwrap().id(), dialled.id());
            dialled.send(0, b"").unwrap();
            server.receive(Some(&accepted), None, &mut []).unwrap();
            // The server has yet to notice when the next call comes.
            drop(dialled.abort());
        }
    });
}

#[test]
fn a_pools_workers_take_callers_and_serve_one_key() {
    between_workers(|link| {
        let (front, client, key) = (
            worker(link, &[]),
            worker(link, &[]),
            SharedKey::new(4).unwrap(),
        );
        let mut listener = front.listen("127.0.0.1:0").unwrap();
        for number in 1..3 {
            let pooled = worker(link, &[]);
            let _region = pooled.register_under(&key, [number; 4]).unwrap();
            for refused in [
                pooled.register_under(&key, vec![0; 4]),
                client.register_under(&key, vec![0; 5]),
            ] {
                assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidInput);
            }
            let peer = client
                .start_dial(listener.local_addr(), &Dial::default())
                .unwrap();
            let get = peer.open(key.as_bytes()).unwrap().start_get(2, [0; 2]);
            let caller = listener
                .next_caller_timeout(Duration::MAX)
                .unwrap()
                .unwrap();
            let b = Side {
                peer: caller.accept_on(&pooled).unwrap(),
                worker: pooled,
            };
            let a = Side {
                peer,
                worker: client.clone(),
            };
            drive_until(&[&a, &b], || get.status() != Status::InProgress);
            assert_eq!(get.wait().1, [number; 2]);
        }
        assert_eq!(front.connection_count(), 0);
    });
}

#[test]
fn the_workers_wait_and_both_descriptors_tell_of_a_caller() {
    bounded(|| {
        let (server, client) = (worker(Link::Shm, &[]), worker(Link::Shm, &[]));
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let sleep =
            |on: &dyn AsFd| poll(&mut [PollFd::new(&on.as_fd(), PollFlags::IN)], None).unwrap();
        assert!(
            listener
                .accept_timeout(Duration::from_millis(3))
                .unwrap()
                .is_none()
        );
        for is_event_loop in [false, true] {
            let _peer = client
                .start_dial(listener.local_addr(), &Dial::default())
                .unwrap();
            while !listener.has_caller() {
                if is_event_loop {
                    server.arm().then(|| sleep(&server));
                    server.progress();
                } else {
                    server.wait(Duration::MAX);
                }
            }
            sleep(&listener);
            listener.try_next_caller().unwrap().unwrap().reject();
            assert!(!listener.has_caller());
        }
    });
}
