//! Remote memory access: direct where the region is mapped, and otherwise by RDMA or by frames.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use super::Worker;
use crate::datatype::{Block, BlockMut, Buffer};
use crate::memory::{
    self, Atomic, MappedRange, Region, RegionKey, RemoteKey, RemoteRegion, stillness,
};
use crate::proto::snapshot::Pending;
use crate::proto::{Access, Place};
use crate::types::address::Address;
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;

fn done() -> Started {
    Started::Finished(Status::Done(Message::default()))
}

#[cold]
fn out_of_bounds(region: &RemoteRegion, offset: usize, len: usize) -> Started {
    let region = region.len;
    Started::Finished(Status::failed(&Error::OutOfBounds {
        offset,
        len,
        region,
    }))
}

impl RemoteRegion {
    fn remote(&self, offset: usize) -> Option<RemoteKey> {
        self.remote.map(|remote| remote.advanced(offset))
    }

    fn place(&self, offset: usize, len: usize) -> Option<Place> {
        (offset <= self.len && len <= self.len - offset).then_some(Place {
            region: self.id,
            offset,
        })
    }
}

impl Worker {
    /// Lets every peer that gets the key access the window, until [`Worker::deregister`].
    pub fn register(&self, window: MappedRange) -> Region {
        Region {
            id: self.core.lock().engine.register(window),
            len: window.len(),
            exposure: None,
        }
    }

    /// Registers the region with the host's RDMA adapters too, if there are any and `single_copy` is
    /// on. That pins all its pages. `is_shared` says that it lies in a shared mapping, and `on_host`
    /// how many processes of this host expose as much. Keys that were made before lack this.
    pub fn expose(&self, region: &mut Region, is_shared: bool, on_host: usize) {
        let mut core = self.core.lock();
        let window = core
            .engine
            .own_window(region.id)
            .expect("the region is registered");
        region.exposure = core
            .engine
            .expose_region(window.block(), is_shared, on_host);
        core.print_warnings();
    }

    /// Later accesses by frames are refused. Peers' mappings, and this worker's own handles to the
    /// region, must no longer be used. An access by RDMA would fail the lanes that it tries.
    pub fn deregister(&self, region: Region) {
        self.core.lock().engine.deregister(region.id);
    }

    /// Whether the parameters allow mapping peers' regions.
    pub fn maps_regions(&self) -> bool {
        self.maps_regions
    }

    /// Whether [`Worker::expose`] has anything to register with.
    pub fn has_adapters(&self) -> bool {
        Address::decode(&self.address).is_ok_and(|address| !address.verbs.is_empty())
    }

    /// Runs `work` while rucx's threads touch no memory of the program's, and no peer writes any by
    /// cross-memory attach. `None` if a message that is arriving prevents that.
    pub fn while_still<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let mut core = self.core.lock();
        let is_receiving = |(pending, _)| matches!(pending, Pending::Receiving { .. });
        let is_still = !core.engine.snapshot().pending.into_iter().any(is_receiving);
        let _others = stillness::lock();
        is_still.then(work)
    }

    /// Maps the region if that is possible and allowed. It needs no call from the owner.
    pub fn open_region(&self, owner: Endpoint, key: &RegionKey) -> RemoteRegion {
        let core = self.core.lock();
        let is_own = core.engine.find_endpoint(self.name) == Some(owner);
        let own = core.engine.own_window(key.id).filter(|_| is_own);
        drop(core);
        self.open_region_at(owner, key, own)
    }

    /// The same, but even an own region is mapped anew, so that the handle may outlive it.
    pub(crate) fn open_region_apart(&self, owner: Endpoint, key: &RegionKey) -> RemoteRegion {
        self.open_region_at(owner, key, None)
    }

    fn open_region_at(
        &self,
        owner: Endpoint,
        key: &RegionKey,
        own: Option<MappedRange>,
    ) -> RemoteRegion {
        let ticket = key.ticket.filter(|_| self.maps_regions && own.is_none());
        let mapping = ticket.and_then(|ticket| memory::claim(&ticket, key.len).ok());
        // SAFETY: the handle keeps the mapping beside the window.
        let mapped = mapping
            .as_ref()
            .map(|map| unsafe { MappedRange::new(map.as_mut_ptr(), map.len()) });
        let window = own.or(mapped);
        let remote = key.remote.filter(|_| window.is_none());
        if self.core.lock().engine.note_path(owner, window.is_some()) || remote.is_some() {
            self.has_mixed_paths.store(true, Relaxed);
        }
        RemoteRegion {
            owner,
            id: key.id,
            len: key.len,
            window,
            remote,
            _mapping: mapping,
        }
    }

    /// Done once `from` may be reused. [`Worker::flush`] tells when the bytes are in place.
    pub fn put(
        &self,
        region: &RemoteRegion,
        offset: usize,
        from: Block,
        token: Option<Token>,
    ) -> Started {
        match (region.window, region.place(offset, from.len())) {
            (Some(window), _) if window.put(offset, from) => done(),
            (None, Some(place)) => self.act_and_leave(|engine| {
                engine.put(region.owner, place, region.remote(offset), from, token)
            }),
            _ => out_of_bounds(region, offset, from.len()),
        }
    }

    /// Done once `into` holds the bytes.
    pub fn get(
        &self,
        region: &RemoteRegion,
        offset: usize,
        into: BlockMut,
        token: Option<Token>,
    ) -> Started {
        let len = into.len();
        match (region.window, region.place(offset, len)) {
            (Some(window), _) if window.get(offset, into) => done(),
            (None, Some(_)) if len == 0 => done(),
            (None, Some(place)) => self.act_and_leave(|engine| {
                engine.access(
                    region.owner,
                    Access::Get { place, len },
                    region.remote(offset),
                    into.into(),
                    token,
                )
            }),
            _ => out_of_bounds(region, offset, len),
        }
    }

    /// With `previous`, which has the word's length, done once that holds the word's old value.
    /// Otherwise done once the atomic has left.
    pub fn atomic(
        &self,
        region: &RemoteRegion,
        offset: usize,
        atomic: Atomic,
        previous: Option<BlockMut>,
        token: Option<Token>,
    ) -> Started {
        let len = atomic.width as usize;
        assert!(previous.is_none_or(|previous| previous.len() == len));
        let Some(place) = region.place(offset, len) else {
            return out_of_bounds(region, offset, len);
        };
        let Some(window) = region.window else {
            let access = Access::Atomic {
                place,
                atomic,
                fetches: previous.is_some(),
            };
            let local = previous.map_or_else(Buffer::empty, Buffer::from);
            return self
                .act_and_leave(|engine| engine.access(region.owner, access, None, local, token));
        };
        match (window.atomic(offset, atomic), previous) {
            (None, _) => return Started::Finished(Status::failed(&Error::Misaligned { offset })),
            (Some(found), Some(previous)) => previous.write(&found.to_le_bytes()[..len]),
            (Some(_), None) => {}
        }
        done()
    }

    /// Once it is done, each peer sees the earlier puts and atomics before any later ones.
    pub fn fence(&self, token: Option<Token>) -> Started {
        // Frames keep their order and so do stores, but a store or RDMA could overtake anything.
        if self.has_mixed_paths.load(Relaxed) {
            return self.flush(token);
        }
        fence(Release);
        done()
    }

    /// Done once all earlier accesses are complete, here and at their targets.
    pub fn flush(&self, token: Option<Token>) -> Started {
        fence(SeqCst);
        self.flush_accesses(token)
    }
}
