//! How a caller and a listener swap their workers' addresses, which hold their keys.
//!
//! | From | Bytes |
//! |---|---|
//! | caller | The wire version, a nonce, and its worker's name |
//! | listener | The same |
//! | caller | Its [`Offer`], sealed |
//! | listener | Zeros if that seal was wrong. Otherwise, once its program has decided, its address or nothing, sealed. |
//!
//! A seal hides an address, and proves the shared secret over both nonces. The caller goes first, so a
//! stranger who calls learns nothing that depends on the secret. This module makes no system call.

use crate::sys::proof::{Nonce, Proof, Secret};
use crate::types::address::{Address, ConnectionId};
use crate::types::error::Error;

const PREAMBLE: usize = Address::PREAMBLE;
const WORD: usize = size_of::<u64>();
const HELLO: usize = PREAMBLE + size_of::<Nonce>() + WORD;
const PROOF: usize = size_of::<Proof>();
/// A length and its own proof, so that a stranger can have nobody keep more than this.
const HEAD: usize = size_of::<u32>() + PROOF;
const LONGEST_SEALED: usize = 2 * WORD + Address::MAX_LEN;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Caller,
    Listener,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// The other side is no rucx worker.
    Garbled,
    Version(Error),
    Secret,
}

/// What a caller tells of itself.
pub(super) struct Offer {
    pub client_id: u64,
    /// With its end of a dedicated connection.
    pub address: Address,
    /// Present if it would rather have the shared connection to the listener's worker, from this number on.
    pub shared: Option<ConnectionId>,
}

impl Offer {
    pub fn encode(&self) -> Vec<u8> {
        let words = [
            self.client_id,
            self.shared.unwrap_or(self.address.connection).0,
        ];
        [words.map(u64::to_le_bytes).concat(), self.address.encode()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (client_id, rest) = bytes.split_first_chunk()?;
        let (wish, address) = rest.split_first_chunk()?;
        Some(Self {
            client_id: u64::from_le_bytes(*client_id),
            address: Address::decode(address)
                .ok()
                .filter(|it| !it.connection.is_shared())?,
            shared: Some(ConnectionId(u64::from_le_bytes(*wish))).filter(|wish| wish.is_shared()),
        })
    }
}

/// One side of one exchange.
pub(super) struct Handshake {
    role: Role,
    secret: Secret,
    hello: Vec<u8>,
    heard: Vec<u8>,
}

impl Handshake {
    pub fn new(role: Role, secret: Secret, nonce: Nonce, name: u64) -> Self {
        Self {
            role,
            secret,
            hello: [&Address::preamble()[..], &nonce, &name.to_le_bytes()].concat(),
            heard: Vec::new(),
        }
    }

    pub fn hello(&self) -> &[u8] {
        &self.hello
    }

    pub fn has_heard_hello(&self) -> bool {
        self.heard.len() >= HELLO
    }

    /// Takes the next bytes, and adds to `reply` what is to be sent, also after a failure. Returns what the
    /// other side has sealed once that has come. A caller's `offer` gets the name of the listener's worker.
    pub fn hear(
        &mut self,
        bytes: &[u8],
        offer: impl FnOnce(u64) -> Vec<u8>,
        reply: &mut Vec<u8>,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let (had_heard_hello, is_listener) = (self.has_heard_hello(), self.role == Role::Listener);
        self.heard.extend(bytes);
        match self.heard.get(..PREAMBLE) {
            None => return Ok(None),
            Some(preamble) if *preamble == self.hello[..PREAMBLE] => {}
            Some(preamble) => {
                let Err(versions @ Error::Version { .. }) = Address::decode(preamble) else {
                    return Err(Failure::Garbled);
                };
                // The caller can then tell its user of the two.
                reply.extend(self.hello[..PREAMBLE].iter().filter(|_| is_listener));
                return Err(Failure::Version(versions));
            }
        }
        let Some(name) = self.heard.get(..HELLO).and_then(<[u8]>::last_chunk) else {
            return Ok(None);
        };
        match self.role {
            _ if had_heard_hello => {}
            Role::Caller => reply.extend(self.seal(&offer(u64::from_le_bytes(*name)))),
            Role::Listener => reply.extend(&self.hello),
        }
        let opened = self.open();
        if is_listener && opened == Err(Failure::Secret) {
            reply.extend([0; HEAD]);
        }
        opened
    }

    /// The label and the hellos of what this side sends, or else of what it hears. The sender's hello is first.
    fn context(&self, is_sent: bool) -> (&'static str, Vec<u8>) {
        let label = match (self.role == Role::Caller) == is_sent {
            true => "address of a caller",
            false => "address of a listener",
        };
        let mut hellos = [&self.hello, &self.heard[..HELLO]];
        hellos.rotate_left(usize::from(!is_sent));
        (label, hellos.concat())
    }

    /// Follows the other side's hello.
    pub fn seal(&self, address: &[u8]) -> Vec<u8> {
        let (secret, (label, hellos)) = (&self.secret, self.context(true));
        let (len, mut masked) = ((address.len() as u32).to_le_bytes(), address.to_vec());
        secret.mask(&mut masked, label, &[&hellos]);
        let of_len = secret.prove(label, &[&hellos, &len]);
        let of_all = secret.prove(label, &[&hellos, &len, &masked]);
        [&len[..], &of_len, &masked, &of_all].concat()
    }

    fn open(&self) -> Result<Option<Vec<u8>>, Failure> {
        let (secret, (label, hellos)) = (&self.secret, self.context(false));
        let Some((head, rest)) = self.heard[HELLO..].split_first_chunk::<HEAD>() else {
            return Ok(None);
        };
        let (len, of_len) = head
            .split_first_chunk()
            .expect("a head starts with a length");
        if !secret.verifies(of_len, label, &[&hellos, len]) {
            return Err(Failure::Secret);
        }
        let end = u32::from_le_bytes(*len) as usize;
        if end > LONGEST_SEALED {
            return Err(Failure::Garbled);
        }
        let Some(of_all) = rest.get(end..end + PROOF) else {
            return Ok(None);
        };
        let mut address = rest[..end].to_vec();
        if !secret.verifies(of_all, label, &[&hellos, len, &address]) {
            return Err(Failure::Secret);
        }
        secret.mask(&mut address, label, &[&hellos]);
        Ok(Some(address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLES: [Role; 2] = [Role::Caller, Role::Listener];
    const SECRETS: [&[u8]; 2] = [b"shared"; 2];

    fn key(side: usize) -> [u8; 16] {
        std::array::from_fn(|at| (100 * side + 7 * at + 1) as u8)
    }

    fn address(side: usize) -> Vec<u8> {
        let address = Address {
            name: side as u64,
            label: "a worker".to_owned(),
            key: key(side),
            connection: ConnectionId::default(),
            shm: None,
            tcp: None,
            verbs: Vec::new(),
        };
        address.encode()
    }

    fn side(side: usize, secret: &[u8], nonce: u8) -> Handshake {
        Handshake::new(ROLES[side], Secret::new(secret), [nonce; 16], side as u64)
    }

    type Outcome = Result<Option<Vec<u8>>, Failure>;

    /// Each side's outcome, and all that each has sent. Bytes arrive one at a time.
    fn exchange(secrets: [&[u8]; 2]) -> ([Outcome; 2], [Vec<u8>; 2]) {
        let mut sides = [0, 1].map(|at| side(at, secrets[at], at as u8));
        let mut sent = [sides[0].hello().to_vec(), Vec::new()];
        let mut outcomes = [Ok(None), Ok(None)];
        for at in [1, 0, 1, 0] {
            let unheard = sent[1 - at][sides[at].heard.len()..].to_vec();
            for byte in unheard {
                if outcomes[at] == Ok(None) {
                    outcomes[at] = sides[at].hear(&[byte], |_| address(at), &mut sent[at]);
                }
            }
            if let (1, Ok(Some(_))) = (at, &outcomes[at]) {
                sent[at].extend(sides[at].seal(&address(at)));
            }
        }
        (outcomes, sent)
    }

    #[test]
    fn addresses_are_swapped_and_no_key_is_seen() {
        let (outcomes, sent) = exchange(SECRETS);
        assert_eq!(outcomes, [1, 0].map(|other| Ok(Some(address(other)))));
        for (at, sent) in sent.iter().enumerate() {
            assert!(sent.windows(8).all(|bytes| *bytes != key(at)[..8]));
        }
    }

    #[test]
    fn a_caller_with_another_secret_gets_only_a_nonce() {
        let (outcomes, [_, answer]) = exchange([b"guess", b"shared"]);
        assert_eq!(outcomes, [Err(Failure::Secret), Err(Failure::Secret)]);
        assert_eq!(answer[HELLO..], [0; HEAD]);
    }

    #[test]
    fn a_recording_or_an_echo_proves_nothing() {
        let (_, sent) = exchange(SECRETS);
        for at in [0, 1] {
            let hear = |bytes, nonce| {
                side(at, SECRETS[at], nonce).hear(bytes, |_| address(at), &mut Vec::new())
            };
            assert_eq!(hear(&sent[1 - at], 9), Err(Failure::Secret));
        }
        let (mut caller, mut echo) = (side(0, SECRETS[0], 0), Vec::new());
        let hello = caller.hello().to_vec();
        assert_eq!(caller.hear(&hello, |_| address(0), &mut echo), Ok(None));
        let outcome = caller.hear(&echo, |_| address(0), &mut Vec::new());
        assert_eq!(outcome, Err(Failure::Secret));
    }

    #[test]
    fn seeded_garbage_gets_no_address_and_takes_little_memory() {
        let (_, sent) = exchange(SECRETS);
        for seed in 0..20_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let at = random.usize(..2);
            // With the recorded nonce, only the damage stands between these bytes and success.
            let (mut victim, mut bytes) = (side(at, SECRETS[at], at as u8), sent[1 - at].clone());
            let place = random.usize(..bytes.len());
            match random.u8(..3) {
                0 => bytes[place] ^= 1 << random.u8(..8),
                1 => bytes.truncate(place),
                _ => {
                    bytes[place] ^= random.u8(1..);
                    bytes.truncate(place + 1);
                    bytes.extend((0..random.usize(..2000)).map(|_| random.u8(..)));
                }
            }
            let mut reply = Vec::new();
            for chunk in bytes.chunks(random.usize(1..100)) {
                match victim.hear(chunk, |_| address(at), &mut reply) {
                    Ok(address) => assert_eq!(address, None, "seed {seed}"),
                    Err(_) => break,
                }
            }
            assert!(victim.heard.len() < sent[1 - at].len() + 100, "seed {seed}");
            assert!(at == 0 || reply.len() <= HELLO + HEAD, "seed {seed}");
        }
    }
}
