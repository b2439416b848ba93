//! Waits and tests on unsigned variables.
//!
//! Open MPI 4.1 describes these variables to the component as signed, which misorders values whose top
//! bit is set. So order is decided here, and the host is only asked whether the variable has
//! changed: that question has no sign, and asking it makes progress.

use std::ffi::{c_int, c_uint, c_ulong, c_ulonglong, c_ushort};
use std::sync::atomic::{self, Ordering};

use crate::host::routine;

// `SHMEM_CMP_*` in Open MPI's shmem.h.
pub const EQ: c_int = 0;
pub const NE: c_int = 1;
const GT: c_int = 2;
const LE: c_int = 3;
const LT: c_int = 4;
const GE: c_int = 5;

/// Whether the comparison holds; `None` unless it is one of order.
pub fn ordered<T: Ord>(seen: T, comparison: c_int, value: T) -> Option<bool> {
    match comparison {
        GT => Some(seen > value),
        LE => Some(seen <= value),
        LT => Some(seen < value),
        GE => Some(seen >= value),
        _ => None,
    }
}

/// # Safety
/// `variable` must be aligned and readable.
pub unsafe fn load<T>(variable: *mut T) -> T {
    // SAFETY: the caller's promise. Other processes write the variable, which C declares volatile.
    let seen = unsafe { variable.read_volatile() };
    // Pairs with the writer's `shmem_fence`: whoever sees the variable also sees the puts before it.
    atomic::fence(Ordering::Acquire);
    seen
}

macro_rules! unsigned_routines {
    ($($wait_until:ident, $test:ident: $type:ty;)*) => {$(
        /// # Safety
        /// As the OpenSHMEM specification says.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $wait_until(variable: *mut $type, comparison: c_int, value: $type) {
            let wait_until = routine!(
                concat!("p", stringify!($wait_until)),
                unsafe extern "C" fn(*mut $type, c_int, $type)
            );
            // SAFETY: the caller passes a symmetric variable, which is all that these calls need.
            unsafe {
                loop {
                    let seen = load(variable);
                    match ordered(seen, comparison, value) {
                        Some(true) => return,
                        Some(false) => wait_until(variable, NE, seen),
                        None => return wait_until(variable, comparison, value),
                    }
                }
            }
        }

        /// # Safety
        /// As the OpenSHMEM specification says.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $test(variable: *mut $type, comparison: c_int, value: $type) -> c_int {
            let test = routine!(
                concat!("p", stringify!($test)),
                unsafe extern "C" fn(*mut $type, c_int, $type) -> c_int
            );
            // SAFETY: the caller passes a symmetric variable, which is all that these calls need.
            unsafe {
                let seen = load(variable);
                match ordered(seen, comparison, value) {
                    Some(true) => 1,
                    Some(false) if test(variable, NE, seen) == 0 => 0,
                    Some(false) => (ordered(load(variable), comparison, value) == Some(true)).into(),
                    None => test(variable, comparison, value),
                }
            }
        }
    )*};
}

unsigned_routines! {
    shmem_ushort_wait_until, shmem_ushort_test: c_ushort;
    shmem_uint_wait_until, shmem_uint_test: c_uint;
    shmem_ulong_wait_until, shmem_ulong_test: c_ulong;
    shmem_ulonglong_wait_until, shmem_ulonglong_test: c_ulonglong;
    shmem_uint32_wait_until, shmem_uint32_test: u32;
    shmem_uint64_wait_until, shmem_uint64_test: u64;
    shmem_size_wait_until, shmem_size_test: usize;
}
