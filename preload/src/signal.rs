//! Reading a signal. Open MPI has no `shmem_signal_wait_until`, and up to 5.0.7 at least its
//! `shmem_signal_fetch` returns an error code in place of the value.

use std::ffi::c_int;

use crate::host::routine;
use crate::unsigned::{EQ, NE, load, ordered};

/// # Safety
/// As the OpenSHMEM specification says.
#[unsafe(no_mangle)]
unsafe extern "C" fn shmem_signal_fetch(signal: *const u64) -> u64 {
    let my_pe = routine!("pshmem_my_pe", unsafe extern "C" fn() -> c_int);
    let fetch = routine!(
        "pshmem_uint64_atomic_fetch",
        unsafe extern "C" fn(*const u64, c_int) -> u64
    );
    // SAFETY: the caller passes a symmetric variable.
    unsafe { fetch(signal, my_pe()) }
}

/// Returns the value that met the condition, which the signal need no longer hold.
///
/// # Safety
/// As the OpenSHMEM specification says.
#[unsafe(no_mangle)]
unsafe extern "C" fn shmem_signal_wait_until(
    signal: *mut u64,
    comparison: c_int,
    value: u64,
) -> u64 {
    let wait_until = routine!(
        "pshmem_uint64_wait_until",
        unsafe extern "C" fn(*mut u64, c_int, u64)
    );
    // SAFETY: the caller passes a symmetric variable, which is all that these calls need.
    unsafe {
        loop {
            let seen = load(signal);
            let holds = match comparison {
                EQ | NE => Some((seen == value) == (comparison == EQ)),
                _ => ordered(seen, comparison, value),
            };
            match holds {
                Some(true) => return seen,
                Some(false) => wait_until(signal, NE, seen),
                // The component names the mistake.
                None => wait_until(signal, comparison, value),
            }
        }
    }
}
