//! Anonymous memory that other processes on the host can map. It has no name, so nothing outlives
//! its users.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags};

use super::mapped_range::MappedRange;
use crate::sys::{descriptors, sealed_file};

/// Where the kernel counts every page, it answers a shortage at the first touch with SIGBUS.
fn overcommit_is_strict() -> bool {
    std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
}

/// Zero bytes that can be mapped. A page takes memory once it is touched or reserved.
pub struct SharedFile {
    file: OwnedFd,
    must_reserve: bool,
}

impl SharedFile {
    pub fn create(name: &str, len: usize) -> io::Result<Self> {
        let file = sealed_file(name, len)?;
        Ok(Self {
            file: descriptors::open_lasting(file)?,
            must_reserve: overcommit_is_strict(),
        })
    }

    /// Makes the bytes safe to touch. That takes their memory only if the system forbids overcommit.
    pub fn reserve(&self, range: Range<usize>) -> rustix::io::Result<()> {
        match self.must_reserve {
            true => self.allocate(FallocateFlags::empty(), range),
            false => Ok(()),
        }
    }

    /// Gives the bytes' memory back, which leaves zeros.
    pub fn release(&self, range: Range<usize>) -> rustix::io::Result<()> {
        self.allocate(
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            range,
        )
    }

    fn allocate(&self, flags: FallocateFlags, range: Range<usize>) -> rustix::io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let (offset, len) = (range.start as u64, range.len() as u64);
        rustix::io::retry_on_intr(|| fs::fallocate(&self.file, flags, offset, len))
    }
}

impl AsFd for SharedFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// A [`SharedFile`] that is mapped whole.
pub(crate) struct SharedMemory {
    file: SharedFile,
    map: MmapRaw,
}

impl SharedMemory {
    pub fn create(name: &str, len: usize) -> io::Result<Self> {
        let file = SharedFile::create(name, len)?;
        let map = MmapOptions::new().len(len).map_raw(&file.file)?;
        file.reserve(0..len)?;
        Ok(Self { file, map })
    }

    /// # Safety
    /// The range must not be used after the memory is dropped.
    pub unsafe fn range(&self) -> MappedRange {
        // SAFETY: the mapping covers these bytes, and lives as long as the caller promises.
        unsafe { MappedRange::new(self.map.as_mut_ptr(), self.map.len()) }
    }
}

impl AsFd for SharedMemory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
