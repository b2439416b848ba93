//! Room for one long frame beside each ring, which goes to whoever has read that frame.
//!
//! Writing lines that this core has just read is quicker than taking old ones from the other core. So two
//! workers that answer each other pass their two cells back and forth. One that has none uses its ring.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use memmap2::MmapRaw;

use super::ring::{Cell, HEAD};

/// The end of a segment.
#[derive(Clone)]
pub(super) struct Area {
    pub map: Arc<MmapRaw>,
    pub start: usize,
}

/// Which of a peer's two segments, as this worker sees them.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Outgoing,
    Incoming,
}

impl Direction {
    /// The segment that holds `cell`, for a frame in the ring of this one.
    fn holder(self, cell: Cell) -> usize {
        self as usize ^ usize::from(cell == Cell::Opposite)
    }
}

/// One peer's two cells. The atomics only let its two rings share this, and are used under one lock.
pub(super) struct Cells {
    areas: [OnceLock<Area>; 2],
    /// A bit for each that this worker may write.
    held: AtomicU8,
    /// The one that came last.
    latest: AtomicU8,
    /// The length of the frame that was last read in each.
    warm: [AtomicUsize; 2],
}

impl Default for Cells {
    fn default() -> Self {
        Self {
            areas: Default::default(),
            held: AtomicU8::new(1 << Direction::Outgoing as u8),
            latest: AtomicU8::new(Direction::Outgoing as u8),
            warm: Default::default(),
        }
    }
}

impl Cells {
    pub fn add(&self, direction: Direction, area: Area) {
        self.areas[direction as usize].get_or_init(|| area);
    }

    /// Takes one with room for a frame of `len` bytes: the one whose last frame was most like it, and so has
    /// left the right lines in this cache.
    #[inline]
    pub fn take(&self, len: usize) -> Option<Cell> {
        let (held, latest) = (self.held.load(Relaxed), self.latest.load(Relaxed));
        let serves =
            |&index: &u8| held & 1 << index != 0 && self.frame(index.into(), len).is_some();
        let misfit = |&index: &u8| self.warm[usize::from(index)].load(Relaxed).abs_diff(len);
        let index = [latest, 1 - latest]
            .into_iter()
            .filter(serves)
            .min_by_key(misfit)?;
        self.held.store(held & !(1 << index), Relaxed);
        Some([Cell::Own, Cell::Opposite][usize::from(index)])
    }

    /// The peer's frame of `len` bytes in it has been read.
    #[inline]
    pub fn keep(&self, cell: Cell, len: usize) {
        let index = Direction::Incoming.holder(cell) as u8;
        self.held
            .store(self.held.load(Relaxed) | 1 << index, Relaxed);
        self.latest.store(index, Relaxed);
        self.warm[usize::from(index)].store(len, Relaxed);
    }

    /// Where a frame of `len` bytes starts, which the ring of `direction` has in `cell`.
    #[inline]
    pub fn locate(&self, direction: Direction, cell: Cell, len: usize) -> *mut u8 {
        (self.frame(direction.holder(cell), len)).expect("a shared-memory ring is corrupt")
    }

    /// It lies in its lines as it would in a ring.
    #[inline]
    fn frame(&self, index: usize, len: usize) -> Option<*mut u8> {
        let Area { map, start } = self.areas[index].get()?;
        (start + HEAD + len <= map.len()).then(|| map.as_mut_ptr().wrapping_add(start + HEAD))
    }
}
