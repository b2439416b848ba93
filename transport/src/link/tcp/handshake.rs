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

use std::net::SocketAddr;

use rustix::io::Errno;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::sys::proof::{Nonce, Proof, Secret};
use crate::types::address::{Address, ip_bytes};
use crate::types::endpoint::Endpoint;

const PROOF: usize = size_of::<Proof>();
/// Every message but a hello has just this length.
pub(crate) const HEAD: usize = size_of::<Head>() + PROOF;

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

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    kind: u8,
    rail: u8,
    generation: U32,
    number: U64,
    /// Its meaning depends on the kind.
    value: U32,
    nonce: Nonce,
}

impl Head {
    fn encode(kind: u8, call: CallId, value: u32, nonce: Nonce) -> Vec<u8> {
        let head = Self {
            kind,
            rail: call.rail,
            generation: call.generation.into(),
            number: call.number.into(),
            value: value.into(),
            nonce,
        };
        head.as_bytes().to_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self, Errno> {
        Ok(Self::read_from_prefix(bytes).or(Err(Errno::PROTO))?.0)
    }

    fn call(&self) -> CallId {
        CallId {
            rail: self.rail,
            generation: self.generation.get(),
            number: self.number.get(),
        }
    }

    fn challenge(&self) -> Challenge {
        Challenge {
            caller: Endpoint(self.value.get()),
            nonce: self.nonce,
        }
    }
}

/// The callee's key and the address at which it was dialled, to which every message is tied.
pub(crate) struct Seal {
    secret: Secret,
    dialled: Vec<u8>,
}

impl Seal {
    pub fn new(callee_key: &[u8], dialled: SocketAddr) -> Self {
        Self {
            secret: Secret::new(callee_key),
            dialled: [&ip_bytes(dialled.ip())[..], &dialled.port().to_le_bytes()].concat(),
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
        let head = Head::encode(HELLO, call, caller.len() as u32, nonce);
        self.secret.mask(&mut caller, ADDRESS, &[&nonce]);
        // The head has a proof of its own, so that nobody without the key can make the callee keep more.
        let head = self.sign(CALLER, &[], head);
        self.sign(CALLER, &[], [head, caller].concat())
    }

    pub fn response(&self, call: CallId, challenge: Challenge) -> Vec<u8> {
        let head = Head::encode(RESPONSE, call, challenge.caller.0, challenge.nonce);
        self.sign(CALLER, &[], head)
    }

    /// `hello` is the nonce of the hello that it answers, which [`Reply::Busy`] does not need.
    pub fn reply(&self, reply: Reply, hello: &[u8]) -> Vec<u8> {
        let (kind, value, nonce) = match reply {
            Reply::Challenge(Challenge { caller, nonce }) => (CHALLENGE, caller.0, nonce),
            Reply::Open { generation } => (OPEN, generation, Nonce::default()),
            Reply::Busy => (BUSY, 0, Nonce::default()),
        };
        let head = Head::encode(kind, CallId::default(), value, nonce);
        self.sign(CALLEE, reply_context(kind, hello), head)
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
        let head = Head::decode(&self.0)?;
        let (call, nonce, len) = (head.call(), head.nonce, head.value.get() as usize);
        match head.kind {
            HELLO if len <= Address::MAX_LEN => {}
            RESPONSE => {
                let challenge = head.challenge();
                return Ok(Some(Request::Response { call, challenge }));
            }
            _ => return Err(Errno::PROTO),
        }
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
        let head = Head::decode(&bytes)?;
        if !seal.verifies(CALLEE, reply_context(head.kind, hello), &bytes) {
            return Err(Errno::PROTO);
        }
        Ok(Some(match head.kind {
            CHALLENGE => Reply::Challenge(head.challenge()),
            OPEN => Reply::Open {
                generation: head.value.get(),
            },
            BUSY => Reply::Busy,
            _ => return Err(Errno::PROTO),
        }))
    }
}
