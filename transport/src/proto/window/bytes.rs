//! A queue of bytes that lie in one piece.

/// An empty queue keeps no more memory than this, since a process may have thousands.
const MOST_KEPT: usize = 16 << 10;

#[derive(Default)]
pub(super) struct ByteQueue {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl ByteQueue {
    #[inline]
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    /// Adds `len` bytes, which the caller then writes.
    #[inline(always)]
    pub fn push(&mut self, len: usize) -> &mut [u8] {
        if self.bytes.len() - self.end < len {
            self.make_room(len);
        }
        self.end += len;
        &mut self.bytes[self.end - len..self.end]
    }

    /// As [`ByteQueue::push`], if that needs no further memory.
    #[inline(always)]
    pub fn try_push(&mut self, len: usize) -> Option<&mut [u8]> {
        let bytes = self.bytes.get_mut(self.end..self.end + len)?;
        self.end += len;
        Some(bytes)
    }

    #[cold]
    fn make_room(&mut self, len: usize) {
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.len());
        // Twice what is needed keeps these moves rare.
        self.bytes
            .resize(self.bytes.len().max(2 * (self.end + len)), 0);
    }

    #[inline]
    pub fn front(&self, len: usize) -> &[u8] {
        &self.bytes[self.start..self.end][..len]
    }

    #[inline]
    pub fn pop(&mut self, len: usize) {
        self.start += len;
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
    }

    /// Gives back the memory of a burst, once that is over.
    #[inline]
    pub fn shrink(&mut self) {
        if self.end == 0 && self.bytes.len() > MOST_KEPT {
            self.bytes = Vec::new();
        }
    }
}
