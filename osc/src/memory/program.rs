//! The memory of `MPI_Alloc_mem`. It outlives MPI, as the heap does.

use std::cell::RefCell;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use rucx_ompi::process;

use super::arena::Arena;
use super::fork::Snapshot;

/// A child could not use `parking_lot`, whose table another thread may have held.
static ARENA: Mutex<Arena> = Mutex::new(Arena::new());
/// This process is a forked child, whose files are still its parent's.
static IS_CHILD: AtomicBool = AtomicBool::new(false);

type Forking = (MutexGuard<'static, Arena>, io::Result<Vec<Snapshot>>);

thread_local! {
    /// Present in the thread that forks.
    static FORKING: RefCell<Option<Forking>> = const { RefCell::new(None) };
}

pub fn arena() -> MutexGuard<'static, Arena> {
    ARENA.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    if !IS_CHILD.load(Relaxed) {
        let arena = arena();
        let snapshots = arena.segments.iter().map(Snapshot::of).collect();
        FORKING.set(Some((arena, snapshots)));
    }
}

extern "C" fn in_parent() {
    FORKING.take();
}

extern "C" fn in_child() {
    let Some((arena, snapshots)) = FORKING.take() else {
        return;
    };
    IS_CHILD.store(true, Relaxed);
    // SAFETY: each is its segment's, and a child has one thread.
    let replace = |(snapshot, segment): (Snapshot, _)| unsafe { snapshot.replace(segment) };
    if let Err(cause) =
        snapshots.and_then(|all| all.into_iter().zip(&arena.segments).try_for_each(replace))
    {
        // Going on, it could overwrite its parent's data.
        process::warn(format_args!(
            "cannot copy the memory of MPI_Alloc_mem for a forked child: {cause}"
        ));
        std::process::abort();
    }
}

/// `None` leaves the block to the heap.
pub fn alloc_mem(len: usize, alignment: usize) -> Option<NonNull<u8>> {
    static HANDLERS: Once = Once::new();
    // SAFETY: the handlers are safe to call, and this library stays loaded.
    HANDLERS.call_once(|| unsafe {
        _ = libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child))
    });
    let alignment = alignment
        .checked_next_power_of_two()
        .filter(|_| !IS_CHILD.load(Relaxed))?;
    arena().allocate(len, alignment).ok()
}

/// # Safety
/// [`alloc_mem`] has given the block, and nobody uses it any more.
pub unsafe fn free_mem(block: NonNull<u8>) {
    if !IS_CHILD.load(Relaxed) {
        // SAFETY: as the caller promises.
        unsafe { arena().free(block) }
    }
}
