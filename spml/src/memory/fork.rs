//! Giving a forked child its own symmetric memory. Left shared, its writes would reach the parent.
//!
//! The child copies what lies in the backing file, and the parent waits for that. So the parent needs
//! no room for a copy. The handlers run while the program's own hold their locks, so they allocate
//! nothing. The system calls are made directly, since Open MPI patches the C library's.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rustix::fs::{self, SeekFrom};
use rustix::io::{self, Errno};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags};
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::backing::{Backing, FILE_NAME, READ_WRITE};
use super::maps;
use super::pages::{overlap, pointer};
use super::threads::BlockedSignals;

/// The thread that holds the lock, or 0. A child has its maker's identity.
static HOLDER: AtomicUsize = AtomicUsize::new(0);

fn this_thread() -> usize {
    // SAFETY: the call has no conditions.
    unsafe { libc::pthread_self() as usize }
}

/// Lets one thread fork at a time. A signal handler could fork too, or write the parent's memory from
/// the child, so none runs meanwhile.
pub(super) struct ForkLock {
    _signals: BlockedSignals,
}

impl ForkLock {
    pub fn acquire() -> Self {
        let _signals = BlockedSignals::new();
        while (HOLDER.compare_exchange(0, this_thread(), SeqCst, SeqCst)).is_err() {
            std::thread::sleep(Duration::from_micros(50));
        }
        Self { _signals }
    }
}

impl Drop for ForkLock {
    fn drop(&mut self) {
        HOLDER.store(0, SeqCst);
    }
}

/// What passes from one handler of a fork to the next.
struct Fork {
    /// If there is anything to copy: the parent's end, and the end by which the child says that it has.
    sockets: Option<std::io::Result<(OwnedFd, OwnedFd)>>,
    _lock: ForkLock,
}

struct Current(UnsafeCell<Option<Fork>>);

// SAFETY: only the lock's holder touches it. A thread-local of a loaded library would allocate.
unsafe impl Sync for Current {}

static CURRENT: Current = Current(UnsafeCell::new(None));

/// `None` if the fork began before the handlers were installed.
fn take_current() -> Option<Fork> {
    // SAFETY: this thread holds the lock.
    (HOLDER.load(SeqCst) == this_thread()).then(|| unsafe { (*CURRENT.0.get()).take() })?
}

pub(super) fn prepare() {
    let _lock = ForkLock::acquire();
    let is_in_use = |own: &&Backing| !own.heap().is_empty() || own.has_static_pages();
    let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
    let connect = || Ok(net::socketpair(family, SocketType::STREAM, flags, None)?);
    let sockets = (Backing::get().filter(is_in_use)).map(|_| rucx::raw::open_briefly(connect));
    // SAFETY: this thread holds the lock.
    unsafe { *CURRENT.0.get() = Some(Fork { sockets, _lock }) };
}

pub(super) fn resume_parent() {
    if let Some(fork) = take_current()
        && let Some(Ok((ours, theirs))) = fork.sockets
    {
        // The read then also ends if the child has died, or was never made.
        drop(theirs);
        let _ = io::retry_on_intr(|| io::read(&ours, &mut [0u8]));
    }
}

/// # Safety
/// Only in a child that has just been forked.
pub(super) unsafe fn start_child() {
    let Some(fork) = take_current() else {
        return;
    };
    if let (Some(backing), Some(sockets)) = (Backing::get(), fork.sockets) {
        let sockets = sockets.map_err(|cause| Errno::from_io_error(&cause).unwrap_or(Errno::IO));
        let copied = sockets.and_then(|(parents, ours)| {
            drop(parents);
            // The list of mappings needs a descriptor, and the program may have used all that it can.
            let limits = getrlimit(Resource::Nofile);
            let (current, maximum) = (limits.maximum, limits.maximum);
            let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
            // SAFETY: as the caller promises.
            unsafe { copy_all(backing) }?;
            let _ = setrlimit(Resource::Nofile, limits);
            let _ = net::send(ours, &[0], SendFlags::NOSIGNAL);
            Ok(())
        });
        if let Err(cause) = copied {
            give_up(cause);
        }
    }
    // SAFETY: as the caller promises.
    Backing::get().inspect(|backing| unsafe { backing.leave() });
    rucx_ompi::shmem::disown();
}

fn give_up(cause: Errno) -> ! {
    let advice = match cause {
        Errno::MFILE => "raise `ulimit -n`\n",
        Errno::NOMEM => "there is no memory for the copy, or `ulimit -d` forbids it\n",
        _ => "a system call has failed\n",
    };
    let reason = "rucx: cannot give a forked child its own symmetric memory: ";
    // SAFETY: both calls are async-signal-safe, and the texts are readable.
    unsafe {
        for text in [reason, advice] {
            libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
        }
        libc::_exit(1)
    }
}

/// Only the kernel knows which pages the program has since protected, or replaced.
///
/// # Safety
/// The process must have one thread, which takes no signal.
unsafe fn copy_all(backing: &Backing) -> Result<(), Errno> {
    let (heap, mut has_seen_heap, mut result) = (backing.heap(), false, Ok(()));
    let listed = maps::each_mapping(|mapping| {
        let name = mapping.path.strip_prefix("/memfd:").unwrap_or_default();
        if mapping.is_shared && name.starts_with(FILE_NAME) && result.is_ok() {
            has_seen_heap |= overlap(&mapping.range, &heap).is_some();
            // SAFETY: as the caller promises.
            result = unsafe { copy(backing, mapping.range, mapping.offset, mapping.protection) };
        }
    });
    if backing.has_static_pages() {
        listed?;
    }
    if listed.is_err() && !has_seen_heap {
        let protection = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: as the caller promises.
        return unsafe { copy(backing, heap, backing.layout().heap().start, protection) };
    }
    result
}

/// Puts private memory with the same bytes in the place of `range`, which maps the file at `offset`.
///
/// # Safety
/// As for [`copy_all`].
unsafe fn copy(
    backing: &Backing,
    range: Range<usize>,
    offset: usize,
    protection: MprotectFlags,
) -> Result<(), Errno> {
    /// Halves the time of a long copy, and wastes nothing where all pages are in use.
    const WORTH_HUGE_PAGES: usize = 8 << 20;
    let (start, len, file) = (pointer(range.start), range.len(), backing.file());
    let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
    // SAFETY: as the caller promises, nothing else runs until the bytes are back.
    unsafe { mm::mmap_anonymous(start, len, READ_WRITE, flags) }?;
    let within = |place: u64| (place as usize - offset).min(len);
    let mut at = 0;
    // A hole takes no memory, and its copy should not either.
    while at < len {
        let (from, to) = match fs::seek(file, SeekFrom::Data((offset + at) as u64)) {
            Ok(data) if within(data) == len => break,
            Ok(data) => (
                within(data),
                fs::seek(file, SeekFrom::Hole(data)).map_or(len, within),
            ),
            Err(Errno::NXIO) => break,
            Err(_) => (at, len),
        };
        // SAFETY: the bytes lie in the new mapping, and the advice changes none.
        let mut rest = unsafe {
            if to - from >= WORTH_HUGE_PAGES {
                let _ = mm::madvise(start.byte_add(from), to - from, Advice::LinuxHugepage);
            }
            std::slice::from_raw_parts_mut(start.cast::<u8>().add(from), to - from)
        };
        while !rest.is_empty() {
            let place = (offset + to - rest.len()) as u64;
            match io::retry_on_intr(|| io::pread(file, &mut *rest, place))? {
                0 => return Err(Errno::IO),
                count => rest = &mut rest[count..],
            }
        }
        at = to.max(at + 1);
    }
    // SAFETY: that is the protection which the program gave these pages.
    unsafe { mm::mprotect(start, len, protection) }
}
