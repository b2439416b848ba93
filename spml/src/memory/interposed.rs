//! The program's calls that would mean something else on shared pages than on private ones.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute_copy;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;

use rucx_host::imports::{self, EVERY_FILE};

use super::backing::{Backing, Mapping};
use super::{executable, fork, overlap, pointer, whole_pages};

const MADV_DONTNEED_LOCKED: c_int = 24;

type Fork = unsafe extern "C" fn() -> libc::pid_t;
type Advise = unsafe extern "C" fn(*mut c_void, usize, c_int) -> c_int;
type Map =
    unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, libc::off_t) -> *mut c_void;

// The routines that ours stand for.
static FORK_WITHOUT_HANDLERS: OnceLock<Fork> = OnceLock::new();
static MADVISE: OnceLock<Advise> = OnceLock::new();
/// `mmap` and `mmap64`. An interposer of one may call the other.
static MMAP: [OnceLock<Map>; 2] = [const { OnceLock::new() }; 2];

/// # Safety
/// `F` is the type of a pointer to the routine `name`.
unsafe fn interpose<F: Copy>(name: &CStr, ours: F, theirs: &OnceLock<F>) {
    let found = imports::definition(name);
    if !found.is_null() {
        // SAFETY: as the caller promises, and this library stays loaded.
        unsafe {
            theirs.get_or_init(|| transmute_copy(&found));
            imports::rebind(EVERY_FILE, name, transmute_copy(&ours));
        }
    }
}

/// Has the program and the libraries that it has loaded call ours.
pub fn install() {
    // SAFETY: those are the routines' types.
    unsafe {
        interpose(c"madvise", madvise as Advise, &MADVISE);
        interpose(c"mmap", mmap::<0> as Map, &MMAP[0]);
        interpose(c"mmap64", mmap::<1> as Map, &MMAP[1]);
        // glibc has had it since 2.34.
        interpose(
            c"_Fork",
            fork_without_handlers as Fork,
            &FORK_WITHOUT_HANDLERS,
        );
    }
}

unsafe extern "C" fn fork_without_handlers() -> libc::pid_t {
    fork::prepare();
    // SAFETY: the program's own call, passed on.
    let child = unsafe { FORK_WITHOUT_HANDLERS.wait()() };
    match child {
        0 => fork::start_child(),
        _ => fork::resume_parent(),
    }
    child
}

/// Peers must not go on with a page that the program has replaced.
unsafe extern "C" fn mmap<const NAME: usize>(
    wish: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: libc::off_t,
) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    let start = unsafe { MMAP[NAME].wait()(wish, len, protection, flags, file, offset) };
    if let Some(backing) = Backing::get().filter(|_| start != libc::MAP_FAILED) {
        backing.withdraw(whole_pages(&(start.addr()..start.addr() + len)));
    }
    start
}

/// Discarding private memory resets it, but shared memory would keep its bytes.
unsafe extern "C" fn madvise(start: *mut c_void, len: usize, advice: c_int) -> c_int {
    let pages = whole_pages(&(start.addr()..start.addr().saturating_add(len).min(usize::MAX / 2)));
    let discards = matches!(
        advice,
        libc::MADV_DONTNEED | libc::MADV_FREE | MADV_DONTNEED_LOCKED
    );
    let Some(backing) = Backing::get().filter(|backing| discards && backing.may_hold(&pages))
    else {
        // SAFETY: the program's own call, passed on.
        return unsafe { MADVISE.wait()(start, len, advice) };
    };
    // Shared memory refuses to be freed lazily, and doing so at once is one of the outcomes.
    let advice = match advice {
        libc::MADV_FREE => libc::MADV_DONTNEED,
        other => other,
    };
    // SAFETY: as above.
    let result = unsafe { MADVISE.wait()(start, len, advice) };
    if result == 0 {
        backing.reset_heap(&pages);
        backing.reset_static(pages);
    }
    result
}

impl Backing {
    fn may_hold(&self, pages: &Range<usize>) -> bool {
        overlap(&self.heap(), pages).is_some()
            || self.has_static_pages.load(SeqCst) && self.static_parts(pages.clone()).count() > 0
    }

    fn withdraw(&self, pages: Range<usize>) {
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

    fn reset_heap(&self, pages: &Range<usize>) {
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
    fn reset_static(&self, pages: Range<usize>) {
        for (part, position) in self.static_parts(pages) {
            let _ = self.file.release(self.static_range(position, part.len()));
            executable::each_initialized_part(&part, |stored, read| {
                let position = position + stored.start - part.start;
                self.rewrite(self.static_range(position, stored.len()), read);
            });
        }
    }
}
