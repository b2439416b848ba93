//! The exchange by OpenSHMEM puts.

use std::ffi::c_int;
use std::path::Path;
use std::slice;

use crate::library::{self, call};
use crate::payload::{SIZES, check, payload, peer_of};

pub fn exchange(directory: &Path) -> Result<(), String> {
    library::load(directory, "liboshmem.so.40")?;
    // SAFETY: the types are those of `shmem.h`.
    let (pe, pes) = unsafe {
        call!("shmem_init"() -> ());
        (
            call!("shmem_my_pe"() -> c_int),
            call!("shmem_n_pes"() -> c_int),
        )
    };
    let peer = peer_of(pe, pes)?;
    for len in SIZES {
        // SAFETY: the type is that of `shmem.h`, and both PEs ask for the same.
        let block = unsafe { call!("shmem_malloc"(len => usize) -> *mut u8) };
        if block.is_null() {
            return Err(format!("the symmetric heap cannot hold {len} bytes"));
        }
        let sent = payload(pe, len);
        // SAFETY: the types are those of `shmem.h`, and both buffers hold `len` bytes. After the
        // barrier the peer has written all of the block, and nothing writes it again.
        let received = unsafe {
            call!("shmem_putmem"(block => *mut u8, sent.as_ptr() => *const u8, len => usize, peer => c_int) -> ());
            call!("shmem_barrier_all"() -> ());
            slice::from_raw_parts(block, len)
        };
        check(received, peer)?;
    }
    // SAFETY: the type is that of `shmem.h`.
    unsafe { call!("shmem_finalize"() -> ()) };
    Ok(())
}
