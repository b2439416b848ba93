//! What two ends say before the first frame. Nothing here touches a socket.
//!
//! | From | On the | Message |
//! |---|---|---|
//! | Caller | Data connection | [`Request::Hello`]: its nonce, and its address under a mask |
//! | Callee | Data connection | [`Reply::Challenge`]: a nonce of its own |
//! | Caller | Watch connection | [`Request::Response`]: that nonce |
//! | Callee | Data connection | [`Reply::Open`] |
//!
//! Each message ends in a proof under the callee's key, which never travels. The proof also covers the
//! side that made it, so nothing can be reflected, and the address that was dialled, so whoever answers
//! at a wrong address cannot pass the call on to the right one. Replies cover the caller's nonce.

use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;

use crate::sys::proof::{Nonce, Proof, Secret};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;

const PROOF: usize = size_of::<Proof>();
/// A kind, a call, a number whose meaning depends on the kind, and a nonce.
const FIELDS: usize = 1 + (1 + 4 + 8) + 4 + size_of::<Nonce>();
/// Every message but a hello has just this length.
pub(crate) const HEAD: usize = FIELDS + PROOF;

const HELLO: u8 = 1;
const RESPONSE: u8 = 2;
const CHALLENGE: u8 = 3;
const OPEN: u8 = 4;
const BUSY: u8 = 5;

const CALLER: &str = "tcp caller";
const CALLEE: &str = "tcp callee";
const ADDRESS: &str = "tcp caller's address";

/// Names a call among those of one caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CallId {
    pub rail: u8,
    /// The last opening of this lane that the caller has seen.
    pub generation: u32,
    /// Greater with each call, so that a hello cannot be played twice.
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Hello {
        call: CallId,
        nonce: Nonce,
        caller: Address,
    },
    /// It repeats the challenge.
    Response { call: CallId, challenge: Challenge },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Challenge {
    /// The caller, as the callee numbers it.
    pub caller: Endpoint,
    pub nonce: Nonce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Challenge(Challenge),
    /// Frames follow.
    Open {
        generation: u32,
    },
    /// The connection had to make way before its request was whole.
    Busy,
}

#[derive(Default)]
struct Head {
    kind: u8,
    call: CallId,
    value: u32,
    nonce: Nonce,
}

impl Head {
    fn encode(&self) -> Vec<u8> {
        [
            &[self.kind, self.call.rail][..],
            &self.call.generation.to_le_bytes(),
            &self.call.number.to_le_bytes(),
            &self.value.to_le_bytes(),
            &self.nonce,
        ]
        .concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[kind, rail], rest) = bytes.split_first_chunk()?;
        let (&generation, rest) = rest.split_first_chunk()?;
        let (&number, rest) = rest.split_first_chunk()?;
        let (&value, rest) = rest.split_first_chunk()?;
        Some(Self {
            kind,
            call: CallId {
                rail,
                generation: u32::from_le_bytes(generation),
                number: u64::from_le_bytes(number),
            },
            value: u32::from_le_bytes(value),
            nonce: *rest.first_chunk()?,
        })
    }
}

/// The callee's key and the address at which it was dialled, to which every message is tied.
pub(crate) struct Seal {
    secret: Secret,
    dialled: Vec<u8>,
}

impl Seal {
    pub fn new(callee_key: &[u8], dialled: SocketAddr) -> Self {
        let ip = match dialled.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self {
            secret: Secret::new(callee_key),
            dialled: [&ip.octets()[..], &dialled.port().to_le_bytes()].concat(),
        }
    }

    /// Appends the proof of all the bytes before it.
    fn sign(&self, side: &str, context: &[u8], mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.extend(self.secret.prove(side, &[&self.dialled, context, &bytes]));
        bytes
    }

    fn verifies(&self, side: &str, context: &[u8], signed: &[u8]) -> bool {
        let (bytes, proof) = signed.split_at(signed.len() - PROOF);
        (self.secret).verifies(proof, side, &[&self.dialled, context, bytes])
    }

    /// `caller` is an encoded address.
    pub fn hello(&self, call: CallId, nonce: Nonce, mut caller: Vec<u8>) -> Vec<u8> {
        let head = Head {
            kind: HELLO,
            call,
            value: caller.len() as u32,
            nonce,
        };
        self.secret.mask(&mut caller, ADDRESS, &[&nonce]);
        // The head has a proof of its own, so that no stranger can make the callee keep more.
        let head = self.sign(CALLER, &[], head.encode());
        self.sign(CALLER, &[], [head, caller].concat())
    }

    pub fn response(&self, call: CallId, challenge: Challenge) -> Vec<u8> {
        let head = Head {
            kind: RESPONSE,
            call,
            value: challenge.caller.0,
            nonce: challenge.nonce,
        };
        self.sign(CALLER, &[], head.encode())
    }

    /// `hello` is the nonce of the hello that it answers, which [`Reply::Busy`] does not need.
    pub fn reply(&self, reply: Reply, hello: &[u8]) -> Vec<u8> {
        let mut head = Head::default();
        match reply {
            Reply::Challenge(Challenge { caller, nonce }) => {
                (head.kind, head.value, head.nonce) = (CHALLENGE, caller.0, nonce)
            }
            Reply::Open { generation } => (head.kind, head.value) = (OPEN, generation),
            Reply::Busy => head.kind = BUSY,
        }
        self.sign(CALLEE, reply_context(head.kind, hello), head.encode())
    }
}

fn reply_context(kind: u8, hello: &[u8]) -> &[u8] {
    if kind == BUSY { &[] } else { hello }
}

/// The part of a message that has come. No byte beyond it is read.
#[derive(Default)]
pub(crate) struct Reader(Vec<u8>);

/// Reads as a socket does that never blocks.
pub(crate) trait Read: FnMut(&mut [u8]) -> Result<usize, Errno> {}
impl<F: FnMut(&mut [u8]) -> Result<usize, Errno>> Read for F {}

impl Reader {
    /// Whether the sender has shown the key, although the rest of its hello has yet to come.
    pub fn has_good_head(&self) -> bool {
        self.0.len() >= HEAD
    }

    /// Returns whether `len` bytes are there.
    fn fill(&mut self, read: &mut impl Read, len: usize) -> Result<bool, Errno> {
        let mut room = [0; 2048];
        while self.0.len() < len {
            let wanted = (len - self.0.len()).min(room.len());
            match read(&mut room[..wanted]) {
                Ok(0) => return Err(Errno::CONNRESET),
                Ok(got) => self.0.extend_from_slice(&room[..got]),
                Err(Errno::AGAIN) => return Ok(false),
                Err(Errno::INTR) => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(true)
    }

    /// Nothing of a request is looked at before its proof.
    pub fn request(&mut self, seal: &Seal, mut read: impl Read) -> Result<Option<Request>, Errno> {
        if !self.fill(&mut read, HEAD)? {
            return Ok(None);
        } else if !seal.verifies(CALLER, &[], &self.0[..HEAD]) {
            return Err(Errno::ACCESS);
        }
        let Head {
            kind,
            call,
            value,
            nonce,
        } = Head::decode(&self.0).ok_or(Errno::PROTO)?;
        let len = match kind {
            HELLO if value as usize <= Address::MAX_LEN => value as usize,
            RESPONSE => {
                let caller = Endpoint(value);
                let challenge = Challenge { caller, nonce };
                return Ok(Some(Request::Response { call, challenge }));
            }
            _ => return Err(Errno::PROTO),
        };
        if !self.fill(&mut read, HEAD + len + PROOF)? {
            return Ok(None);
        } else if !seal.verifies(CALLER, &[], &self.0) {
            return Err(Errno::ACCESS);
        }
        let caller = &mut self.0[HEAD..][..len];
        seal.secret.mask(caller, ADDRESS, &[&nonce]);
        let caller = Address::decode(caller).map_err(|_| Errno::PROTO)?;
        Ok(Some(Request::Hello {
            call,
            nonce,
            caller,
        }))
    }

    /// The next reply to the hello that had the nonce `hello`.
    pub fn reply(
        &mut self,
        seal: &Seal,
        hello: &Nonce,
        mut read: impl Read,
    ) -> Result<Option<Reply>, Errno> {
        if !self.fill(&mut read, HEAD)? {
            return Ok(None);
        }
        let bytes = std::mem::take(&mut self.0);
        let head = Head::decode(&bytes)
            .filter(|head| seal.verifies(CALLEE, reply_context(head.kind, hello), &bytes))
            .ok_or(Errno::PROTO)?;
        Ok(Some(match head.kind {
            CHALLENGE => Reply::Challenge(Challenge {
                caller: Endpoint(head.value),
                nonce: head.nonce,
            }),
            OPEN => Reply::Open {
                generation: head.value,
            },
            BUSY => Reply::Busy,
            _ => return Err(Errno::PROTO),
        }))
    }
}
