//! Meeting at a port.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::OpenOptionsExt;
use std::thread;

use rucx::{ErrorKind, Link};

use crate::{bounded, worker};

#[test]
fn a_caller_gets_past_mute_and_garbled_ones() {
    bounded(|| {
        let server = worker(Link::Shm, &[]);
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let port = listener.local_addr();
        assert!(listener.try_accept().unwrap().is_none());
        let client = thread::spawn(move || {
            let mute: Vec<_> = (0..100)
                .map(|_| TcpStream::connect(port).unwrap())
                .collect();
            for garbage in [&b""[..], b"GET / HTTP/1.0\r\n\r\n", &[b'r'; 5000]] {
                let (mut stranger, mut answer) = (TcpStream::connect(port).unwrap(), Vec::new());
                stranger.write_all(garbage).unwrap();
                // The listener may have reset the connection already.
                let _ = stranger.shutdown(Shutdown::Write);
                let _ = stranger.read_to_end(&mut answer);
                assert!(answer.is_empty());
            }
            assert_eq!((&mute[0]).read(&mut [0]).unwrap(), 0, "the oldest made way");
            let server = worker(Link::Shm, &[]).dial(port).unwrap();
            server.send(0, b"hi").unwrap();
            assert_eq!(server.link(), Some(Link::Shm));
        });
        let (caller, mut text) = (listener.accept().unwrap(), [0; 2]);
        server.receive(Some(&caller), None, &mut text).unwrap();
        assert_eq!(&text, b"hi");
        client.join().unwrap();
    });
}

#[test]
fn a_caller_of_another_version_is_told_only_the_version() {
    bounded(|| {
        let server = worker(Link::Shm, &[]);
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let mut caller = TcpStream::connect(listener.local_addr()).unwrap();
        caller.write_all(b"rucx\xff\x7f").unwrap();
        caller.shutdown(Shutdown::Write).unwrap();
        let reader = thread::spawn(move || {
            Vec::from_iter(std::io::BufReader::new(caller).bytes().flatten())
        });
        while !reader.is_finished() {
            assert!(listener.try_accept().unwrap().is_none());
        }
        assert_eq!(reader.join().unwrap(), server.address()[..6]);
        assert_eq!(
            server.connect(b"rucx\xff\x7f").unwrap_err().kind(),
            ErrorKind::Version
        );
    });
}

#[test]
fn a_listener_of_another_version_that_answers_only_at_the_end_is_recognised() {
    bounded(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap();
        thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                thread::spawn(move || {
                    let _ = caller.read_to_end(&mut Vec::new());
                    let _ = caller.write_all(b"rucx\x01\x00");
                });
            }
        });
        let refusal = worker(Link::Shm, &[]).dial(port).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Version, "{refusal}");
    });
}

#[test]
fn a_caller_without_a_timeout_waits_for_a_late_listener() {
    bounded(|| {
        let server = worker(Link::Shm, &[]);
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let port = listener.local_addr();
        let client = thread::spawn(move || {
            let client = worker(Link::Shm, &[("peer_timeout", "0")]);
            client.dial(port).map(drop)
        });
        thread::sleep(std::time::Duration::from_millis(300));
        while !client.is_finished() {
            listener.try_accept().unwrap();
        }
        client.join().unwrap().unwrap();
    });
}

#[test]
fn ports_that_do_not_serve_are_named() {
    bounded(|| {
        let client = worker(Link::Shm, &[("peer_timeout", "1s")]);
        let other = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = other.local_addr().unwrap();
        let busy = client.listen(port).unwrap_err().to_string();
        assert!(
            busy.starts_with(&format!("cannot listen at {port}: Address already")),
            "{busy}"
        );
        let mute = client.dial(port).unwrap_err().to_string();
        assert_eq!(
            mute,
            format!("cannot dial {port}: nobody accepted within peer_timeout")
        );
        assert_eq!(
            client.dial("no port").unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    });
}

const SECRET: &[u8] = b"no guess finds this one";

#[test]
fn beyond_loopback_neither_side_starts_without_a_secret() {
    let worker = worker(Link::Shm, &[]);
    // Both are refused before any socket is made.
    let refusals = [
        worker.listen("0.0.0.0:0").unwrap_err(),
        worker.dial("0.0.0.0:0").unwrap_err(),
    ];
    for refusal in refusals {
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
        assert!(
            refusal.to_string().contains("RUCX_SECRET_FILE"),
            "{refusal}"
        );
    }
    let short = worker.listen_with_secret("127.0.0.1:0", b"password");
    assert!(short.unwrap_err().to_string().contains("from 16 to"));
}

#[test]
fn only_a_caller_with_the_secret_becomes_a_peer() {
    bounded(|| {
        let server = worker(Link::Shm, &[]);
        let mut listener = server.listen_with_secret("127.0.0.1:0", SECRET).unwrap();
        let port = listener.local_addr();
        let file = format!("{}/secret-{}", env!("CARGO_TARGET_TMPDIR"), port.port());
        let mut options = std::fs::File::options();
        let opened = options.write(true).create(true).mode(0o600).open(&file);
        // As an editor on Windows saves it.
        let text = [b"\xef\xbb\xbf", SECRET, b" \r\n"].concat();
        opened.unwrap().write_all(&text).unwrap();
        let client = thread::spawn(move || {
            let stranger = worker(Link::Shm, &[]);
            for guess in [
                stranger.dial(port),
                stranger.dial_with_secret(port, &SECRET[1..]),
            ] {
                assert_eq!(guess.unwrap_err().kind(), ErrorKind::Refused);
            }
            let (mut bare, mut answer) = (TcpStream::connect(port).unwrap(), Vec::new());
            bare.write_all(stranger.address()).unwrap();
            let _ = bare.shutdown(Shutdown::Write);
            let _ = bare.read_to_end(&mut answer);
            let past_hello = answer.iter().skip(6 + 16 + 8);
            assert!(past_hello.copied().all(|byte| byte == 0));

            let server = worker(Link::Shm, &[("secret_file", &file)]).dial(port);
            std::fs::remove_file(file).unwrap();
            server.unwrap().send(0, b"hi").unwrap();
        });
        let (caller, mut text) = (listener.accept().unwrap(), [0; 2]);
        server.receive(Some(&caller), None, &mut text).unwrap();
        assert_eq!(&text, b"hi");
        client.join().unwrap();
    });
}

/// Carries one call's bytes both ways.
fn relay(caller: TcpStream, listener: TcpStream) {
    let pair = [caller, listener];
    for from in 0..2 {
        let [mut from, mut to] = [from, 1 - from].map(|at| pair[at].try_clone().unwrap());
        thread::spawn(move || {
            let _ = std::io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}

/// The network holds back the first bytes of all until each has been accepted, and then loses one call.
#[test]
fn many_slow_callers_all_get_through() {
    const CALLERS: usize = 100;
    bounded(|| {
        let (server, client) = (worker(Link::Shm, &[]), worker(Link::Shm, &[]));
        let mut listener = server.listen("127.0.0.1:0").unwrap();
        let network = TcpListener::bind("127.0.0.1:0").unwrap();
        let (near, far) = (network.local_addr().unwrap(), listener.local_addr());
        let callers = Vec::from_iter((0..CALLERS).map(|_| {
            let client = client.clone();
            thread::spawn(move || client.dial(near).map(drop))
        }));
        let mut held = Vec::new();
        for _ in 0..CALLERS {
            held.push((
                network.accept().unwrap().0,
                TcpStream::connect(far).unwrap(),
            ));
            assert!(listener.try_accept().unwrap().is_none());
        }
        held.into_iter()
            .skip(1)
            .for_each(|(near, far)| relay(near, far));
        thread::spawn(move || {
            for near in network.incoming() {
                relay(near.unwrap(), TcpStream::connect(far).unwrap());
            }
        });
        for _ in 0..CALLERS {
            listener.accept().unwrap();
        }
        for caller in callers {
            caller.join().unwrap().unwrap();
        }
    });
}
