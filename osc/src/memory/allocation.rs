//! The memory that a window takes for itself.

use std::io;
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;
use rucx::raw::Worker;
use rucx::raw::window::FilePlace;
use rucx_ompi::process;

use super::arena::Arena;
use super::program;

static ARENA: Mutex<Arena> = Mutex::new(Arena::new());

/// Whether some peer may map this process's memory.
pub fn can_share(worker: &Worker) -> bool {
    worker.maps_regions() && process::local_peers() > 0
}

/// Where peers find `len` bytes at `base`, if rucx has allocated them.
pub fn place_of(worker: &Worker, base: *const u8, len: usize) -> Option<FilePlace> {
    let own = ARENA.lock().place_of(worker, base.addr(), len);
    own.or_else(|| program::arena().place_of(worker, base.addr(), len))
}

/// Ends the thread that hands out the files.
pub fn stop_sharing() {
    ARENA.lock().withdraw();
    program::arena().withdraw();
}

/// Bytes that start as zeros, as those of Open MPI's own windows do.
pub struct Allocation {
    base: NonNull<u8>,
    /// What they lie in, unless that is the arena.
    private: Option<MmapRaw>,
}

impl Allocation {
    /// `alignment` is a power of two.
    pub fn shared(len: usize, alignment: usize) -> io::Result<Self> {
        let base = ARENA.lock().allocate(len, alignment)?;
        Ok(Self {
            base,
            private: None,
        })
    }

    /// As [`Allocation::shared`] if that `is_wanted` and can be had. Private memory may get huge pages.
    pub fn new(len: usize, alignment: usize, is_wanted: bool) -> io::Result<Self> {
        if is_wanted && let Ok(shared) = Self::shared(len, alignment) {
            return Ok(shared);
        }
        let map = MmapRaw::from(MmapMut::map_anon(
            len.checked_add(alignment)
                .ok_or(io::ErrorKind::OutOfMemory)?,
        )?);
        let base = map
            .as_mut_ptr()
            .map_addr(|address| address.next_multiple_of(alignment));
        Ok(Self {
            base: NonNull::new(base).expect("it is mapped"),
            private: Some(map),
        })
    }

    pub fn base(&self) -> NonNull<u8> {
        self.base
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.private.is_none() {
            let mut arena = ARENA.lock();
            // SAFETY: the block is the arena's, and whoever has used its address has kept this.
            unsafe {
                arena.clear(self.base);
                arena.free(self.base);
            }
        }
    }
}
