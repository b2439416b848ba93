//! The barriers that the host's allocation routines lack.

use std::ffi::c_void;
use std::ptr;

use crate::host::routine;

/// # Safety
/// OpenSHMEM must be initialised.
unsafe fn barrier_all() {
    let barrier = routine!("pshmem_barrier_all", unsafe extern "C" fn());
    // SAFETY: the caller's promise.
    unsafe { barrier() }
}

/// The host zeroes the block after its barrier, when a peer may already have put into it.
///
/// # Safety
/// As the OpenSHMEM specification says.
#[unsafe(no_mangle)]
unsafe extern "C" fn shmem_calloc(count: usize, size: usize) -> *mut c_void {
    // The host would let the product wrap round, and return a short block.
    if count.checked_mul(size).is_none() {
        return ptr::null_mut();
    }
    let calloc = routine!(
        "pshmem_calloc",
        unsafe extern "C" fn(usize, usize) -> *mut c_void
    );
    // SAFETY: the caller's own call, passed on.
    let block = unsafe { calloc(count, size) };
    // The heaps are alike, so all PEs take this branch or none does.
    if !block.is_null() {
        // SAFETY: a block was had, so OpenSHMEM is initialised.
        unsafe { barrier_all() };
    }
    block
}

/// The host moves the block at once, when a peer's put to the old one may still be to come.
///
/// # Safety
/// As the OpenSHMEM specification says.
#[unsafe(no_mangle)]
unsafe extern "C" fn shmem_realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() {
        // SAFETY: the caller holds a block, so OpenSHMEM is initialised.
        unsafe { barrier_all() };
    }
    let realloc = routine!(
        "pshmem_realloc",
        unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void
    );
    // SAFETY: the caller's own call, passed on.
    unsafe { realloc(block, size) }
}

/// # Safety
/// As for [`shmem_realloc`], whose older name this is.
#[unsafe(no_mangle)]
unsafe extern "C" fn shrealloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { shmem_realloc(block, size) }
}
