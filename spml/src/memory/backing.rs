//! The file behind all of this PE's memory that peers can map. It lasts as long as the process, since
//! static data stays in it after finalization.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};

use rucx::raw::SharedFile;
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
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
    start: usize,
    len: usize,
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

    /// It may move, so no address in it stays good.
    pub fn resize(&mut self, len: usize) -> Result<(), Errno> {
        // SAFETY: it replaces nothing, and nothing borrows the mapping.
        let start =
            unsafe { mm::mremap(pointer(self.start), self.len, len, MremapFlags::MAYMOVE) }?;
        (self.start, self.len) = (start.expose_provenance(), len);
        Ok(())
    }

    /// Maps `len` bytes from the same place of the file on, which needs no descriptor.
    pub fn duplicate(&self, len: usize) -> Result<Self, Errno> {
        // SAFETY: from a length of 0 the kernel makes a further mapping, which replaces nothing.
        let start = unsafe { mm::mremap(pointer(self.start), 0, len, MremapFlags::MAYMOVE) }?;
        let start = start.expose_provenance();
        Ok(Self { start, len })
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
    file: SharedFile,
    layout: Layout,
    header: Header,
    /// Empty unless static data is offered.
    segments: Vec<Range<usize>>,
    /// 0 while there is none.
    heap_start: AtomicUsize,
    /// Whether an adapter holds on to the heap's pages.
    is_heap_pinned: AtomicBool,
    /// Whether any static data has moved here.
    has_static_pages: AtomicBool,
    /// Set in a forked child, to which none of this belongs.
    is_left: AtomicBool,
}

static BACKING: OnceLock<Backing> = OnceLock::new();

/// This PE's control words, which no peer sees unless there is a backing.
pub fn own_control() -> &'static Control {
    static UNSHARED: LazyLock<Control> = LazyLock::new(Control::default);
    Backing::get().map_or_else(|| &*UNSHARED, Backing::control)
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

    pub fn file(&self) -> &SharedFile {
        &self.file
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub(super) fn control(&self) -> &Control {
        self.header.control()
    }

    pub(super) fn segments(&self) -> &[Range<usize>] {
        &self.segments
    }

    pub(super) fn has_static_pages(&self) -> bool {
        self.has_static_pages.load(SeqCst)
    }

    pub fn note_pinned_heap(&self) {
        self.is_heap_pinned.store(true, SeqCst);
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
    fn static_range(&self, position: usize, len: usize) -> Range<usize> {
        let start = self.layout.statics().start + position;
        start..start + len
    }

    /// The addresses of each run of granules that are wanted.
    pub(super) fn wanted(&self) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (pages, position) in positioned(&self.segments) {
            let sharing = &self.header.sharing()[granules(&(position..position + pages.len()))];
            for (start, _) in
                (pages.step_by(GRANULE).zip(sharing)).filter(|(_, one)| one.is_wanted())
            {
                match runs.last_mut() {
                    Some(last) if last.end == start => last.end += GRANULE,
                    _ => runs.push(start..start + GRANULE),
                }
            }
        }
        runs
    }

    /// Leaves the pages as they were if it fails.
    ///
    /// # Safety
    /// They must be plain private static data at `position`, which nothing touches meanwhile.
    pub(super) unsafe fn move_pages(
        &self,
        pages: Range<usize>,
        position: usize,
    ) -> Result<(), Errno> {
        let (start, len) = (pointer(pages.start), pages.len());
        // SAFETY: the advice changes no contents. It fails where a load would, as on a guard region,
        // and a kernel that does not know it has none.
        match unsafe { mm::madvise(start, len, Advice::LinuxPopulateRead) } {
            Ok(()) | Err(Errno::INVAL) => {}
            Err(cause) => return Err(cause),
        }
        let range = self.static_range(position, len);
        self.file.release(range.clone())?;
        self.file.reserve(range.clone())?;
        let copy = Mapping::new(&self.file, range)?;
        for at in (0..len).step_by(size_of::<u64>()) {
            // SAFETY: the word lies in both ranges. A sanitizer would see a call of `memcpy`, and object
            // to the gaps between variables.
            unsafe {
                // A page of zeros stays a hole, and takes no memory.
                match pointer::<u64>(pages.start + at).read_volatile() {
                    0 => {}
                    word => pointer::<u64>(copy.start + at).write_volatile(word),
                }
            }
        }
        self.has_static_pages.store(true, SeqCst);
        // SAFETY: the copy has the same bytes, and the caller promises the rest.
        unsafe {
            mm::madvise(pointer(copy.start), len, Advice::LinuxDoFork)?;
            mm::mremap_fixed(pointer(copy.start), len, len, MremapFlags::MAYMOVE, start)?;
        }
        std::mem::forget(copy);
        self.sharing_of(pages).for_each(Sharing::set_shared);
        Ok(())
    }

    pub(super) fn may_hold(&self, pages: &Range<usize>) -> bool {
        overlap(&self.heap(), pages).is_some()
            || self.has_static_pages() && self.static_parts(pages.clone()).count() > 0
    }

    /// For pages that the program has replaced.
    pub(super) fn withdraw(&self, pages: Range<usize>) {
        let mut was_shared = false;
        for one in self.sharing_of(pages.clone()) {
            was_shared |= one.withdraw();
        }
        if was_shared {
            self.header.control().epoch.0.advance();
            for (part, position) in self.static_parts(pages) {
                let _ = self.file.release(self.static_range(position, part.len()));
            }
        }
    }

    /// The program's own mapping of these bytes of the file may be read-only.
    fn rewrite(&self, range: Range<usize>, write: &dyn Fn(&mut [u8])) {
        if let Ok(mapped) = Mapping::new(&self.file, range) {
            // SAFETY: the mapping is new, and the program has given up what the pages held.
            write(unsafe { std::slice::from_raw_parts_mut(pointer(mapped.start), mapped.len) });
        }
    }

    pub(super) fn reset_heap(&self, pages: &Range<usize>) {
        let heap = self.heap();
        let Some(part) = overlap(&heap, pages) else {
            return;
        };
        let start = self.layout.heap().start + part.start - heap.start;
        let range = start..start + part.len();
        match self.is_heap_pinned.load(SeqCst) {
            // The adapter would go on with the old pages.
            true => self.rewrite(range, &|bytes| bytes.fill(0)),
            false => _ = (self.file.release(range.clone())).and_then(|()| self.file.reserve(range)),
        }
    }

    /// The file's bytes for pages that are not shared mean nothing.
    pub(super) fn reset_static(&self, pages: Range<usize>) {
        for (part, position) in self.static_parts(pages) {
            let _ = self.file.release(self.static_range(position, part.len()));
            executable::each_initialized_part(&part, |stored, read| {
                let position = position + stored.start - part.start;
                self.rewrite(self.static_range(position, stored.len()), read);
            });
        }
    }

    /// A forked child would otherwise keep its parent's memory alive.
    ///
    /// # Safety
    /// Only in such a child, which must not use `self` again.
    pub(super) unsafe fn leave(&self) {
        self.is_left.store(true, SeqCst);
        // SAFETY: nothing finds the file any more, and it is never dropped.
        unsafe { libc::close(self.file.as_fd().as_raw_fd()) };
    }
}
