//! What a peer needs to access a region, in any of the three ways.

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::fd_server::FdKey;
use super::remote_key::RemoteKey;
use crate::types::slab::SlabKey;

/// Its bytes are what travels.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub struct RegionKey {
    id: U64,
    len: U64,
    remote: [U64; RemoteKey::WORDS],
    file: FdKey,
}

impl RegionKey {
    pub(crate) fn new(id: SlabKey, len: usize, remote: Option<RemoteKey>, file: FdKey) -> Self {
        Self {
            id: id.to_bits().into(),
            len: (len as u64).into(),
            remote: RemoteKey::encode(remote).map(U64::new),
            file,
        }
    }

    /// For frames.
    pub(crate) fn id(&self) -> SlabKey {
        SlabKey::from_bits(self.id.get())
    }

    pub(crate) fn len(&self) -> usize {
        self.len.get() as usize
    }

    /// For RDMA.
    pub(crate) fn remote(&self) -> Option<RemoteKey> {
        RemoteKey::decode(self.remote.map(U64::get))
    }

    /// For a mapping.
    pub(crate) fn file(&self) -> Option<FdKey> {
        Some(self.file).filter(FdKey::is_some)
    }
}
