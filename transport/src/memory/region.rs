//! Handles to registered memory, at its owner and at a peer.

use memmap2::MmapRaw;

use super::fd_server::FdKey;
use super::{FdServer, MappedRange, MemoryHandle, RemoteKey};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// Memory that this worker lets its peers access.
pub struct Region {
    pub(crate) id: SlabKey,
    pub(crate) len: usize,
    pub(crate) exposure: Option<MemoryHandle>,
}

impl Region {
    /// Whether peers can reach it by RDMA, for which its pages are pinned.
    pub fn is_exposed(&self) -> bool {
        self.exposure.is_some()
    }

    /// What a peer needs to access the region. With `handout`, which must be of the region's
    /// memory, a peer on this host can map it.
    pub fn key(&self, handout: Option<&FdServer>) -> RegionKey {
        RegionKey {
            id: self.id,
            len: self.len,
            ticket: handout.map(|handout| handout.ticket),
            remote: self.exposure.as_ref().map(|exposure| exposure.remote),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionKey {
    pub(crate) id: SlabKey,
    pub(crate) len: usize,
    pub(crate) ticket: Option<FdKey>,
    pub(crate) remote: Option<RemoteKey>,
}

impl RegionKey {
    pub const LEN: usize = 16 + 8 * RemoteKey::WORDS + FdKey::LEN;

    pub fn encode(&self) -> Vec<u8> {
        let words = [self.id.to_bits(), self.len as u64];
        [
            words.map(u64::to_le_bytes).as_flattened(),
            RemoteKey::encode(self.remote)
                .map(u64::to_le_bytes)
                .as_flattened(),
            &FdKey::encode(self.ticket),
        ]
        .concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let (words, ticket) = bytes.split_last_chunk().ok_or(Error::BadKey)?;
        let (&[id, len, ref remote @ ..], []) = words.as_chunks() else {
            return Err(Error::BadKey);
        };
        let remote: [_; RemoteKey::WORDS] = remote.try_into().map_err(|_| Error::BadKey)?;
        Ok(Self {
            id: SlabKey::from_bits(u64::from_le_bytes(id)),
            len: u64::from_le_bytes(len) as usize,
            remote: RemoteKey::decode(remote.map(u64::from_le_bytes)),
            ticket: FdKey::decode(ticket),
        })
    }
}

/// A peer's region.
pub struct RemoteRegion {
    pub(crate) owner: Endpoint,
    pub(crate) id: SlabKey,
    pub(crate) len: usize,
    pub(crate) window: Option<MappedRange>,
    pub(crate) remote: Option<RemoteKey>,
    /// What `window` lies in, unless the region is this worker's own.
    pub(crate) _mapping: Option<MmapRaw>,
}

impl RemoteRegion {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn is_mapped(&self) -> bool {
        self.window.is_some()
    }
}
