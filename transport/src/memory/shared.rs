//! Anonymous memory that other processes on the host can map. It has no name, so nothing outlives
//! its users.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::process::{Resource, getrlimit};

use super::Window;

/// A sparse file of `len` bytes that nobody can shorten under a mapping.
pub(crate) fn sealed_file(name: &str, len: usize) -> io::Result<OwnedFd> {
    // The kernel would send SIGXFSZ.
    if let Some(limit) = getrlimit(Resource::Fsize)
        .current
        .filter(|&limit| limit < len as u64)
    {
        return Err(io::Error::other(format!(
            "it needs a file of {len} bytes, and `ulimit -f` allows {limit}"
        )));
    }
    let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Where the kernel counts every page, it answers a shortage at the first touch with SIGBUS.
fn overcommit_is_strict() -> bool {
    std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
}

pub struct SharedMemory {
    file: OwnedFd,
    map: MmapRaw,
    /// Where the bytes start, in the file and in the mapping.
    offset: usize,
    len: usize,
}

impl SharedMemory {
    /// `len` zero bytes at a multiple of `alignment`, a power of two. A page takes memory only once
    /// it is touched, unless the system forbids overcommit.
    pub fn create(name: &str, len: usize, alignment: usize) -> io::Result<Self> {
        // memmap2 cannot choose an address, so the bytes float in a longer file.
        let slack = alignment.saturating_sub(rustix::param::page_size());
        let total = len.checked_add(slack).ok_or(io::ErrorKind::OutOfMemory)?;
        let file = sealed_file(name, total)?;
        let map = MmapOptions::new().len(total).map_raw(file.as_raw_fd())?;
        let offset = map.as_ptr().align_offset(alignment);
        if overcommit_is_strict() {
            rustix::io::retry_on_intr(|| {
                fs::fallocate(&file, FallocateFlags::empty(), offset as u64, len as u64)
            })?;
        }
        Ok(Self {
            file,
            map,
            offset,
            len,
        })
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(self.offset)
    }

    /// # Safety
    /// The window must not be used after the memory is dropped.
    pub unsafe fn window(&self) -> Window {
        // SAFETY: the mapping covers these bytes, and lives as long as the caller promises.
        unsafe { Window::new(self.as_ptr(), self.len) }
    }

    /// The file, and where in it the bytes start.
    pub fn file(&self) -> (BorrowedFd<'_>, u64) {
        (self.file.as_fd(), self.offset as u64)
    }
}
