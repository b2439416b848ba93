//! The symmetric heap. The host's allocator divides it.

use std::sync::Arc;

use rucx::raw::SharedMemory;

use super::fork;

/// The standard's name, which Open MPI 4.1 does not read.
const SIZE_VARIABLE: &str = "SHMEM_SYMMETRIC_SIZE";
/// Every series reads this one.
const DEPRECATED_VARIABLE: &str = "SMA_SYMMETRIC_SIZE";
/// Open MPI 4.1's name, which 5.0 does not read.
const HOSTS_VARIABLE: &str = "SHMEM_SYMMETRIC_HEAP_SIZE";
/// What the host adds to the user's size, for itself.
const HOST_PART: usize = 2 << 20;
/// Bytes past the end that the host knows nothing of, for the barrier's flags.
pub const RESERVED: usize = 4096;
/// Far beyond any address space, and safe from overflow as the host rounds it up.
const LARGEST: usize = 1 << 60;

/// The size that the first of the variables asks for, if any is set.
pub fn requested_size() -> Result<Option<usize>, String> {
    let is_set = |name| {
        Some((
            name,
            std::env::var_os(name)
                .map(|text| text.to_string_lossy().into_owned())
                .filter(|text| !text.trim().is_empty())?,
        ))
    };
    let variables = [SIZE_VARIABLE, DEPRECATED_VARIABLE, HOSTS_VARIABLE];
    let Some((name, text)) = variables.into_iter().find_map(is_set) else {
        return Ok(None);
    };
    match rucx_params::parse_bytes(text.trim()).filter(|&len| len <= LARGEST) {
        Some(len) => Ok(Some(len.max(1))),
        None => Err(format!(
            "{name}={text:?} is no size for the symmetric heap: give one such as 512M or 1.5G"
        )),
    }
}

/// How much of a heap of `len` bytes the program can allocate.
pub fn user_size(len: usize) -> usize {
    len.saturating_sub(HOST_PART)
}

/// PEs have their heaps at different addresses. Each is aligned beyond its length, so that
/// `shmem_align` gives all of them the same offset.
pub fn create(len: usize) -> Result<Arc<SharedMemory>, String> {
    let alignment = len
        .checked_next_power_of_two()
        .ok_or(std::io::ErrorKind::OutOfMemory.into());
    let heap = alignment
        .and_then(|alignment| SharedMemory::create("rucx-heap", len + RESERVED, alignment));
    let heap = Arc::new(heap.map_err(|cause| {
        format!(
            "cannot have a symmetric heap of {} bytes: {cause}; lower {SIZE_VARIABLE}, or raise `ulimit -v` to allow \
             for three times that",
            user_size(len)
        )
    })?);
    fork::protect_heap(heap.clone(), len);
    Ok(heap)
}

/// Pages are taken only when touched, so an allocation that can never be backed would succeed, and
/// the kernel would later kill some process without a word.
pub fn check_allocation(len: usize) -> Result<(), String> {
    const SURELY_AVAILABLE: usize = 64 << 20;
    if len <= SURELY_AVAILABLE {
        return Ok(());
    }
    let system = rustix::system::sysinfo();
    let available = (system.totalram + system.totalswap) as usize * system.mem_unit as usize;
    match len <= available {
        true => Ok(()),
        false => Err(format!(
            "cannot have {len} bytes of the symmetric heap: this host has {available} bytes of memory and swap"
        )),
    }
}
