//! Keeps keys and rings from whoever else binds or calls an abstract socket, as any user of a host can.

use std::os::unix::fs::MetadataExt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::sys::proof::{Nonce, Proof, Secret};
use crate::types::address::Address;

const NAMESPACE_BITS: u64 = (1 << 20) - 1;
const LABEL: &str = "shm greeting";
pub(super) const MAX_LEN: usize = size_of::<Head>() + Address::MAX_LEN;

/// The writer's address follows it, under a mask.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    nonce: Nonce,
    proof: Proof,
}

/// Which abstract sockets a process sees: its kernel's boot and its network namespace. Empty if unknown.
///
/// A socket's name ends with a hash of this. So a writer does not look here for a peer that is elsewhere,
/// whose name somebody could have read there and bound here.
#[derive(Default)]
pub(super) struct Namespace(Vec<u8>);

impl Namespace {
    pub fn own() -> Self {
        let identify = || {
            let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
            let network = std::fs::metadata("/proc/thread-self/ns/net").ok()?.ino();
            Some(Self([&boot[..], &network.to_le_bytes()].concat()))
        };
        identify().unwrap_or_default()
    }

    /// Keeps the other bits of `random`.
    pub fn socket_name(&self, random: u64) -> u64 {
        let kept = random & !NAMESPACE_BITS;
        let hash = Secret::new(&self.0).prove("shm socket", &[&kept.to_le_bytes()]);
        kept | u64::from_le_bytes(*hash.first_chunk().expect("a proof is longer")) & NAMESPACE_BITS
    }

    pub fn may_hold(&self, name: u64) -> bool {
        let is_named_by = |namespace: &Self| namespace.socket_name(name) == name;
        self.0.is_empty() || is_named_by(self) || is_named_by(&Self::default())
    }
}

/// Proves the reader's key, and hides the writer's address from all who lack it.
pub(super) fn write(readers_key: &[u8], nonce: &Nonce, own_address: &[u8]) -> Vec<u8> {
    let (secret, mut masked) = (Secret::new(readers_key), own_address.to_vec());
    secret.mask(&mut masked, LABEL, &[nonce]);
    let (nonce, proof) = (*nonce, secret.prove(LABEL, &[nonce, &masked]));
    [Head { nonce, proof }.as_bytes(), &masked].concat()
}

/// The writer's address, if the proof holds.
pub(super) fn read(own_key: &[u8], greeting: &[u8]) -> Option<Vec<u8>> {
    let (Head { nonce, proof }, masked) = &Head::read_from_prefix(greeting).ok()?;
    let (secret, mut address) = (Secret::new(own_key), masked.to_vec());
    secret.mask(&mut address, LABEL, &[nonce]);
    secret
        .verifies(proof, LABEL, &[nonce, masked])
        .then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_greeting_counts_and_only_for_its_reader() {
        let (key, address) = (*b"the reader's key", b"the writer's address");
        let greeting = write(&key, &[3; 16], address);
        let shows = |text: &[u8]| greeting.windows(4).any(|bytes| *bytes == text[4..8]);
        assert!(!shows(&key) && !shows(address));
        assert_eq!(read(&key, &greeting).unwrap(), address);
        assert_eq!(read(b"another", &greeting), None);
        for at in 0..greeting.len() {
            let mut damaged = greeting.clone();
            damaged[at] ^= 1;
            assert_eq!(read(&key, &damaged).or(read(&key, &greeting[..at])), None);
        }
    }

    #[test]
    fn a_socket_is_sought_only_where_it_may_be() {
        let [here, there, unknown] = [vec![1], vec![2], vec![]].map(Namespace);
        let seeks = |from: &Namespace, at: &Namespace| from.may_hold(at.socket_name(u64::MAX));
        assert!(seeks(&here, &here) && seeks(&here, &unknown) && seeks(&unknown, &there));
        assert!(!seeks(&here, &there));
    }
}
