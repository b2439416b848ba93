//! Memory that Java knows by its address.

use std::io;
use std::ptr::{self, NonNull};

use crate::failure::{BUSY, Failure, INVALID_PARAM, NO_MEMORY, Result};

/// Bytes that Java lends.
pub struct Span(NonNull<[u8]>);

// SAFETY: the bytes belong to no thread.
unsafe impl Send for Span {}

impl Span {
    /// # Safety
    /// `len` is not negative. The bytes stay valid while the engine has the span, and are writable if
    /// it is to write them.
    #[inline]
    pub unsafe fn new(address: i64, len: i64) -> Self {
        // Java gives 0 for a buffer that is empty.
        let base = NonNull::new(address as *mut u8).unwrap_or(NonNull::dangling());
        Self(NonNull::slice_from_raw_parts(base, len as usize))
    }
}

impl AsRef<[u8]> for Span {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: as `new` was promised.
        unsafe { self.0.as_ref() }
    }
}

impl AsMut<[u8]> for Span {
    #[inline]
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as `new` was promised.
        unsafe { self.0.as_mut() }
    }
}

/// Returns the address of a block that no worker owns, and that has one of its own even if it is empty.
pub fn allocate(len: usize) -> Result<i64> {
    // SAFETY: it takes any size.
    let block = unsafe { libc::malloc(len.max(1)) };
    match block.is_null() {
        true => Err(Failure::new(NO_MEMORY, format!("cannot have {len} bytes"))),
        false => Ok(block as i64),
    }
}

/// Returns a block that holds both.
pub fn join(first: &[u8], second: &[u8]) -> Result<i64> {
    let block = allocate(first.len() + second.len())?;
    // SAFETY: the block is new, and has room for both.
    unsafe {
        let base = block as *mut u8;
        ptr::copy_nonoverlapping(first.as_ptr(), base, first.len());
        ptr::copy_nonoverlapping(second.as_ptr(), base.add(first.len()), second.len());
    }
    Ok(block)
}

/// # Safety
/// The block comes from [`allocate`], and is not used again.
pub unsafe fn free(block: i64) {
    // SAFETY: as the caller promises.
    unsafe { libc::free(block as *mut _) }
}

/// Maps zeroed pages: exactly at `address` if it `is_fixed`, and otherwise near it or anywhere.
pub fn map(address: i64, len: usize, is_fixed: bool) -> Result<i64> {
    let placing = if is_fixed {
        libc::MAP_FIXED_NOREPLACE
    } else {
        0
    };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | placing;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: with these flags it replaces no other mapping.
    let base = unsafe { libc::mmap(address as *mut _, len, access, flags, -1, 0) };
    if base != libc::MAP_FAILED {
        return Ok(base as i64);
    }
    let cause = io::Error::last_os_error();
    let status = match cause.raw_os_error() {
        Some(libc::ENOMEM) => NO_MEMORY,
        Some(libc::EEXIST) => BUSY,
        _ => INVALID_PARAM,
    };
    let text = format!("cannot map {len} bytes: {cause}");
    Err(Failure::new(status, text))
}

/// # Safety
/// The range comes from [`map`], and is not used again.
pub unsafe fn unmap(address: i64, len: usize) {
    // SAFETY: as the caller promises.
    unsafe { libc::munmap(address as *mut _, len) };
}
