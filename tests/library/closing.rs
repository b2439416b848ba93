//! Flushing and closing one endpoint, and what is left of a peer afterwards.

use std::sync::mpsc::channel;
use std::time::Duration;

use rucx::{Dial, ErrorKind, Fill, Link, Status};

use crate::{
    Side, beside, between_workers, bounded, drive_until, finish, pair, random_bytes, worker,
};

fn await_loss(sides: &[&Side]) -> rucx::Error {
    let (lost, losses) = channel();
    sides[0]
        .peer
        .on_error(move |error| lost.send(error).unwrap());
    let mut loss = None;
    drive_until(sides, || {
        loss = losses.try_recv().ok();
        loss.is_some()
    });
    loss.unwrap()
}

#[test]
fn a_close_delivers_all_earlier_operations_and_refuses_later_ones() {
    between_workers(|link| {
        let ([a, b], data) = (pair(link, &[]), random_bytes(3 << 20));
        let region = b.worker.register_buffer(vec![0; data.len()]).unwrap();
        let remote = a.peer.open(region.key()).unwrap();
        let waiting = a.worker.start_receive(Some(&a.peer), None, [0]);
        drop((
            a.peer.start_send(1, data.clone()),
            a.peer.start_send(2, [7]),
        ));
        drop((
            a.peer.stream().start_send(data.clone()),
            remote.start_put(0, data.clone()),
        ));
        let close = a.peer.close();
        assert_eq!(a.peer.send(3, b"").unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(waiting.wait().0.unwrap_err().kind(), ErrorKind::Cancelled);
        drive_until(&[&a, &b], || {
            b.worker.probe(None, Some(2)).unwrap().is_some()
        });
        assert_eq!(
            (close.status(), a.peer.link()),
            (Status::InProgress, Some(link))
        );

        let long = b.worker.start_receive(None, Some(1), vec![0; data.len()]);
        finish(&[&a, &b], close).0.unwrap();
        let loss = await_loss(&[&b]);
        assert!(
            loss.to_string().ends_with("it has closed the connection"),
            "{loss}"
        );
        assert!(long.wait().1 == data && region.into_inner() == data);
        let mut got = vec![0; data.len()];
        b.peer.stream().receive(&mut got, Fill::All).unwrap();
        assert!(got == data);
        assert_eq!(
            b.worker.receive(Some(&b.peer), None, &mut got).unwrap().tag,
            2
        );
        assert_eq!(b.peer.flush().wait().0, Err(loss));
        b.peer.close().wait().0.unwrap();
        assert_eq!(
            b.peer.close().wait().0.unwrap_err().kind(),
            ErrorKind::Closed
        );
    });
}

#[test]
fn on_one_host_a_close_needs_no_progress_of_the_peer() {
    bounded(|| {
        let (a, b) = (worker(Link::Shm, &[]), worker(Link::Shm, &[]));
        for number in 0..5 {
            let peer = a.connect(b.address()).unwrap();
            peer.send(number, b"").unwrap();
            peer.close().wait().0.unwrap();
        }
        (0..5).for_each(|number| _ = b.receive(None, Some(number), &mut []).unwrap());
    });
}

#[test]
fn two_sides_that_close_with_unreceived_sends_do_not_wait_for_each_other() {
    between_workers(|link| {
        let [a, b] = pair(link, &[]);
        let closes = [&a, &b].map(|side| {
            drop((
                side.peer.start_send(0, vec![0; 1 << 20]),
                side.peer.stream().start_send(vec![0; 9 << 20]),
            ));
            side.peer.close()
        });
        for close in closes {
            let kind = finish(&[&a, &b], close).0.unwrap_err().kind();
            assert!(
                matches!(kind, ErrorKind::Refused | ErrorKind::PeerLost),
                "{kind:?}"
            );
        }
    });
}

#[test]
fn an_abort_gives_buffers_back_for_good() {
    between_workers(|link| {
        let [a, b] = pair(link, &[("single_copy_thresh", "0")]);
        let send = a.peer.start_send(0, vec![1; 4 << 20]);
        drive_until(&[&a, &b], || b.worker.probe(None, None).unwrap().is_some());
        let close = a.peer.close();
        assert!(matches!(a.peer.abort().status(), Status::Done(_)));
        let (result, mut data) = send.wait();
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(close.wait().0.unwrap_err().kind(), ErrorKind::Closed);

        data.fill(2);
        let (result, got) = finish(
            &[&a, &b],
            b.worker.start_receive(None, None, vec![0; 4 << 20]),
        );
        assert_eq!(result.unwrap_err().kind(), ErrorKind::PeerLost);
        assert!(!got.contains(&data[0]));
    });
}

#[test]
fn a_closed_connection_can_be_made_again_and_mixes_with_no_other() {
    between_workers(|link| {
        let [mut a, mut b] = pair(link, &[]);
        for round in 0..6u8 {
            drop(a.peer.stream().start_send([round; 2]));
            let (result, got) = finish(&[&a, &b], b.peer.stream().start_receive([9], Fill::All));
            assert_eq!(
                (result.unwrap().len, got, a.peer.link()),
                (1, [round], Some(link))
            );
            let old = [a.peer.id(), b.peer.id()];
            let ends = [&a, &b].map(|side| {
                if round % 2 == 0 {
                    side.peer.close()
                } else {
                    side.peer.abort()
                }
            });
            ends.into_iter()
                .for_each(|end| _ = finish(&[&a, &b], end).0.unwrap());
            a.peer = a.worker.connect(b.worker.address()).unwrap();
            b.peer = b.worker.connect(a.worker.address()).unwrap();
            assert!(a.peer.id() != old[0] && b.peer.id() != old[1]);
        }
        drive_until(&[&a, &b], || {
            a.worker.connection_count() + b.worker.connection_count() == 2
        });
    });
}

#[test]
fn a_worker_closes_and_remakes_its_connection_to_itself() {
    bounded(|| {
        let [mut a, _] = pair(Link::Loopback, &[]);
        for _ in 0..3 {
            a.peer.send(0, b"").unwrap();
            a.worker.receive(Some(&a.peer), None, &mut []).unwrap();
            assert_eq!(a.peer.link(), Some(Link::Loopback));
            a.peer.close().wait().0.unwrap();
            a.peer = a.worker.connect(a.worker.address()).unwrap();
        }
    });
}

#[test]
fn a_peer_that_has_gone_is_kept_until_its_messages_are_read_and_its_id_names_no_other() {
    between_workers(|link| {
        let [a, Side { worker, peer }] = pair(link, &[]);
        let (id, b) = (
            peer.id(),
            Side {
                worker: worker.clone(),
                peer,
            },
        );
        beside(&b, || a.peer.send(0, b"last words").map(|()| drop(a))).unwrap();
        await_loss(&[&b]);
        drop(b);
        while worker.wait(Duration::from_millis(10)) {}
        assert_eq!(worker.connection_count(), 1);
        assert_eq!(
            worker.receive(None, None, &mut [0; 10]).unwrap().from,
            Some(id)
        );
        while worker.connection_count() > 0 {
            worker.progress();
        }
        assert_ne!(worker.connect(worker.address()).unwrap().id(), id);
        assert_eq!(
            worker.endpoint(id).send(0, b"").unwrap_err().kind(),
            ErrorKind::PeerLost
        );
        worker.endpoint(id).close().wait().0.unwrap();
    });
}

/// Each side ends its connections in every way, and leaves messages and bytes unread.
#[test]
fn clients_that_come_and_go_leave_nothing() {
    between_workers(|link| {
        let (server, client) = (worker(link, &[]), worker(link, &[]));
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        for number in 0..60u8 {
            let a = Side {
                peer: client
                    .start_dial(listener.local_addr(), &Dial::default())
                    .unwrap(),
                worker: client.clone(),
            };
            let b = Side {
                peer: listener.accept().unwrap(),
                worker: server.clone(),
            };
            for [from, to] in [[&a, &b], [&b, &a]].into_iter().take(random.usize(..3)) {
                drop((
                    from.peer.start_send(0, [number]),
                    from.peer.start_send(1, [0]),
                ));
                drop((
                    from.peer.start_send(2, vec![0; 200_000]),
                    from.peer.stream().start_send([0]),
                ));
                assert_eq!(
                    finish(
                        &[&a, &b],
                        to.worker.start_receive(Some(&to.peer), Some(0), [0])
                    )
                    .1,
                    [number]
                );
            }
            let ends = [&a, &b].map(|side| {
                if random.bool() {
                    side.peer.close()
                } else {
                    side.peer.abort()
                }
            });
            ends.into_iter()
                .for_each(|end| drop(finish(&[&a, &b], end)));
        }
        while server.connection_count() + client.connection_count() > 0 {
            let _ = (server.progress(), client.progress());
        }
        assert_eq!(server.probe(None, None), Ok(None));
    });
}

#[test]
fn a_late_cancel_leaves_the_next_connection_nothing() {
    bounded(|| {
        let [
            a,
            Side {
                worker: server,
                peer,
            },
        ] = pair(Link::Shm, &[]);
        let receive = peer.stream().start_receive([0], Fill::Any);
        drop((peer, a.peer.close().wait()));
        while server.connection_count() > 0 {
            server.progress();
        }
        receive.cancel();
        let client = worker(Link::Shm, &[]);
        let [a, b] = [(&client, &server), (&server, &client)].map(|(worker, other)| Side {
            worker: worker.clone(),
            peer: worker.connect(other.address()).unwrap(),
        });
        finish(&[&a, &b], a.peer.stream().start_send(vec![0; 1 << 20]))
            .0
            .unwrap();
    });
}

#[test]
fn a_clean_end_of_a_stream_keeps_its_peer_until_it_is_met() {
    bounded(|| {
        let [a, Side { worker, peer }] = pair(Link::Shm, &[]);
        let id = peer.id();
        drop((peer, a.peer.stream().finish(), a.peer.close().wait()));
        while worker.wait(Duration::from_millis(20)) {}
        assert_eq!(
            worker.endpoint(id).stream().receive(&mut [0], Fill::Any),
            Ok(0)
        );
    });
}

/// Each fills its credit at another point, so that some die between data on demand and its header.
#[test]
fn a_client_that_is_cut_off_between_data_and_header_leaves_nothing() {
    bounded(|| {
        let server = worker(Link::Shm, &[("unexpected_budget", "0")]);
        server.set_handler(0, drop);
        for len in (0..800).step_by(100) {
            let peer = worker(Link::Shm, &[]).connect(server.address()).unwrap();
            (0..300).for_each(|_| {
                drop(peer.start_send_active(0, &[0; 2000], vec![0; len], rucx::Delivery::OnDemand))
            });
            drop(peer.abort());
        }
        while server.wait(Duration::from_millis(20)) || server.connection_count() > 0 {}
    });
}
