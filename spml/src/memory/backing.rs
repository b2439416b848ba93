//! The file behind all of this PE's memory that peers can map. It lasts as long as the process, since
//! static data stays in it after finalization.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};

use rucx::raw::SharedFile;
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::param::page_size;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::control::{Control, GRANULE, Sharing, granules};
use super::executable;
use super::pages::{overlap, pointer, whole_pages};

pub const FILE_NAME: &str = "rucx-symmetric";
pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// The file holds a [`Control`], a [`Sharing`] for each granule, the heap, and the pages of static data
/// one segment after another. A place in that last part is called a position.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Layout {
    /// Either is 0 if that memory is not offered.
    pub heap_len: usize,
    pub static_len: usize,
}

impl Layout {
    pub fn heap(self) -> Range<usize> {
        let start =
            (size_of::<Control>() + self.static_len / GRANULE).next_multiple_of(page_size());
        start..start + self.heap_len
    }

    pub fn statics(self) -> Range<usize> {
        let start = self.heap().end.next_multiple_of(page_size());
        start..start + self.static_len
    }
}

/// A shared mapping of some PE's file, which a forked child does not get.
pub struct Mapping {
    pub start: usize,
    pub len: usize,
}

impl Mapping {
    pub fn new(file: impl AsFd, range: Range<usize>) -> Result<Self, Errno> {
        let (len, offset) = (range.len(), range.start as u64);
        // SAFETY: a new mapping replaces nothing, and the advice changes no contents.
        unsafe {
            let start = mm::mmap(pointer(0), len, READ_WRITE, MapFlags::SHARED, file, offset)?;
            let mapped = Self {
                start: start.expose_provenance(),
                len,
            };
            mm::madvise(start, len, Advice::LinuxDontFork).map(|()| mapped)
        }
    }

    pub fn as_ptr(&self) -> *mut u8 {
        pointer(self.start)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever uses the memory keeps its mapping.
        let _ = unsafe { mm::munmap(pointer(self.start), self.len) };
    }
}

/// The part of some PE's file that comes before the heap.
pub struct Header {
    mapped: Mapping,
    granules: usize,
}

impl Header {
    pub fn map(file: impl AsFd, layout: Layout) -> Result<Self, Errno> {
        Ok(Self {
            mapped: Mapping::new(file, 0..layout.heap().start)?,
            granules: layout.static_len / GRANULE,
        })
    }

    pub fn control(&self) -> &Control {
        // SAFETY: the mapping starts with one, and all PEs change it only by its atomics.
        unsafe { &*pointer(self.mapped.start) }
    }

    /// By granule.
    pub fn sharing(&self) -> &[Sharing] {
        let first = pointer(self.mapped.start + size_of::<Control>());
        // SAFETY: the layout has room for that many, which are atomics.
        unsafe { std::slice::from_raw_parts(first, self.granules) }
    }
}

/// Each segment of static data in whole pages, with its position.
pub fn positioned(segments: &[Range<usize>]) -> impl Iterator<Item = (Range<usize>, usize)> {
    segments.iter().map(whole_pages).scan(0, |next, pages| {
        let position = std::mem::replace(next, *next + pages.len());
        Some((pages, position))
    })
}

pub struct Backing {
    pub file: SharedFile,
    pub layout: Layout,
    pub header: Header,
    /// Empty unless static data is offered.
    pub(super) segments: Vec<Range<usize>>,
    /// 0 while there is none.
    heap_start: AtomicUsize,
    /// Whether an adapter holds on to the heap's pages.
    pub is_heap_pinned: AtomicBool,
    /// Whether any static data has moved here.
    pub(super) has_static_pages: AtomicBool,
    /// Set in a forked child, to which none of this belongs.
    is_left: AtomicBool,
}

static BACKING: OnceLock<Backing> = OnceLock::new();

/// This PE's control words, which no peer sees unless there is a backing.
pub fn own_control() -> &'static Control {
    static UNSHARED: LazyLock<Control> = LazyLock::new(Control::default);
    Backing::get().map_or_else(|| &*UNSHARED, |backing| backing.header.control())
}

impl Backing {
    /// Async-signal-safe.
    pub fn get() -> Option<&'static Self> {
        BACKING.get().filter(|own| !own.is_left.load(SeqCst))
    }

    pub fn create(heap_len: usize, offers_static: bool) -> io::Result<&'static Self> {
        let segments = offers_static.then(executable::static_data);
        let segments = segments.unwrap_or_default();
        let layout = Layout {
            heap_len,
            static_len: positioned(&segments).map(|(pages, _)| pages.len()).sum(),
        };
        let file = SharedFile::create(FILE_NAME, layout.statics().end)?;
        file.reserve(0..layout.heap().start)?;
        let header = Header::map(&file, layout)?;
        header.control().epoch.0.advance();
        Ok(BACKING.get_or_init(|| Self {
            file,
            layout,
            header,
            segments,
            heap_start: AtomicUsize::new(0),
            is_heap_pinned: AtomicBool::new(false),
            has_static_pages: AtomicBool::new(false),
            is_left: AtomicBool::new(false),
        }))
    }

    /// # Safety
    /// The heap's length at `start` must be the caller's to replace.
    pub(super) unsafe fn place_heap(&self, start: usize) -> Result<(), Errno> {
        let (heap, flags) = (self.layout.heap(), MapFlags::SHARED | MapFlags::FIXED);
        let (len, offset) = (heap.len(), heap.start as u64);
        self.file.reserve(heap)?;
        self.heap_start.store(start, SeqCst);
        // SAFETY: as the caller promises.
        unsafe { mm::mmap(pointer(start), len, READ_WRITE, flags, &self.file, offset) }.map(drop)
    }

    pub(super) fn heap(&self) -> Range<usize> {
        match self.heap_start.load(SeqCst) {
            0 => 0..0,
            start => start..start + self.layout.heap_len,
        }
    }

    pub(super) fn forget_heap(&self) {
        self.heap_start.store(0, SeqCst);
        let _ = self.file.release(self.layout.heap());
    }

    /// The parts of `addresses` that are static data, each with its position.
    pub(super) fn static_parts(
        &self,
        addresses: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, usize)> {
        positioned(&self.segments).filter_map(move |(pages, position)| {
            let part = overlap(&pages, &addresses)?;
            Some((part.clone(), position + part.start - pages.start))
        })
    }

    pub(super) fn sharing_of(&self, addresses: Range<usize>) -> impl Iterator<Item = &Sharing> {
        self.static_parts(addresses).flat_map(|(part, position)| {
            &self.header.sharing()[granules(&(position..position + part.len()))]
        })
    }

    /// Where in the file `len` bytes of static data at `position` are.
    pub(super) fn static_range(&self, position: usize, len: usize) -> Range<usize> {
        let start = self.layout.statics().start + position;
        start..start + len
    }

    /// For a forked child, which would otherwise keep its parent's memory alive.
    pub(super) fn leave(&self) {
        self.is_left.store(true, SeqCst);
        // SAFETY: nothing finds the file any more, and it is never dropped.
        unsafe { libc::close(self.file.as_fd().as_raw_fd()) };
    }
}
