//! OpenSHMEM on the rucx engine: the spml, atomic, sshmem and scoll components.
//!
//! `ffi` and `routines` hold the entry points. They try `direct`, which is all that a mapped PE needs,
//! and otherwise ask the `Job` for the part that does the work. Open MPI prints a failed call's code
//! and carries on, so every failure here ends the job.

mod collectives;
mod context;
mod counters;
mod direct;
mod ffi;
mod job;
mod locks;
mod memory;
mod neighbor;
mod pes;
mod pointers;
mod progress;
mod rma;
mod routines;
mod setup;
mod sleep;
mod stall;
mod teams;
mod watch;
mod wireup;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rucx_ompi::process;
use rucx_ompi::shmem::{self, ShmemCalls};

use setup::Setup;

/// Starts the components, and returns their entry points.
///
/// # Safety
/// Only as the SPML's `init`.
pub unsafe extern "C" fn init(threads: bool) -> *const ShmemCalls {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    // Open MPI's allocator would hand out blocks of the first heap.
    if HAS_STARTED.swap(true, Relaxed) {
        process::refuse("Open MPI cannot start OpenSHMEM again after shmem_finalize");
    }
    // SAFETY: the shim has passed MPI's thread level, which also bounds OpenSHMEM's.
    let threading = unsafe { rucx_runtime::threading(threads) };
    Setup::start(threading).unwrap_or_else(|reason| process::refuse(reason));
    // SAFETY: as the caller promises, and this is the first time.
    unsafe { routines::install() };
    let heap_len = memory::heap::requested_size().unwrap_or_else(|reason| process::refuse(reason));
    if let Some(len) = heap_len {
        // SAFETY: as the caller promises.
        unsafe { shmem::set_heap_size(len) };
    }
    &ffi::CALLS
}

/// Lets go of the runtime and the heap.
///
/// # Safety
/// Only as the SPML's `finalize`.
pub unsafe extern "C" fn finalize() {
    // SAFETY: Open MPI has finished with the heap, and so has the job.
    unsafe { Setup::stop() }
}
