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
mod regions;
mod rma;
mod routines;
mod setup;
mod sleep;
mod stall;
mod teams;
mod watch;
mod wireup;

use std::sync::Arc;

use rucx::raw::Worker;
use rucx_ompi::process;
use rucx_ompi::shmem::{self, ShmemCalls};
use rucx_params::Config;

use setup::Setup;

/// Starts the components on `worker`, and returns their entry points.
///
/// # Safety
/// Once, from the SPML's `init`.
pub unsafe fn start(worker: Arc<Worker>, config: &Config, has_pml: bool) -> &'static ShmemCalls {
    // SAFETY: as the caller promises.
    unsafe { routines::install() };
    let heap_len = memory::heap::requested_size().unwrap_or_else(|reason| process::refuse(reason));
    if let Some(len) = heap_len {
        // SAFETY: as the caller promises.
        unsafe { shmem::set_heap_size(len) };
    }
    Setup::start(worker, config.clone(), has_pml);
    &ffi::CALLS
}

/// Lets go of the worker and the heap.
///
/// # Safety
/// Only from the SPML's `finalize`.
pub unsafe fn stop() {
    // SAFETY: Open MPI has finished with the heap, and so has the job.
    unsafe { Setup::stop() }
}
