//! Meeting at a port.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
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
