//! An engine facing a peer that has presented the key and then sends whatever it likes.
//!
//! The bytes pass through the TCP link's deframer, the lanes and the protocols, with no socket.
//! Every finding is a panic: the engine's own, or that of a guard in `memory`, `wire` or `sys::heap`.

mod handshake;
pub(crate) mod memory;
mod peer;
mod script;
mod session;
#[cfg(test)]
mod tests;
mod windows;
mod wire;

use zerocopy::{FromBytes, IntoBytes};

use crate::memory::RegionKey;
use crate::types::address::Address;

/// Takes `input` as a script of what the peer sends and what the program does meanwhile.
pub fn frames(input: &[u8]) {
    script::play(input);
}

/// Takes `input` as a message of the TCP handshake, and as what befalls it on the way.
pub fn handshake(input: &[u8]) {
    handshake::play(input);
}

/// Takes `input` as an address and as a region's key. What decodes must survive encoding.
pub fn addresses(input: &[u8]) {
    if let Ok(address) = Address::decode(input) {
        let encoded = address.encode();
        assert!(encoded.len() <= Address::MAX_LEN, "an address is too long");
        let again = Address::decode(&encoded).expect("an encoded address");
        // A label that is not UTF-8 grows when it is decoded, and may then be cut.
        let label = address.label.clone();
        assert_eq!(Address { label, ..again }, address);
    }
    if let Ok(key) = RegionKey::read_from_bytes(input) {
        assert_eq!(input.len(), size_of::<RegionKey>());
        assert_eq!(RegionKey::read_from_bytes(key.as_bytes()).ok(), Some(key));
    }
}
