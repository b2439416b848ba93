//! The runtime that the collectives run on, and how their failures reach the program.

use std::ffi::c_int;

use rucx::raw::collective::{Cause, Failure};
use rucx_ompi::pml::{ERR_OTHER, ERR_ROOT, ERR_TRUNCATE};
use rucx_runtime::{Runtime, runtime_of_pml};

/// The reference must not outlive the MPI call in which it is taken.
#[inline(always)]
pub fn runtime<'call>() -> &'call Runtime {
    // SAFETY: this component runs only while the PML does, and only inside MPI's calls.
    unsafe { runtime_of_pml() }.expect("rucx is the PML")
}

/// Prints the cause of a failed call, and returns MPI's code.
#[cold]
pub fn error_code(failure: &Failure) -> c_int {
    runtime().failures().print_once(&failure.text);
    match failure.cause {
        Cause::Length => ERR_TRUNCATE,
        Cause::Root => ERR_ROOT,
        Cause::Loss | Cause::Routine => ERR_OTHER,
    }
}
