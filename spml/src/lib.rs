//! OpenSHMEM on the rucx engine: the spml, atomic, sshmem and scoll components.
//!
//! `ffi` holds the entry points. They try `direct`, which is all that a mapped PE needs, and
//! otherwise go through the `Job`. The host prints a failed call's code and carries on, so every
//! failure here ends the job.

mod access;
mod blocking;
mod collectives;
mod context;
mod direct;
mod ffi;
mod job;
mod locks;
mod memory;
mod routines;
mod stall;
mod tally;
mod teams;
mod watch;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rucx::raw::{SharedMemory, Worker};
use rucx_host::process;
use rucx_host::shmem::ShmemCalls;
use rucx_params::Config;

pub use routines::install_routines;

/// What exists from the SPML's start, before the PEs have met.
struct Setup {
    worker: Arc<Worker>,
    config: Config,
    /// Whether the PML polls the same worker.
    has_pml: bool,
    /// Absent if the user has chosen another sshmem component.
    heap: Option<Arc<SharedMemory>>,
}

static SETUP: Mutex<Option<Setup>> = Mutex::new(None);

fn setup() -> MutexGuard<'static, Option<Setup>> {
    SETUP.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the components on `worker`, and returns their entry points.
///
/// # Safety
/// Only from the SPML's `init`.
pub unsafe fn start(worker: Arc<Worker>, config: &Config, has_pml: bool) -> &'static ShmemCalls {
    if let Some(len) =
        memory::heap::requested_size().unwrap_or_else(|reason| process::refuse(reason))
    {
        // SAFETY: as the caller promises.
        unsafe { rucx_host::shmem::set_heap_size(len) };
    }
    *setup() = Some(Setup {
        worker,
        config: config.clone(),
        has_pml,
        heap: None,
    });
    &ffi::CALLS
}

/// Lets go of the worker and the heap.
pub fn stop() {
    if setup().take().is_some_and(|setup| setup.config.stats) {
        tally::line()
            .into_iter()
            .for_each(|line| process::print(format_args!(" stats: {line}")));
    }
    memory::fork::forget_heap();
}
