//! The connection to the launcher between two sessions. `shim/5.0/launcher.c` says why it is kept.

use crate::{address, ffi};

/// Keeps the connection open beyond this finalization, until the next start or the process's exit.
/// Does nothing in `MPI_Finalize`.
///
/// # Safety
/// Only from the component's `finalize`.
pub unsafe fn keep() {
    // SAFETY: Open MPI holds its lock for starting and ending, and is still connected.
    unsafe { ffi::rucx_launcher_keep() }
}

/// Leaves a kept connection to Open MPI, which has started again.
///
/// # Safety
/// Only from the component's `init`.
pub unsafe fn hand_back() {
    // SAFETY: Open MPI holds its lock for starting and ending.
    unsafe { ffi::rucx_launcher_hand_back() }
}

/// Renews what a kept connection remembers of the other processes on this host.
///
/// # Safety
/// Only from the PML's `enable`, when they have all published.
pub unsafe fn refresh() {
    // SAFETY: the key is a C string, and no other thread is in MPI.
    unsafe { ffi::rucx_launcher_refresh(address::key_of_this_life().as_ptr()) }
}
