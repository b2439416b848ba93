//! Handles to registered memory, at its owner and at a peer.

use memmap2::MmapRaw;

use super::handout::Ticket;
use super::{Handout, Window};
use crate::address::Endpoint;
use crate::error::Error;
use crate::link::{Exposure, Remote};
use crate::slab::SlabKey;

/// Memory that this worker lets its peers access.
pub struct Region {
    pub(crate) id: SlabKey,
    pub(crate) len: usize,
    pub(crate) exposure: Option<Exposure>,
}

impl Region {
    /// What a peer needs to access the region. With `handout`, which must be of the region's
    /// memory, a peer on this host can map it.
    pub fn key(&self, handout: Option<&Handout>) -> RegionKey {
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
    pub(crate) ticket: Option<Ticket>,
    pub(crate) remote: Option<Remote>,
}

impl RegionKey {
    pub const LEN: usize = 48 + 8 * Remote::WORDS;

    pub fn encode(&self) -> Vec<u8> {
        let Ticket {
            socket,
            secret,
            offset,
        } = self.ticket.unwrap_or(Ticket {
            socket: 0,
            secret: [0; 16],
            offset: 0,
        });
        let words = [self.id.to_bits(), self.len as u64, socket, offset];
        [
            words.map(u64::to_le_bytes).as_flattened(),
            Remote::encode(self.remote)
                .map(u64::to_le_bytes)
                .as_flattened(),
            &secret,
        ]
        .concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let (words, secret) = bytes.split_last_chunk().ok_or(Error::BadKey)?;
        let (&[id, len, socket, offset, ref remote @ ..], []) = words.as_chunks() else {
            return Err(Error::BadKey);
        };
        let remote: [_; Remote::WORDS] = remote.try_into().map_err(|_| Error::BadKey)?;
        let [id, len, socket, offset] = [id, len, socket, offset].map(u64::from_le_bytes);
        Ok(Self {
            id: SlabKey::from_bits(id),
            len: len as usize,
            remote: Remote::decode(remote.map(u64::from_le_bytes)),
            ticket: (*secret != [0; 16]).then_some(Ticket {
                socket,
                secret: *secret,
                offset,
            }),
        })
    }
}

/// A peer's region.
pub struct RemoteRegion {
    pub(crate) owner: Endpoint,
    pub(crate) id: SlabKey,
    pub(crate) len: usize,
    pub(crate) window: Option<Window>,
    pub(crate) remote: Option<Remote>,
    /// What `window` lies in, unless the region is this worker's own.
    pub(crate) _mapping: Option<MmapRaw>,
    /// Why memory that was offered on this host is not mapped.
    pub(crate) obstacle: Option<String>,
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

    /// Why accesses go by frames although the owner offered its memory on this host.
    pub fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref()
    }

    /// The mapping, for a caller that cannot afford a call to the worker.
    ///
    /// # Safety
    /// The window must not be used after this handle is dropped.
    pub unsafe fn window(&self) -> Option<Window> {
        self.window
    }
}
