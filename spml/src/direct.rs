//! The shortest way from a symmetric address and a PE to mapped memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use rucx::raw::MappedRange;

use crate::memory::control::{Control, GRANULE, granules};

/// A range of symmetric addresses, and where one PE's copy of it is mapped. It only ever grows.
pub struct View {
    start: usize,
    /// A multiple of 8, so an aligned word that starts within it ends within it.
    len: AtomicUsize,
    base: AtomicPtr<u8>,
}

impl View {
    fn empty(start: usize) -> Self {
        Self {
            start,
            len: AtomicUsize::new(0),
            base: AtomicPtr::default(),
        }
    }

    /// # Safety
    /// `len` bytes at `base` must be that memory, and stay so for as long as the view is used.
    pub unsafe fn extend(&self, base: *mut u8, len: usize) {
        self.base.store(base, Release);
        // Pairs with the Acquire load in `offset_of`, after which no shorter mapping is seen.
        self.len.store(len & !7, Release);
    }

    /// With the bytes that the view has from there on.
    #[inline(always)]
    fn offset_of(&self, address: *mut u8) -> Option<(usize, usize)> {
        let (offset, len) = (
            address.addr().wrapping_sub(self.start),
            self.len.load(Acquire),
        );
        (offset < len).then(|| (offset, len - offset))
    }

    #[inline(always)]
    fn at(&self, offset: usize) -> *mut u8 {
        self.base.load(Acquire).wrapping_add(offset)
    }
}

/// What this PE has mapped of one PE's heap and first range of static data.
pub struct Mapped {
    pub heap: View,
    pub data: View,
    /// For each granule that `data` can come to cover, the epoch in which it was found shared.
    pub stamps: Box<[AtomicU8]>,
    /// It lasts as long as the job.
    pub control: &'static Control,
    /// The name of the PE's [`WakeSocket`](rucx::raw::WakeSocket).
    pub socket: u64,
}

impl Mapped {
    /// `starts` has this PE's own addresses of the two ranges.
    pub fn new(
        starts: [usize; 2],
        granules: usize,
        control: &'static Control,
        socket: u64,
    ) -> Self {
        let [heap, data] = starts.map(View::empty);
        // Zeros from the allocator take no memory until they are written.
        let stamps = Box::into_raw(vec![0u8; granules].into_boxed_slice());
        Self {
            heap,
            data,
            // SAFETY: the two types have the same layout.
            stamps: unsafe { Box::from_raw(stamps as *mut [AtomicU8]) },
            control,
            socket,
        }
    }

    #[inline(always)]
    pub fn has_sleeper(&self) -> bool {
        self.control.watchpoint.0.is_armed()
    }

    #[inline(always)]
    fn is_current(&self, stamp: &AtomicU8) -> bool {
        stamp.load(Acquire) == self.control.epoch.0.current()
    }

    /// `len` is 4 or 8. It finds nothing that is not aligned.
    #[inline(always)]
    pub fn word(&self, address: *mut u8, len: usize) -> Option<MappedRange> {
        let found = match self.heap.offset_of(address) {
            Some((offset, _)) => self.heap.at(offset),
            None => {
                let (offset, _) = self.data.offset_of(address)?;
                // SAFETY: there is a stamp for each granule of the view.
                let stamp = unsafe { self.stamps.get_unchecked(offset / GRANULE) };
                self.is_current(stamp).then(|| self.data.at(offset))?
            }
        };
        // SAFETY: the word lies within the view, and within one granule.
        (found.addr() & (len - 1) == 0).then(|| unsafe { MappedRange::new(found, len) })
    }

    #[inline(always)]
    pub fn bytes(&self, address: *mut u8, len: usize) -> Option<MappedRange> {
        let found = match self.heap.offset_of(address) {
            Some((offset, room)) => (len <= room).then(|| self.heap.at(offset))?,
            None => {
                let (offset, _) = self
                    .data
                    .offset_of(address)
                    .filter(|&(_, room)| len <= room)?;
                let stamps = self.stamps.get(granules(&(offset..offset + len)))?;
                (stamps.iter().all(|stamp| self.is_current(stamp))).then(|| self.data.at(offset))?
            }
        };
        // SAFETY: the bytes lie within the view.
        Some(unsafe { MappedRange::new(found, len) })
    }
}

/// An entry of a [`Table`]. It lasts as long as the job.
pub type Mappings = &'static Mapped;

/// Mappings by PE. Each context has its own, so a team's numbering costs its accesses nothing.
pub struct Table {
    pes: AtomicUsize,
    entries: AtomicPtr<Mappings>,
}

impl Table {
    pub const fn empty() -> Self {
        Self {
            pes: AtomicUsize::new(0),
            entries: AtomicPtr::new(std::ptr::null_mut()),
        }
    }

    /// # Safety
    /// `entries` and the memory behind them must live until [`Table::withdraw`]. No other call may
    /// overlap either.
    pub unsafe fn publish(&self, entries: &[Mappings]) {
        self.entries.store(entries.as_ptr().cast_mut(), Relaxed);
        self.pes.store(entries.len(), Relaxed);
    }

    pub fn withdraw(&self) {
        self.pes.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn find(&self, pe: i32) -> Option<Mappings> {
        let pe = pe as u32 as usize;
        // SAFETY: the table has an element for each PE, and lives while their count is not zero.
        (pe < self.pes.load(Relaxed)).then(|| unsafe { *self.entries.load(Relaxed).add(pe) })
    }
}
