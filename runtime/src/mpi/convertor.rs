//! Open MPI's convertor as a layout for the engine.
//!
//! The engine asks for any offset, but 4.1's convertor can loop for ever once it has been moved to
//! one inside a nested type. So it is only ever run from the start to the end.

use std::collections::BTreeMap;

use rucx::raw::CustomLayout;
use rucx_ompi::Convertor;

/// A packer or unpacker that goes through a message once.
pub trait Sequential: Send {
    fn pack(&mut self, into: &mut [u8]) -> usize;
    fn unpack(&mut self, from: &[u8]) -> usize;
    fn rewind(&mut self);
}

impl Sequential for Convertor {
    fn pack(&mut self, into: &mut [u8]) -> usize {
        Convertor::pack(self, into)
    }

    fn unpack(&mut self, from: &[u8]) -> usize {
        Convertor::unpack(self, from)
    }

    fn rewind(&mut self) {
        Convertor::rewind(self);
    }
}

pub struct InOrder<S> {
    inner: S,
    position: usize,
    /// Fragments that came before their turn, by offset.
    early: BTreeMap<usize, Vec<u8>>,
}

impl<S: Sequential> InOrder<S> {
    pub fn new(inner: S) -> Self {
        Self {
            inner,
            position: 0,
            early: BTreeMap::new(),
        }
    }

    fn unpack_next(&mut self, from: &[u8]) {
        let unpacked = self.inner.unpack(from);
        assert_eq!(unpacked, from.len(), "the convertor left bytes unpacked");
        self.position += unpacked;
    }

    fn pack_next(&mut self, into: &mut [u8]) -> usize {
        let packed = self.inner.pack(into);
        assert!(packed > 0, "the convertor packed nothing");
        self.position += packed;
        packed
    }
}

impl<S: Sequential> CustomLayout for InOrder<S> {
    /// The engine goes back only when a direct copy of packed bytes was denied.
    fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize {
        if offset < self.position {
            self.inner.rewind();
            self.position = 0;
        }
        while self.position < offset {
            let mut skipped = [0; 4096];
            let len = skipped.len().min(offset - self.position);
            self.pack_next(&mut skipped[..len]);
        }
        self.pack_next(into)
    }

    fn unpack(&mut self, offset: usize, from: &[u8]) {
        if offset != self.position {
            self.early.insert(offset, from.to_vec());
            return;
        }
        self.unpack_next(from);
        while let Some(next) = self.early.remove(&self.position) {
            self.unpack_next(&next);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Packs the bytes 0, 1, 2... in elements of four, and keeps what it unpacks.
    #[derive(Default)]
    struct Counter {
        packed: usize,
        unpacked: Vec<u8>,
    }

    impl Sequential for Counter {
        fn pack(&mut self, into: &mut [u8]) -> usize {
            let len = into.len() / 4 * 4;
            (self.packed..)
                .zip(&mut into[..len])
                .for_each(|(n, byte)| *byte = n as u8);
            self.packed += len;
            len
        }

        fn unpack(&mut self, from: &[u8]) -> usize {
            self.unpacked.extend(from);
            from.len()
        }

        fn rewind(&mut self) {
            self.packed = 0;
        }
    }

    #[test]
    fn fragments_in_any_order_are_unpacked_in_order() {
        let mut layout = InOrder::new(Counter::default());
        for (offset, fragment) in [(5, "fg"), (2, "cde"), (0, "ab"), (7, "h")] {
            layout.unpack(offset, fragment.as_bytes());
        }
        assert_eq!(layout.inner.unpacked, b"abcdefgh");
    }

    #[test]
    fn an_earlier_offset_is_packed_again() {
        let mut layout = InOrder::new(Counter::default());
        assert_eq!(layout.pack(0, &mut [0; 9002]), 9000);
        let mut again = [0; 5];
        assert_eq!(layout.pack(8200, &mut again), 4);
        assert_eq!(again, [8, 9, 10, 11, 0]);
    }
}
