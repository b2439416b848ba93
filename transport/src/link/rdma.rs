//! What a link with RDMA offers beside frames: moving bytes with no call from the peer.

use std::any::Any;
use std::sync::Arc;

use crate::datatype::Block;
use crate::types::address::{Endpoint, MAX_PORTS};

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
        let word = |remote: Self, index: usize| {
            if index == 0 {
                remote.address
            } else {
                remote.keys[index - 1]
            }
        };
        std::array::from_fn(|index| remote.map_or(0, |remote| word(remote, index)))
    }

    pub fn decode([address, keys @ ..]: [u64; Self::WORDS]) -> Option<Self> {
        let raw = Self { address, keys };
        Self::new(address, std::array::from_fn(|port| raw.key(port)))
    }
}

/// While it lives, peers that know `remote` can access the memory.
pub(crate) struct MemoryHandle {
    pub remote: RemoteKey,
    pub(super) _registrations: Arc<dyn Any + Send + Sync>,
}

/// Why memory is exposed.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "verbs"), expect(dead_code))]
pub(crate) enum Purpose {
    /// This peer is to read it once.
    Rts(Endpoint),
    /// Any peer may read and write it. A shared mapping stays the parent's after a fork.
    /// `on_host` processes of this host expose as much.
    Region { is_shared: bool, on_host: usize },
}

/// A copy between `local` and as many bytes of a peer's.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(test, feature = "verbs")), expect(dead_code))]
pub(crate) struct Transfer {
    /// Names it when it has ended.
    pub id: u64,
    pub is_write: bool,
    /// Not empty, and lent until the end or until the peer is disconnected.
    pub local: Block,
    pub remote: RemoteKey,
}
