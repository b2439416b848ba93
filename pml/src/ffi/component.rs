//! The component's start and end.

use std::ffi::c_int;

use rucx_ompi::pml::{Module, SUCCESS};
use rucx_ompi::request::WaitCalls;
use rucx_ompi::{Datatype, address, component, launcher, layout, process};

use super::module::CALLS;
use super::timed::TIMED_CALLS;
use crate::{instance, selection};

/// Every job and `ompi_info` get this far, so it says nothing and takes nothing. A job that sets
/// the priority, even to a bad value, has asked for rucx.
///
/// # Safety
/// Only as the component's `open`.
pub unsafe extern "C" fn open() -> c_int {
    let has_priority =
        rucx_params::priority(&component::parameter, &rucx_runtime::environment()) != Ok(0);
    // Of a list such as `monitoring,rucx`, Open MPI enters only the first.
    if has_priority || selection::is_named() {
        if let Err(difference) = layout::check_sizes() {
            process::refuse(difference);
        }
        // SAFETY: as the caller promises.
        unsafe { component::enter_selection() };
    }
    SUCCESS
}

/// # Safety
/// Only as the component's `init`.
pub unsafe extern "C" fn init(priority: *mut c_int, _: bool, threads: bool) -> *mut Module {
    // SAFETY: the argument tells of MPI_Init's thread level, and the question of a session's. The
    // PML notices a later session that asks for more.
    let threading = unsafe { rucx_runtime::threading(threads || process::has_threads()) };
    // SAFETY: as the caller promises.
    let Some(runtime) = (unsafe { selection::attach(threading) }) else {
        return std::ptr::null_mut();
    };
    if let Err(code) = address::publish(runtime.worker().address()) {
        process::refuse(format_args!(
            "cannot publish this rank's address: Open MPI error {code}"
        ));
    }
    // SAFETY: as the caller promises, and Open MPI passes a place for the priority.
    unsafe {
        launcher::hand_back();
        priority.write(selection::priority(runtime.config()));
        let calls = match runtime.config().report {
            Some(_) => &TIMED_CALLS,
            None => &CALLS,
        };
        instance::start(runtime, threading, calls);
        calls.module(threading.is_concurrent())
    }
}

/// # Safety
/// Only as the component's `finalize`.
pub unsafe extern "C" fn finalize() -> c_int {
    // SAFETY: no other thread is in MPI.
    unsafe {
        if let Some(pml) = instance::stop() {
            WaitCalls::restore();
            Datatype::finalize();
            let keeps_launcher = pml.runtime.config().keep_launcher;
            drop(pml);
            if keeps_launcher {
                launcher::keep();
            }
        }
    }
    SUCCESS
}
