//! A port's registered buffers, for receives, sends and short transfers.

use std::io;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::objects::{Domain, Registration, Rights, Span};

pub(super) const BUFFER: usize = 8 << 10;
const BUFFERS_PER_SLAB: usize = 64;
pub(super) const SLAB: usize = BUFFER * BUFFERS_PER_SLAB;

/// Whoever holds it has the buffer to itself, or has lent it to the adapter.
pub(super) struct Buffer(u32);

impl Buffer {
    /// Leaves the buffer with the adapter, which returns the number in a completion.
    pub fn into_id(self) -> u64 {
        self.0.into()
    }

    pub fn from_id(id: u64) -> Self {
        Self(id as u32)
    }
}

pub(super) struct Pool {
    /// A registration goes before its memory.
    slabs: Vec<(Registration, MmapRaw)>,
    free: Vec<Buffer>,
    domain: Arc<Domain>,
}

impl Pool {
    pub fn new(domain: Arc<Domain>) -> Self {
        Self {
            slabs: Vec::new(),
            free: Vec::new(),
            domain,
        }
    }

    pub fn total(&self) -> usize {
        self.slabs.len() * BUFFERS_PER_SLAB
    }

    pub fn available(&self) -> usize {
        self.free.len()
    }

    pub fn grow(&mut self) -> io::Result<()> {
        let memory = MmapRaw::from(MmapOptions::new().len(SLAB).map_anon()?);
        // The pages then stay the parent's on any kernel.
        memory.advise(Advice::DontFork)?;
        // SAFETY: the slab keeps the memory for as long as the registration.
        let registration = unsafe {
            self.domain
                .register(memory.as_mut_ptr(), SLAB, Rights::Target)
        }?;
        let first = self.total();
        self.free
            .extend((first..first + BUFFERS_PER_SLAB).map(|index| Buffer(index as u32)));
        self.slabs.push((registration, memory));
        Ok(())
    }

    pub fn take(&mut self) -> Option<Buffer> {
        self.free.pop()
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        self.free.push(buffer);
    }

    /// The first `len` bytes.
    pub fn span(&self, buffer: &Buffer, len: usize) -> Span {
        let (index, len) = (buffer.0 as usize, len.min(BUFFER));
        let (registration, memory) = &self.slabs[index / BUFFERS_PER_SLAB];
        Span {
            start: memory
                .as_mut_ptr()
                .wrapping_add(index % BUFFERS_PER_SLAB * BUFFER),
            len,
            key: registration.local_key,
        }
    }

    /// For a buffer that the adapter is not using.
    pub fn bytes<'a>(&'a self, buffer: &'a mut Buffer) -> &'a mut [u8] {
        // SAFETY: the buffer lies in a slab, and its one holder has lent it to this call.
        unsafe { std::slice::from_raw_parts_mut(self.span(buffer, BUFFER).start, BUFFER) }
    }
}
