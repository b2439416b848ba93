//! The shortest way from a symmetric address and a PE to mapped memory.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use rucx::raw::{MappedRange, Width};

use crate::memory::control::{Control, GRANULE, granules};
use crate::memory::pages::pointer;
use crate::memory::segments::HEAP;

/// A range of symmetric addresses, and where one PE's copy of it is mapped. It only ever grows.
struct View {
    addresses: Range<usize>,
    /// A multiple of 8, so an aligned word that starts within it ends within it.
    len: AtomicUsize,
    base: AtomicPtr<u8>,
}

impl View {
    fn empty(addresses: Range<usize>) -> Self {
        Self {
            addresses,
            len: AtomicUsize::new(0),
            base: AtomicPtr::default(),
        }
    }

    /// With the bytes that the view has from there on.
    #[inline(always)]
    fn offset_of(&self, address: *mut u8) -> Option<(usize, usize)> {
        let offset = address.addr().wrapping_sub(self.addresses.start);
        let len = self.len.load(Acquire);
        (offset < len).then(|| (offset, len - offset))
    }

    #[inline(always)]
    fn at(&self, offset: usize) -> *mut u8 {
        self.base.load(Acquire).wrapping_add(offset)
    }
}

/// What this PE has mapped of one PE's heap and first range of static data.
pub struct Mapped {
    heap: View,
    data: View,
    /// For each granule that `data` can come to cover, the epoch in which it was found shared.
    stamps: Box<[AtomicU8]>,
    control: NonNull<Control>,
}

// SAFETY: the pointer stands for a shared reference to atomics.
unsafe impl Send for Mapped {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapped {}

impl Mapped {
    /// `addresses` are this PE's own of the two ranges.
    ///
    /// # Safety
    /// `control` must outlive the result, and `granules` must cover whatever static data gets mapped.
    pub unsafe fn new(
        addresses: [Range<usize>; 2],
        granules: usize,
        control: NonNull<Control>,
    ) -> Self {
        let [heap, data] = addresses.map(View::empty);
        // Zeros from the allocator take no memory until they are written.
        let stamps = Box::into_raw(vec![0u8; granules].into_boxed_slice());
        Self {
            heap,
            data,
            // SAFETY: the two types have the same layout.
            stamps: unsafe { Box::from_raw(stamps as *mut [AtomicU8]) },
            control,
        }
    }

    /// For this PE itself.
    ///
    /// # Safety
    /// Its symmetric memory must live for as long as `self` is used.
    pub unsafe fn map_in_place(&self) {
        for (segment, view) in [(HEAP, &self.heap), (HEAP + 1, &self.data)] {
            let base = pointer(view.addresses.start);
            // SAFETY: as the caller promises.
            unsafe { self.extend(segment, base, view.addresses.len()) };
        }
        let epoch = self.control().epoch.0.current();
        (self.stamps.iter()).for_each(|stamp| stamp.store(epoch, Release));
    }

    /// # Safety
    /// `len` bytes at `base` must be the start of the PE's heap, or for any other segment of its
    /// static data, for as long as `self` is used.
    pub unsafe fn extend(&self, segment: usize, base: *mut u8, len: usize) {
        let view = match segment {
            HEAP => &self.heap,
            _ => &self.data,
        };
        view.base.store(base, Release);
        // Pairs with the Acquire load in `offset_of`, after which no shorter mapping is seen.
        view.len.store(len.min(view.addresses.len()) & !7, Release);
    }

    /// Notes that these positions of static data were found shared in `epoch`. If that is news, it
    /// calls `before`, and only then opens them to the direct path.
    pub fn stamp(&self, positions: &Range<usize>, epoch: Option<u8>, before: impl FnOnce()) {
        let stamps = &self.stamps[granules(positions)];
        if !stamps.iter().all(|one| Some(one.load(Acquire)) == epoch) {
            before();
            (stamps.iter()).for_each(|one| one.store(epoch.unwrap_or(0), Release));
        }
    }

    /// For a PE that is no neighbor, this PE's own.
    #[inline(always)]
    pub fn control(&self) -> &Control {
        // SAFETY: as the caller of `new` has promised.
        unsafe { self.control.as_ref() }
    }

    #[inline(always)]
    pub fn has_sleeper(&self) -> bool {
        self.control().watchpoint.0.is_armed()
    }

    #[inline(always)]
    fn is_current(&self, stamp: &AtomicU8) -> bool {
        stamp.load(Acquire) == self.control().epoch.0.current()
    }

    /// It finds nothing that is not aligned.
    #[inline(always)]
    pub fn word(&self, address: *mut u8, width: Width) -> Option<MappedRange> {
        let len = width as usize;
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
                let (offset, room) = self.data.offset_of(address)?;
                (len <= room).then_some(())?;
                let stamps = self.stamps.get(granules(&(offset..offset + len)))?;
                (stamps.iter().all(|stamp| self.is_current(stamp))).then(|| self.data.at(offset))?
            }
        };
        // SAFETY: the bytes lie within the view.
        Some(unsafe { MappedRange::new(found, len) })
    }
}
