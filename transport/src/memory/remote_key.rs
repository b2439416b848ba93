//! Memory that is registered with the network adapters, and how a peer names it.

use std::any::Any;
use std::sync::Arc;

use crate::types::address::MAX_PORTS;

/// How a peer's adapter reaches some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RemoteKey {
    pub address: u64,
    /// By the owner's port. The bit above each key says that there is one.
    keys: [u64; MAX_PORTS],
}

const HAS_KEY: u64 = 1 << 32;

impl RemoteKey {
    pub const WORDS: usize = 1 + MAX_PORTS;

    /// `None` without any key.
    pub fn new(address: u64, keys: [Option<u32>; MAX_PORTS]) -> Option<Self> {
        let keys = keys.map(|key| key.map_or(0, |key| HAS_KEY | u64::from(key)));
        (keys != [0; MAX_PORTS]).then_some(Self { address, keys })
    }

    pub fn key(self, port: usize) -> Option<u32> {
        self.keys
            .get(port)
            .filter(|&key| key & HAS_KEY != 0)
            .map(|&key| key as u32)
    }

    pub fn advanced(self, offset: usize) -> Self {
        Self {
            address: self.address.wrapping_add(offset as u64),
            ..self
        }
    }

    pub fn encode(remote: Option<Self>) -> [u64; Self::WORDS] {
        let mut words = [0; Self::WORDS];
        if let (Some(remote), [address, keys @ ..]) = (remote, &mut words) {
            (*address, *keys) = (remote.address, remote.keys);
        }
        words
    }

    pub fn decode([address, keys @ ..]: [u64; Self::WORDS]) -> Option<Self> {
        let raw = Self { address, keys };
        Self::new(address, std::array::from_fn(|port| raw.key(port)))
    }
}

/// While it lives, peers that know `remote` can access the memory.
pub(crate) struct MemoryHandle {
    pub remote: RemoteKey,
    _registrations: Arc<dyn Any + Send + Sync>,
}

impl MemoryHandle {
    /// Dropping the last of `registrations` deregisters the memory.
    #[cfg_attr(not(any(test, feature = "verbs")), expect(dead_code))]
    pub fn new(remote: RemoteKey, registrations: Arc<dyn Any + Send + Sync>) -> Self {
        Self {
            remote,
            _registrations: registrations,
        }
    }
}
