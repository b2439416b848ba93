//! The program's calls that would mean something else on shared pages than on private ones.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::mem::transmute_copy;
use std::sync::OnceLock;

use rucx_ompi::imports::{self, EVERY_FILE, LIBOPAL};

use super::backing::Backing;
use super::fork;
use super::pages::{pointer, whole_pages};

const MADV_DONTNEED_LOCKED: c_int = 24;

type Fork = unsafe extern "C" fn() -> libc::pid_t;
type Advise = unsafe extern "C" fn(*mut c_void, usize, c_int) -> c_int;
type Map =
    unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, libc::off_t) -> *mut c_void;
/// It is variadic, which makes no difference for integers on these processors.
type Syscall = unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> c_long;

// The routines that ours stand for.
static FORK_WITHOUT_HANDLERS: OnceLock<Fork> = OnceLock::new();
static MADVISE: OnceLock<Advise> = OnceLock::new();
static SYSCALL: OnceLock<Syscall> = OnceLock::new();
/// `mmap` and `mmap64`. An interposer of one may call the other.
static MMAP: [OnceLock<Map>; 2] = [const { OnceLock::new() }; 2];

/// # Safety
/// `F` is the type of a pointer to the routine `name`.
unsafe fn interpose<F: Copy>(library: &CStr, name: &CStr, ours: F, theirs: &OnceLock<F>) {
    let found = imports::definition(name);
    if !found.is_null() {
        // SAFETY: as the caller promises, and this library stays loaded.
        unsafe {
            theirs.get_or_init(|| transmute_copy(&found));
            imports::rebind(library, name, transmute_copy(&ours));
        }
    }
}

/// Has the program and the libraries that it has loaded call ours.
pub fn install() {
    // SAFETY: those are the routines' types.
    unsafe {
        interpose(EVERY_FILE, c"madvise", madvise as Advise, &MADVISE);
        interpose(EVERY_FILE, c"mmap", mmap::<0> as Map, &MMAP[0]);
        interpose(EVERY_FILE, c"mmap64", mmap::<1> as Map, &MMAP[1]);
        // glibc has had it since 2.34.
        interpose(
            EVERY_FILE,
            c"_Fork",
            fork_without_handlers as Fork,
            &FORK_WITHOUT_HANDLERS,
        );
        let has_stub = |name: &CStr| {
            libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).cast_const() != imports::definition(name)
        };
        if has_stub(c"madvise") || has_stub(c"mmap") {
            interpose(LIBOPAL, c"syscall", ompi_syscall as Syscall, &SYSCALL);
        }
    }
}

/// Open MPI's memory hooks may take a program's stub for the routine, and overwrite its code. The
/// program's calls then pass no slot until the hooks make the system call. One that has passed ours
/// already is handled twice, to the same effect.
unsafe extern "C" fn ompi_syscall(
    number: c_long,
    start: usize,
    len: usize,
    third: usize,
    fourth: usize,
    fifth: usize,
    sixth: usize,
) -> c_long {
    // SAFETY: Open MPI's own call, passed on.
    let call = |third| unsafe { SYSCALL.wait()(number, start, len, third, fourth, fifth, sixth) };
    match number {
        libc::SYS_madvise => advise(start, len, third as c_int, |advice| {
            call(advice as usize) as c_int
        })
        .into(),
        libc::SYS_mmap => {
            let start = call(third);
            note_mapping(pointer(start as usize), len);
            start
        }
        _ => call(third),
    }
}

unsafe extern "C" fn fork_without_handlers() -> libc::pid_t {
    fork::prepare();
    // SAFETY: the program's own call, passed on.
    let child = unsafe { FORK_WITHOUT_HANDLERS.wait()() };
    match child {
        // SAFETY: this is the child.
        0 => unsafe { fork::start_child() },
        _ => fork::resume_parent(),
    }
    child
}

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
    note_mapping(start, len);
    start
}

/// Peers must not go on with a page that the program has replaced.
fn note_mapping(start: *mut c_void, len: usize) {
    if let Some(backing) = Backing::get().filter(|_| start != libc::MAP_FAILED) {
        backing.withdraw(whole_pages(&(start.addr()..start.addr() + len)));
    }
}

unsafe extern "C" fn madvise(start: *mut c_void, len: usize, advice: c_int) -> c_int {
    // SAFETY: the program's own call, passed on.
    advise(start.addr(), len, advice, |advice| unsafe {
        MADVISE.wait()(start, len, advice)
    })
}

/// Discarding private memory resets it, but shared memory would keep its bytes.
fn advise(start: usize, len: usize, advice: c_int, give: impl FnOnce(c_int) -> c_int) -> c_int {
    let pages = whole_pages(&(start..start.saturating_add(len).min(usize::MAX / 2)));
    let discards = matches!(
        advice,
        libc::MADV_DONTNEED | libc::MADV_FREE | MADV_DONTNEED_LOCKED
    );
    let Some(backing) = Backing::get().filter(|backing| discards && backing.may_hold(&pages))
    else {
        return give(advice);
    };
    // Shared memory refuses to be freed lazily, and doing so at once is one of the outcomes.
    let advice = match advice {
        libc::MADV_FREE => libc::MADV_DONTNEED,
        other => other,
    };
    let result = give(advice);
    if result == 0 {
        backing.reset_heap(&pages);
        backing.reset_static(pages);
    }
    result
}
