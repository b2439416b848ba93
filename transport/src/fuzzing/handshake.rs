//! The TCP handshake facing a network that cuts, alters, repeats and misdirects its messages, and
//! facing a caller that has the key and signs whatever it likes.

use std::net::SocketAddr;

use rustix::io::Errno;

use crate::link::tcp::handshake::{CallId, Challenge, HEAD, Reader, Reply, Request, Seal};
use crate::sys::heap;
use crate::sys::proof::Nonce;
use crate::types::address::{Address, Interface, TcpAddress};
use crate::types::endpoint::Endpoint;

const KEY: [u8; 16] = *b"the callee's key";
const CALLER_KEY: [u8; 16] = *b"the caller's key";
const NONCE: Nonce = [7; 16];

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn bytes<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.byte())
    }

    fn below(&mut self, limit: usize) -> usize {
        usize::from(u16::from_le_bytes(self.bytes())) % limit
    }

    fn call(&mut self) -> CallId {
        CallId {
            rail: self.byte(),
            generation: u32::from_le_bytes(self.bytes()),
            number: u64::from_le_bytes(self.bytes()),
        }
    }

    fn challenge(&mut self) -> Challenge {
        Challenge {
            caller: Endpoint(u32::from_le_bytes(self.bytes())),
            nonce: self.bytes(),
        }
    }

    fn address(&mut self) -> Address {
        let interface = Interface {
            ip: self.bytes::<4>().into(),
            prefix: self.byte(),
            port: 1,
            device: 2,
        };
        let tcp = TcpAddress {
            host: 3,
            carries_frames: true,
            interfaces: vec![interface; usize::from(self.byte()) + 1].into(),
        };
        Address {
            connection: Default::default(),
            key: CALLER_KEY,
            tcp: Some(tcp),
            ..Address::of_rank(self.byte().into())
        }
    }

    fn spoil(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len() + 1);
        match self.byte() % 5 {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, self.byte()),
            2 => bytes.rotate_left(at),
            3 => *bytes = self.0[..at.min(self.0.len())].to_vec(),
            _ => bytes
                .iter_mut()
                .skip(at)
                .take(1)
                .for_each(|byte| *byte ^= self.byte()),
        }
    }
}

#[derive(Debug, PartialEq)]
enum Message {
    Request(Request),
    Reply(Reply),
}

/// One end's view of a connection.
#[derive(Clone, Copy, PartialEq)]
struct View {
    key: [u8; 16],
    dialled: SocketAddr,
    hello: Nonce,
    expects_request: bool,
}

/// Reads `wire` in pieces. Returns the message, if one passes, and how many bytes were taken.
fn receive(view: View, wire: &[u8], input: &mut Input) -> (Option<Message>, usize) {
    let (seal, mut reader, mut rest) =
        (Seal::new(&view.key, view.dialled), Reader::default(), wire);
    let mut is_waiting = true;
    while is_waiting {
        let mut arrived = match input.byte() {
            0 => usize::MAX,
            some => usize::from(some),
        };
        let read = |room: &mut [u8]| {
            let len = room.len().min(rest.len()).min(arrived);
            if arrived == 0 {
                return Err(Errno::AGAIN);
            }
            room[..len].copy_from_slice(&rest[..len]);
            (rest, arrived) = (&rest[len..], arrived - len);
            Ok(len)
        };
        let outcome = match view.expects_request {
            true => (reader.request(&seal, read)).map(|request| request.map(Message::Request)),
            false => {
                (reader.reply(&seal, &view.hello, read)).map(|reply| reply.map(Message::Reply))
            }
        };
        match outcome {
            Ok(Some(message)) => return (Some(message), wire.len() - rest.len()),
            other => is_waiting = other.is_ok(),
        }
    }
    (None, wire.len() - rest.len())
}

/// A message, unless it is malformed, its bytes, and whether it is a request.
fn compose(seal: &Seal, input: &mut Input) -> (Option<Message>, Vec<u8>, bool) {
    let reply = match input.byte() % 6 {
        kind @ (0 | 1) => {
            let (call, nonce, mut address) =
                (input.call(), input.bytes(), input.address().encode());
            if kind == 1 {
                input.spoil(&mut address);
            }
            let hello = Address::decode(&address).ok().map(|caller| Request::Hello {
                call,
                nonce,
                caller,
            });
            return (
                hello.map(Message::Request),
                seal.hello(call, nonce, address),
                true,
            );
        }
        2 => {
            let (call, challenge) = (input.call(), input.challenge());
            let response = Message::Request(Request::Response { call, challenge });
            return (Some(response), seal.response(call, challenge), true);
        }
        3 => Reply::Challenge(input.challenge()),
        4 => Reply::Open {
            generation: u32::from_le_bytes(input.bytes()),
        },
        _ => Reply::Busy,
    };
    (
        Some(Message::Reply(reply)),
        seal.reply(reply, &NONCE),
        false,
    )
}

/// Returns whether the message passed.
pub(super) fn play(input: &[u8]) -> bool {
    let (input, dialled) = (&mut Input(input), SocketAddr::from(([10, 0, 0, 1], 7000)));
    let (message, sent, is_request) = compose(&Seal::new(&KEY, dialled), input);
    // The head's nonce is the input's, which may be anything.
    assert!(
        !sent[HEAD..]
            .windows(KEY.len())
            .any(|piece| piece == CALLER_KEY)
    );
    let right = View {
        key: KEY,
        dialled,
        hello: NONCE,
        expects_request: is_request,
    };
    let (mut view, mut wire) = (right, sent.clone());
    for _ in 0..input.byte() % 3 {
        match input.byte() % 8 {
            0 => view.key[input.below(KEY.len())] ^= input.byte(),
            1 => view.dialled.set_ip(input.bytes::<4>().into()),
            2 => view.dialled.set_port(input.below(1 << 16) as u16),
            3 => view.expects_request ^= true,
            4 if !is_request && message != Some(Message::Reply(Reply::Busy)) => {
                view.hello = input.bytes()
            }
            _ => input.spoil(&mut wire),
        }
    }
    // Frames may follow, and are not the handshake's to read.
    wire.extend(input.bytes::<3>());
    let has_good_head = view == right && wire.starts_with(&sent[..HEAD]);
    let is_intact = view == right && wire.starts_with(&sent);
    heap::start_counting();
    let (received, taken) = receive(view, &wire, input);
    let allowed = if has_good_head {
        4 * Address::MAX_LEN
    } else {
        4 * HEAD
    };
    assert!(heap::peak() <= allowed, "{} bytes were held", heap::peak());
    assert!(taken <= if has_good_head { sent.len() } else { HEAD });
    assert_eq!(received, message.filter(|_| is_intact));
    received.is_some()
}

#[test]
fn spoilt_handshakes_let_nobody_in() {
    const RUNS: u64 = 10_000;
    let passes = |&seed: &u64| {
        let mut input = [0; 200];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        std::panic::catch_unwind(|| play(&input)).unwrap_or_else(|_| panic!("with seed {seed}"))
    };
    let passed = (0..RUNS).filter(passes).count() as u64;
    assert!((RUNS / 4..RUNS / 2).contains(&passed), "{passed} passed");
}
