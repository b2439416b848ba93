//! A real link on loopback, facing callers and callees that the tests play by hand.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rucx_params::LinkKind;
use rustix::event::epoll;
use rustix::io::Errno;

use super::Tcp;
use super::handshake::{CallId, Challenge, Reader, Reply, Request, Seal};
use crate::link::{Buffered, Flow, Inbox, Lane, LaneState, Link};
use crate::sys::random;
use crate::types::address::{Address, MAX_INTERFACES};
use crate::types::endpoint::Endpoint;

const PEER: Endpoint = Endpoint(0);
const NONCE: [u8; 16] = [9; 16];

#[derive(Default)]
struct Introductions(Vec<Address>);

impl Inbox for Introductions {
    fn introduce(&mut self, address: Address) -> Endpoint {
        self.0.push(address);
        PEER
    }

    fn frame(&mut self, _: Endpoint, _: Lane, _: &[u8]) -> Flow {
        panic!("nobody sends frames")
    }

    fn lost(&mut self, _: Endpoint, _: LinkKind, _: String) {}
}

struct End {
    link: Tcp,
    address: Address,
    inbox: Introductions,
    now: Instant,
    _poller: OwnedFd,
}

impl End {
    fn new(name: usize) -> Self {
        let settings = [("TLS", "tcp"), ("DEVICES", "lo"), ("PEER_TIMEOUT", "3")];
        let environment = settings.map(|(name, value)| (format!("RUCX_{name}"), value.to_owned()));
        let config = rucx_params::resolve(&|_| None, &environment).unwrap();
        let mut address = Address::of_rank(name);
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC).unwrap();
        address.key = random().unwrap();
        let mut link = Tcp::listen(&config.config, &mut address, &poller, None).unwrap();
        link.publish(&address);
        Self {
            link,
            address,
            inbox: Introductions::default(),
            now: Instant::now(),
            _poller: poller,
        }
    }

    fn listener(&self) -> SocketAddr {
        self.address.tcp.as_ref().unwrap().interfaces[0].socket_address()
    }

    fn seal(&self) -> Seal {
        Seal::new(&self.address.key, self.listener())
    }

    /// Its clock moves on by `step` in each turn.
    fn run_timers(&mut self, turns: usize, step: Duration) {
        for _ in 0..turns {
            self.now += step;
            self.link.run_timers(self.now, &mut self.inbox).unwrap();
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn state(&self) -> Option<LaneState> {
        Some(self.link.lanes(PEER).first()?.state.clone())
    }

    fn is_up(&self) -> bool {
        matches!(self.state(), Some(LaneState::Up(_)))
    }

    /// Runs its timers until `poll` has an outcome.
    fn until<T>(&mut self, mut poll: impl FnMut(&Self) -> Option<T>) -> T {
        let outcome = (0..20_000).find_map(|_| {
            self.run_timers(1, Duration::ZERO);
            poll(self)
        });
        outcome.expect("nothing happens")
    }

    fn is_told(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(self.listener()).unwrap();
        stream.write_all(bytes).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream
    }

    /// An error if it closes the connection instead.
    fn reply_on(&mut self, stream: &TcpStream) -> Result<Reply, Errno> {
        let (seal, mut reader) = (self.seal(), Reader::default());
        self.until(|_| reader.reply(&seal, &NONCE, from(stream)).transpose())
    }

    fn challenge_on(&mut self, stream: &TcpStream) -> Challenge {
        match self.reply_on(stream) {
            Ok(Reply::Challenge(challenge)) => challenge,
            other => panic!("{other:?}"),
        }
    }
}

fn from(mut stream: &TcpStream) -> impl FnMut(&mut [u8]) -> Result<usize, Errno> {
    move |room| (stream.read(room)).map_err(|cause| Errno::from_io_error(&cause).unwrap())
}

/// A caller that looks for its callee at an impostor's port, the callee, and the impostor.
fn misled_call() -> (End, End, TcpListener) {
    let (mut caller, callee) = (End::new(0), End::new(1));
    let impostor = TcpListener::bind("127.0.0.1:0").unwrap();
    impostor.set_nonblocking(true).unwrap();
    let mut wrong = callee.address.clone();
    let tcp = wrong.tcp.as_mut().unwrap();
    let mut interface = tcp.interfaces[0];
    interface.port = impostor.local_addr().unwrap().port();
    tcp.interfaces = [interface].into();
    caller.link.connect(PEER, &wrong).unwrap();
    (caller, callee, impostor)
}

/// The next call that `caller` makes to `impostor`, and its hello.
fn intercept(caller: &mut End, impostor: &TcpListener) -> (TcpStream, Vec<u8>) {
    let (mut stream, _) = caller.until(|_| impostor.accept().ok());
    stream.set_nonblocking(true).unwrap();
    let mut hello = vec![0; 4096];
    let len = caller.until(|_| stream.read(&mut hello).ok());
    hello.truncate(len);
    (stream, hello)
}

fn call(number: u64) -> CallId {
    CallId {
        number,
        ..CallId::default()
    }
}

fn open(ends: [&mut End; 2]) {
    let [first, second] = ends;
    first.until(|first| {
        second.run_timers(1, Duration::ZERO);
        (first.is_up() && second.is_up()).then_some(())
    });
}

#[test]
fn whoever_answers_at_a_wrong_address_learns_no_key_and_cannot_pass_the_call_on() {
    let (mut caller, mut callee, impostor) = misled_call();
    let (mut stream, hello) = intercept(&mut caller, &impostor);
    for key in [caller.address.key, callee.address.key] {
        assert!(!hello.windows(8).any(|piece| piece == &key[..8]));
    }

    let relayed = callee.is_told(&hello);
    assert_eq!(callee.reply_on(&relayed), Err(Errno::CONNRESET));
    assert_eq!(callee.inbox.0, []);

    stream.write_all(&hello).unwrap();
    caller.until(|_| (from(&stream)(&mut [0]) == Err(Errno::CONNRESET)).then_some(()));
    assert!(
        impostor.accept().is_err(),
        "its own hello passed for a reply"
    );
}

#[test]
fn a_recorded_call_opens_nothing() {
    for (caller, callee) in [(0, 1), (1, 0)] {
        let (caller, mut callee) = (End::new(caller), End::new(callee));
        let seal = callee.seal();
        let hello = |number| seal.hello(call(number), NONCE, caller.address.encode());
        let first = callee.is_told(&hello(1));
        let old = callee.challenge_on(&first);
        assert_eq!(callee.inbox.0, std::slice::from_ref(&caller.address));
        drop(first);

        let replayed = callee.is_told(&hello(1));
        assert!(callee.reply_on(&replayed).is_err());

        let second = callee.is_told(&hello(2));
        let fresh = callee.challenge_on(&second);
        for number in [1, 2] {
            let replayed = callee.is_told(&seal.response(call(number), old));
            assert!(callee.reply_on(&replayed).is_err());
        }
        assert!(!callee.is_up());

        let _watch = callee.is_told(&seal.response(call(2), fresh));
        assert_eq!(callee.reply_on(&second), Ok(Reply::Open { generation: 1 }));
        assert!(callee.is_up());
    }
}

#[test]
fn a_recorded_challenge_gets_no_response() {
    let (mut caller, callee, impostor) = misled_call();
    let seal = Seal::new(&callee.address.key, impostor.local_addr().unwrap());
    let (mut stream, _) = intercept(&mut caller, &impostor);
    let challenge = Reply::Challenge(Challenge {
        caller: PEER,
        nonce: NONCE,
    });
    stream.write_all(&seal.reply(challenge, &NONCE)).unwrap();
    caller.until(|_| (from(&stream)(&mut [0]) == Err(Errno::CONNRESET)).then_some(()));
    assert!(impostor.accept().is_err());
}

#[test]
fn strangers_make_way_before_a_peer_and_are_told_so() {
    let (caller, mut callee) = (End::new(0), End::new(1));
    let hello = (callee.seal()).hello(call(1), NONCE, caller.address.encode());
    let (start, end) = hello.split_at(hello.len() - 1);
    let (mut slow, slower) = (callee.is_told(start), callee.is_told(&start[..1]));
    let crowd = Vec::from_iter((0..100).map(|_| {
        callee.run_timers(1, Duration::ZERO);
        callee.is_told(&[0])
    }));
    assert_eq!(callee.reply_on(&slower), Ok(Reply::Busy));
    assert!(callee.link.peers.unauthenticated.count() < 64);
    slow.write_all(end).unwrap();
    callee.challenge_on(&slow);

    callee.run_timers(25, Duration::from_millis(500));
    assert_eq!(callee.reply_on(&crowd[99]), Ok(Reply::Busy));
    assert_eq!(callee.link.peers.unauthenticated.count(), 0);
}

#[test]
fn a_caller_that_is_turned_away_goes_on_calling() {
    let (mut caller, callee, impostor) = misled_call();
    let seal = Seal::new(&callee.address.key, impostor.local_addr().unwrap());
    for _ in 0..20 {
        let (mut stream, hello) = intercept(&mut caller, &impostor);
        let mut rest = &hello[..];
        let request =
            Reader::default().request(&seal, |room: &mut [u8]| Ok(rest.read(room).unwrap()));
        assert!(matches!(request, Ok(Some(Request::Hello { .. }))));
        stream.write_all(&seal.reply(Reply::Busy, &[])).unwrap();
        drop(stream);
        caller.run_timers(2, Duration::from_millis(400));
        assert_eq!(caller.state(), Some(LaneState::Opening));
    }
}

#[test]
fn workers_of_one_name_meet_even_if_both_call() {
    let (mut one, mut other) = (End::new(7), End::new(7));
    one.link.connect(PEER, &other.address).unwrap();
    other.link.connect(PEER, &one.address).unwrap();
    open([&mut one, &mut other]);
}

#[test]
fn the_longest_address_reaches_the_callee() {
    let (mut caller, mut callee) = (End::new(0), End::new(1));
    let tcp = caller.address.tcp.as_mut().unwrap();
    tcp.interfaces = vec![tcp.interfaces[0]; MAX_INTERFACES].into();
    caller.link.publish(&caller.address);
    caller.link.connect(PEER, &callee.address).unwrap();
    open([&mut caller, &mut callee]);
    assert_eq!(callee.inbox.0, [caller.address]);
}
