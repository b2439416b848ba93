//! Memory that this worker lets its peers access.

use std::sync::Arc;

use crate::datatype::MemoryKind;

use crate::link::Purpose;
use crate::memory::{MappedRange, MemoryHandle, RegionKey, SharedFd};
use crate::types::slab::SlabKey;
use crate::worker::Worker;

/// Every peer that gets its key can access it. Once it is dropped, accesses by frames are refused,
/// and one by RDMA fails the lanes that it tries.
pub struct Region {
    worker: Arc<Worker>,
    id: SlabKey,
    range: MappedRange,
    kind: MemoryKind,
    /// Present while it is pinned.
    handle: Option<MemoryHandle>,
}

impl Region {
    pub fn register(worker: &Arc<Worker>, range: MappedRange) -> Self {
        let id = worker.lock().engine.register(range);
        Self::registered(worker, id, range)
    }

    /// Registers it under the id in `key`, which other workers may use too. `None` if this one does already.
    pub(crate) fn register_under(
        worker: &Arc<Worker>,
        key: &RegionKey,
        range: MappedRange,
        is_writable: bool,
    ) -> Option<Self> {
        let is_new = worker
            .lock()
            .engine
            .register_as(key.id(), range, is_writable);
        is_new.then(|| Self::registered(worker, key.id(), range))
    }

    fn registered(worker: &Arc<Worker>, id: SlabKey, range: MappedRange) -> Self {
        Self {
            id,
            worker: worker.clone(),
            range,
            kind: MemoryKind::Host,
            handle: None,
        }
    }

    /// Registers it with the host's RDMA adapters too, if there are any and `single_copy` is on. That
    /// pins all its pages. `is_shared` says that it lies in a shared mapping, and `on_host` how many
    /// processes of this host pin as much. Keys that were made before lack this.
    pub fn pin(&mut self, is_shared: bool, on_host: usize) {
        let memory = match self.kind {
            MemoryKind::Host => self.range.block(),
        };
        let mut core = self.worker.lock();
        self.handle = core.engine.pin(Purpose::Region {
            memory,
            is_shared,
            on_host,
        });
        core.print_warnings();
    }

    /// Whether peers can reach it by RDMA.
    pub fn is_pinned(&self) -> bool {
        self.handle.is_some()
    }

    /// With `file`, the file that the region fills, a peer on this host can map it.
    pub fn key(&self, file: Option<&SharedFd>) -> RegionKey {
        let remote = self.handle.as_ref().map(|handle| handle.remote);
        let file = file.map(SharedFd::key).unwrap_or_default();
        RegionKey::new(self.id, self.range.len(), remote, file)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.worker.lock().engine.deregister(self.id);
    }
}
