//! A peer's region, and the accesses to it.

use std::sync::Arc;

use memmap2::MmapRaw;

use super::scope::{Scope, done};
use crate::datatype::{Block, BlockMut, Buffer};
use crate::memory::{Atomic, MappedRange, RegionKey, RemoteKey};
use crate::proto::{Access, Place, ScopedAccess};
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// A peer's [`Region`](super::Region), which it may outlive.
///
/// The progress thread carries accesses on at any time, so one panics if its buffer has a custom
/// layout that does not suit that thread.
pub struct RemoteRegion {
    scope: Arc<Scope>,
    owner: Endpoint,
    id: SlabKey,
    len: usize,
    mapped: Option<MappedRange>,
    /// What that lies in.
    _mapping: Option<MmapRaw>,
    /// Present if it is not mapped, and RDMA can reach it.
    remote: Option<RemoteKey>,
}

impl RemoteRegion {
    /// Maps the region if that is possible and allowed. It needs no call from the owner.
    pub fn open(scope: &Arc<Scope>, owner: Endpoint, key: &RegionKey) -> Self {
        let file = key.file().filter(|_| scope.worker().maps_regions());
        let mapping = file.and_then(|file| file.map(key.len()).ok());
        let remote = key.remote().filter(|_| mapping.is_none());
        scope.note_path(owner, mapping.is_some(), remote.is_some());
        Self {
            scope: scope.clone(),
            owner,
            id: key.id(),
            len: key.len(),
            // SAFETY: the mapping is kept beside the range, which only these methods use.
            mapped: (mapping.as_ref())
                .map(|map| unsafe { MappedRange::new(map.as_mut_ptr(), map.len()) }),
            _mapping: mapping,
            remote,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn is_mapped(&self) -> bool {
        self.mapped.is_some()
    }

    fn scoped(&self, access: Access) -> ScopedAccess {
        let remote = match access {
            Access::Put(place) | Access::Get { place, .. } => {
                self.remote.map(|remote| remote.advanced(place.offset))
            }
            Access::Atomic { .. } | Access::Flush => None,
        };
        let scope = self.scope.id();
        ScopedAccess {
            scope,
            access,
            remote,
        }
    }

    fn place(&self, offset: usize, len: usize) -> Option<Place> {
        let region = self.id;
        (offset <= self.len && len <= self.len - offset).then_some(Place { region, offset })
    }

    #[cold]
    fn out_of_bounds(&self, offset: usize, len: usize) -> Started {
        let region = self.len;
        Started::Finished(Status::failed(&Error::OutOfBounds {
            offset,
            len,
            region,
        }))
    }

    /// Sends a short put by a frame, if that is the only way and can be done at once. It passes only
    /// words, since each copy of a buffer or an access that has just been built stalls the processor.
    #[inline]
    pub fn try_put(&self, offset: usize, from: Block) -> bool {
        let has_only_frames = self.mapped.is_none() && self.remote.is_none();
        let place = self.place(offset, from.len()).filter(|_| has_only_frames);
        place.is_some_and(|place| {
            (self.scope).start(|engine| engine.try_put(self.owner, self.scope.id(), place, from))
        })
    }

    /// Done once `from` may be reused. A flush of the scope tells when the bytes are in place.
    #[inline]
    pub fn put(&self, offset: usize, mut from: Buffer, token: Option<Token>) -> Started {
        assert!(from.suits_progress_thread());
        let len = from.len();
        match (self.mapped, self.place(offset, len)) {
            (Some(range), _) if range.put_buffer(offset, &mut from) => done(),
            (None, Some(place)) => self.scope.start(|engine| {
                engine.put(self.owner, self.scoped(Access::Put(place)), from, token)
            }),
            _ => self.out_of_bounds(offset, len),
        }
    }

    /// Done once `into` holds the bytes.
    #[inline]
    pub fn get(&self, offset: usize, mut into: Buffer, token: Option<Token>) -> Started {
        assert!(into.suits_progress_thread());
        let len = into.len();
        match (self.mapped, self.place(offset, len)) {
            (Some(range), _) if range.get_buffer(offset, &mut into) => done(),
            (None, Some(_)) if len == 0 => done(),
            (None, Some(place)) => self.scope.start(|engine| {
                engine.access(
                    self.owner,
                    self.scoped(Access::Get { place, len }),
                    into,
                    token,
                )
            }),
            _ => self.out_of_bounds(offset, len),
        }
    }

    /// With `previous`, which has the word's length, done once that holds the word's old value.
    /// Otherwise done once the atomic has left.
    pub fn atomic(
        &self,
        offset: usize,
        atomic: Atomic,
        previous: Option<BlockMut>,
        token: Option<Token>,
    ) -> Started {
        let len = atomic.width as usize;
        assert!(previous.is_none_or(|previous| previous.len() == len));
        let Some(place) = self.place(offset, len) else {
            return self.out_of_bounds(offset, len);
        };
        let Some(range) = self.mapped else {
            let fetches = previous.is_some();
            let access = Access::Atomic {
                place,
                atomic,
                fetches,
            };
            let local = previous.map_or_else(Buffer::empty, Buffer::from);
            return (self.scope)
                .start(|engine| engine.access(self.owner, self.scoped(access), local, token));
        };
        match (range.atomic(offset, atomic), previous) {
            (None, _) => return Started::Finished(Status::failed(&Error::Misaligned { offset })),
            (Some(found), Some(previous)) => previous.write(&found.to_le_bytes()[..len]),
            (Some(_), None) => {}
        }
        done()
    }
}
