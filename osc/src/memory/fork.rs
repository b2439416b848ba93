//! A forked child gets a copy of `MPI_Alloc_mem`'s memory, as it does of the heap.
//!
//! The parent makes the copy before the fork, since afterwards it would write while the child reads.

use std::io;
use std::os::fd::AsFd;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{MremapFlags, mremap_fixed};

use super::arena::Segment;

/// A private copy of a segment.
pub struct Snapshot(MmapRaw);

impl Snapshot {
    /// Only the pages that have been written take memory.
    pub fn of(segment: &Segment) -> io::Result<Self> {
        let copy = MmapRaw::from(
            MmapOptions::new()
                .len(segment.map.len())
                .no_reserve_swap()
                .map_anon()?,
        );
        let mut end = 0;
        loop {
            let start = match seek(segment.file.as_fd(), SeekFrom::Data(end)) {
                Err(Errno::NXIO) => return Ok(Self(copy)),
                start => start?,
            };
            end = seek(segment.file.as_fd(), SeekFrom::Hole(start))?;
            let (offset, len) = (start as usize, (end - start) as usize);
            // SAFETY: the range lies within the file, which both mappings are as long as.
            unsafe {
                copy.as_mut_ptr()
                    .add(offset)
                    .copy_from_nonoverlapping(segment.map.as_ptr().add(offset), len)
            };
        }
    }

    /// Takes the segment's place in this process.
    ///
    /// # Safety
    /// It is that segment's, and no other thread is running.
    pub unsafe fn replace(self, segment: &Segment) -> io::Result<()> {
        let (from, to, len) = (
            self.0.as_mut_ptr().cast(),
            segment.map.as_mut_ptr().cast(),
            self.0.len(),
        );
        // SAFETY: the addresses get the same contents, and the old mapping is forgotten once it has moved.
        unsafe { mremap_fixed(from, len, len, MremapFlags::MAYMOVE, to)? };
        std::mem::forget(self);
        Ok(())
    }
}
