//! The OpenSHMEM components. The SPML starts and stops them all.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rucx_ompi::component::Component;
use rucx_ompi::process;
use rucx_ompi::shmem::{ShmemCalls, ShmemComponents};
use rucx_runtime::{Attachment, Client};

use crate::pml::register_params;

#[unsafe(no_mangle)]
static mca_spml_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_atomic_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_sshmem_rucx_component: Component = Component::unfilled();
#[unsafe(no_mangle)]
static mca_scoll_rucx_component: Component = Component::unfilled();

static ENGINE: Mutex<Option<Attachment>> = Mutex::new(None);

/// # Safety
/// Only while the library is being loaded.
pub unsafe fn fill(version: [c_int; 3]) {
    let components = ShmemComponents {
        spml: mca_spml_rucx_component.as_ptr(),
        atomic: mca_atomic_rucx_component.as_ptr(),
        sshmem: mca_sshmem_rucx_component.as_ptr(),
        scoll: mca_scoll_rucx_component.as_ptr(),
        register_params,
        init,
        finalize,
    };
    // SAFETY: nobody has the structs' addresses yet.
    unsafe { components.fill(version) };
}

unsafe extern "C" fn init(threads: bool) -> *const ShmemCalls {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    // The host's allocator would hand out blocks of the first heap.
    if HAS_STARTED.swap(true, Relaxed) {
        process::refuse("Open MPI cannot start OpenSHMEM again after shmem_finalize");
    }
    // SAFETY: the shim has passed MPI's thread level, which also bounds OpenSHMEM's.
    let threading = unsafe { rucx_runtime::threading(threads) };
    let client = Client {
        is_pml: false,
        on_peer_lost: None,
    };
    let engine = Attachment::new(rucx_runtime::configure, threading, client)
        .unwrap_or_else(|reason| process::refuse(reason));
    // SAFETY: this is the SPML's `init`.
    let calls = unsafe { rucx_spml::start(engine.worker().clone(), engine.config(), true) };
    *ENGINE.lock().unwrap_or_else(PoisonError::into_inner) = Some(engine);
    calls
}

unsafe extern "C" fn finalize() {
    // SAFETY: this is the SPML's `finalize`.
    unsafe { rucx_spml::stop() };
    *ENGINE.lock().unwrap_or_else(PoisonError::into_inner) = None;
}
