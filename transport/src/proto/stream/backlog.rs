//! The bytes of a stream that have arrived and not been read.

use std::collections::VecDeque;
use std::ops::Deref;

/// Short frames share chunks of these sizes, so memory follows the bytes and not the frames.
const SHARED_CHUNK: std::ops::RangeInclusive<usize> = 256..=64 << 10;
/// A chunk of up to this size is used again, so that runs of short frames allocate nothing.
const LARGEST_SPARE: usize = 2048;

/// Consecutive bytes in one allocation.
#[derive(Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    read: usize,
}

impl Deref for Chunk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.read..]
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    /// None is empty, and only the last has spare room.
    chunks: VecDeque<Chunk>,
    len: usize,
    /// Empty.
    spare: Vec<u8>,
}

impl Backlog {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        match self.chunks.back_mut() {
            Some(Chunk { bytes: last, .. }) if bytes.len() <= last.capacity() - last.len() => {
                last.extend_from_slice(bytes)
            }
            _ => self.push_beyond_last(bytes),
        }
    }

    fn push_beyond_last(&mut self, mut bytes: &[u8]) {
        if let Some(Chunk { bytes: last, .. }) = self.chunks.back_mut() {
            let fitting;
            (fitting, bytes) = bytes.split_at(bytes.len().min(last.capacity() - last.len()));
            last.extend_from_slice(fitting);
        }
        if !bytes.is_empty() {
            let shared = self.len.clamp(*SHARED_CHUNK.start(), *SHARED_CHUNK.end());
            let mut fresh = std::mem::take(&mut self.spare);
            fresh.reserve_exact(shared.max(bytes.len()));
            fresh.extend_from_slice(bytes);
            self.chunks.push_back(Chunk {
                bytes: fresh,
                read: 0,
            });
        }
    }

    /// Gives the first `len` bytes to `take`, piece by piece.
    #[inline(always)]
    pub fn drain(&mut self, mut len: usize, mut take: impl FnMut(&[u8])) {
        self.len -= len;
        while len > 0 {
            let first = &mut self.chunks[0];
            let piece = len.min(first.len());
            take(&first[..piece]);
            (first.read, len) = (first.read + piece, len - piece);
            if first.is_empty() {
                self.drop_first();
            }
        }
    }

    fn drop_first(&mut self) {
        if let Some(first) =
            (self.chunks.pop_front()).filter(|it| it.bytes.capacity() <= LARGEST_SPARE)
        {
            self.spare = first.bytes;
            self.spare.clear();
        }
    }

    pub fn pop(&mut self) -> Option<Chunk> {
        let chunk = self.chunks.pop_front()?;
        self.len -= chunk.len();
        Some(chunk)
    }
}
