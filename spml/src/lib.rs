//! OpenSHMEM on the rucx engine: the spml, atomic, sshmem and scoll components.
//!
//! `ffi` holds the entry points. They try `direct`, which is all that a mapped PE needs, and
//! otherwise go through the `Job`. Open MPI prints a failed call's code and carries on, so every
//! failure here ends the job.

mod collectives;
mod context;
mod counters;
mod direct;
mod ffi;
mod job;
mod locks;
mod memory;
mod neighbor;
mod progress;
mod rma;
mod routines;
mod sleep;
mod stall;
mod teams;
mod watch;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rucx::raw::{Error, Worker};
use rucx_ompi::process;
use rucx_ompi::shmem::ShmemCalls;
use rucx_params::Config;

use memory::backing::Backing;
pub use routines::install_routines;

/// What exists from the SPML's start, before the PEs have met.
struct Setup {
    worker: Arc<Worker>,
    config: Config,
    /// Whether the PML polls the same worker.
    has_pml: bool,
    /// Absent if the user has chosen another sshmem component.
    heap: Option<Range<usize>>,
}

impl Setup {
    /// Puts memory in a file only if something gains by that, since `fork` has to copy such memory.
    fn create_backing(&self, heap_len: usize) -> Option<&'static Backing> {
        let has_neighbors = process::local_peers() > 0 && self.worker.maps_regions();
        // An adapter holds on to pages. Private ones could be discarded, or copied on a write, under it.
        let may_be_pinned = self.config.single_copy && self.worker.has_adapters();
        let is_fork_safe = memory::fork::protect_children();
        let offers_static = has_neighbors && self.config.share_static;
        if offers_static && !is_fork_safe && self.config.verbose > 0 {
            process::warn("static data goes by frames: this C library's fork handlers are unknown");
        }
        (has_neighbors || may_be_pinned).then_some(())?;
        match Backing::create(heap_len, offers_static && is_fork_safe) {
            Ok(backing) => {
                memory::interposed::install();
                Some(backing)
            }
            Err(cause) => {
                let error = Error::system("share the symmetric heap and static data", cause);
                process::warn(format_args!("{error}; accesses to them go by frames"));
                None
            }
        }
    }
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
        unsafe { rucx_ompi::shmem::set_heap_size(len) };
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
    let Some(setup) = setup().take() else {
        return;
    };
    if let Some(line) = counters::line().filter(|_| setup.config.stats) {
        process::print(format_args!(" stats: {line}"));
    }
    if let Some(heap) = setup.heap {
        // SAFETY: Open MPI has finished with it, and so has the job.
        unsafe { memory::heap::destroy(heap) };
    }
}
