//! Giving a forked child its own symmetric memory. Left shared, its writes would reach the parent.
//!
//! The parent takes a copy just before the fork, and the child moves that into place. The system
//! calls are made directly, since Open MPI patches the C library's.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use rucx::raw::SharedMemory;
use rustix::fs::{self, SeekFrom};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};

/// A copy of a fuller heap could exhaust the host, only for the child to call `exec`.
const LARGEST_HEAP_COPY: u64 = 256 << 20;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

struct Shared {
    start: *mut u8,
    len: usize,
    memory: Arc<SharedMemory>,
    is_heap: bool,
    /// Present during a fork, if a copy was made.
    copy: Option<*mut c_void>,
}

// SAFETY: the pointers are addresses of the whole process.
unsafe impl Send for Shared {}

impl Shared {
    fn take_copy(&self) -> Option<*mut c_void> {
        let (file, base) = self.memory.file();
        if self.is_heap && fs::fstat(file).ok()?.st_blocks as u64 * 512 > LARGEST_HEAP_COPY {
            return None;
        }
        // SAFETY: a new mapping replaces nothing.
        let copy = unsafe {
            mm::mmap_anonymous(
                std::ptr::null_mut(),
                self.len,
                READ_WRITE,
                MapFlags::PRIVATE | MapFlags::NORESERVE,
            )
        }
        .ok()?;
        let within = |position: u64| (position.saturating_sub(base) as usize).min(self.len);
        let mut at = 0;
        // Reading a hole would fill it.
        while at < self.len {
            let (start, end) = match fs::seek(file, SeekFrom::Data(base + at as u64)) {
                Ok(data) => (
                    within(data),
                    fs::seek(file, SeekFrom::Hole(data)).map_or(self.len, within),
                ),
                Err(Errno::NXIO) => break,
                Err(_) => (at, self.len),
            };
            // SAFETY: the range lies within both mappings.
            unsafe {
                std::ptr::copy_nonoverlapping(
                    self.start.add(start),
                    copy.cast::<u8>().add(start),
                    end - start,
                )
            };
            at = end.max(at + 1);
        }
        Some(copy)
    }

    /// Without a copy the child gets a private view: its writes are its own, but a page that it
    /// has not written follows the parent's.
    fn make_private(&self) -> Result<(), Errno> {
        let (start, (file, offset)) = (self.start.cast(), self.memory.file());
        // SAFETY: either call puts the same bytes in the place of this range, and the child has no
        // other thread.
        unsafe {
            match self.copy {
                Some(copy) => {
                    mm::mremap_fixed(copy, self.len, self.len, MremapFlags::MAYMOVE, start)
                }
                None => mm::mmap(
                    start,
                    self.len,
                    READ_WRITE,
                    MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE,
                    file,
                    offset,
                ),
            }
            .map(drop)
        }
    }
}

/// The ranges of this process that lie in shared memory. Static data stays so after finalization.
pub struct SharedRanges(Vec<Shared>);

static RANGES: Mutex<SharedRanges> = Mutex::new(SharedRanges(Vec::new()));

thread_local! {
    /// The lock, from one handler of a fork to the next.
    static HELD: RefCell<Option<MutexGuard<'static, SharedRanges>>> = const { RefCell::new(None) };
}

/// No fork happens while this is held.
pub fn lock() -> MutexGuard<'static, SharedRanges> {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(install_handlers);
    RANGES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SharedRanges {
    pub fn protect_static(&mut self, start: *mut u8, len: usize, memory: Arc<SharedMemory>) {
        if len > 0 {
            self.0.push(Shared {
                start,
                len,
                memory,
                is_heap: false,
                copy: None,
            });
        }
    }
}

pub fn protect_heap(memory: Arc<SharedMemory>, len: usize) {
    lock().0.push(Shared {
        start: memory.as_ptr(),
        len,
        memory,
        is_heap: true,
        copy: None,
    });
}

pub fn forget_heap() {
    lock().0.retain(|shared| !shared.is_heap);
}

/// Child handlers run in the order of their registration, and the program's own may write globals.
/// The library that `rucx run` preloads has registered before the program could.
fn install_handlers() {
    type Handler = Option<unsafe extern "C" fn()>;
    type Register = unsafe extern "C" fn(Handler, Handler, Handler);
    // SAFETY: the preloaded function has that type, and this library is never unloaded.
    unsafe {
        let preloaded = libc::dlsym(libc::RTLD_DEFAULT, c"rucx_preload_on_fork".as_ptr());
        match std::mem::transmute::<*mut c_void, Option<Register>>(preloaded) {
            Some(register) => register(Some(before_fork), Some(in_parent), Some(in_child)),
            None => _ = libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)),
        }
    }
}

extern "C" fn before_fork() {
    let mut ranges = lock();
    ranges
        .0
        .iter_mut()
        .for_each(|shared| shared.copy = shared.take_copy());
    HELD.set(Some(ranges));
}

extern "C" fn in_parent() {
    let Some(mut ranges) = HELD.take() else {
        return;
    };
    for shared in &mut ranges.0 {
        if let Some(copy) = shared.copy.take() {
            // SAFETY: nothing else knows of the copy.
            let _ = unsafe { mm::munmap(copy, shared.len) };
        }
    }
}

extern "C" fn in_child() {
    let Some(mut ranges) = HELD.take() else {
        return;
    };
    if ranges.0.iter().any(|shared| shared.make_private().is_err()) {
        const REASON: &[u8] = b"rucx: cannot give a forked child its own symmetric memory\n";
        // SAFETY: both calls are async-signal-safe, and the text is readable.
        unsafe {
            libc::write(libc::STDERR_FILENO, REASON.as_ptr().cast(), REASON.len());
            libc::_exit(1);
        }
    }
    // Dropping the heap would unmap what the child has just been given.
    std::mem::forget(std::mem::take(&mut ranges.0));
    rucx_host::shmem::disown();
}
