//! Peers that go away.

use std::io::{self, Read};
use std::sync::mpsc::channel;

use rucx::{ErrorKind, Link};

use crate::{beside, bounded, drive, drive_until, pair, random_bytes};

fn a_writer_leaves(link: Link) {
    let ([a, b], data) = (pair(link, &[]), random_bytes(200_000));
    let (lost, losses) = channel();
    let (early, late) = (lost.clone(), lost);
    b.peer.on_error(move |error| early.send(error).unwrap());
    let receive = b.worker.start_receive(Some(&b.peer), None, [0]);
    beside(&b, || {
        a.peer.stream().send(&data).unwrap();
        drop(a);
    });
    drive(&[&b], &receive);
    let error = receive.wait().0.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PeerLost);
    assert!(
        error.to_string().contains(&format!(") on link {link}: ")),
        "{error}"
    );
    b.worker.progress();
    b.peer.on_error(move |error| late.send(error).unwrap());
    assert_eq!(Vec::from_iter(losses), [error.clone(), error.clone()]);

    let mut got = Vec::new();
    let end = b.peer.stream().read_to_end(&mut got).unwrap_err();
    assert!(got == data);
    assert_eq!(end.kind(), io::ErrorKind::ConnectionAborted);
    assert_eq!(b.peer.send(0, b""), Err(error));
}

#[test]
fn an_unfinished_stream_gives_its_bytes_and_then_the_loss_on_shm() {
    bounded(|| a_writer_leaves(Link::Shm));
}

#[test]
fn an_unfinished_stream_gives_its_bytes_and_then_the_loss_on_tcp() {
    bounded(|| a_writer_leaves(Link::Tcp));
}

#[test]
fn the_callback_fires_for_a_peer_that_was_never_spoken_to() {
    bounded(|| {
        let ([a, b], (lost, losses)) = (pair(Link::Tcp, &[]), channel());
        a.peer
            .on_error(move |error| lost.send(error.kind()).unwrap());
        drop(b);
        drive_until(&[&a], || losses.try_recv() == Ok(ErrorKind::PeerLost));
        assert_eq!(a.peer.link(), None);
        drive_until(&[&a], || a.worker.readable().len() == 1);
    });
}
