//! Reductions, which leave every member the same bits.
//!
//! The first members, as many as a power of two, pair up in each round. Any other hands its elements
//! to one of those, and is told the result.

use rucx_ompi::shmem::{Element, Operation};

use super::combine::combine;
use super::{Group, bytes_at, distances};

/// From this length on, partners split the work rather than each doing all of it.
const LONG: usize = 16 << 10;
/// Longer arrays go piece by piece, which bounds the scratch memory. A multiple of every width.
const PIECE: usize = 1 << 20;

struct Reduction<'a> {
    group: Group<'a>,
    element: Element,
    operation: Operation,
    /// The members that pair up.
    paired: usize,
    scratch: Vec<u8>,
}

impl Reduction<'_> {
    fn reduce(&mut self, own: &mut [u8]) {
        let group = self.group;
        let other = group.place ^ self.paired;
        if group.place >= self.paired {
            group.send(other, own);
            return group.receive(other, own);
        }
        if other < group.count() {
            let theirs = &mut self.scratch[..own.len()];
            group.receive(other, theirs);
            combine(self.element, self.operation, own, theirs);
        }
        match own.len() < LONG {
            true => self.double(own),
            false => self.halve(own, 1),
        }
        if other < group.count() {
            group.send(other, own);
        }
    }

    /// Partners swap all that they have. Both put the operands in one order, which matters for zeros
    /// of both signs and for NaNs.
    fn double(&mut self, own: &mut [u8]) {
        let theirs = &mut self.scratch[..own.len()];
        for distance in distances(self.paired) {
            let partner = self.group.place ^ distance;
            self.group.exchange((partner, own), (partner, theirs));
            if partner < self.group.place {
                own.swap_with_slice(theirs);
            }
            combine(self.element, self.operation, own, theirs);
        }
    }

    /// Each partner finishes one half, with the help of its later partners, and gives it to the other.
    fn halve(&mut self, own: &mut [u8], distance: usize) {
        if distance == self.paired {
            return;
        }
        let (partner, width) = (self.group.place ^ distance, usize::from(self.element.width));
        let (kept, given) = match own.split_at_mut(own.len() / width / 2 * width) {
            (lower, upper) if self.group.place < partner => (lower, upper),
            (lower, upper) => (upper, lower),
        };
        let theirs = &mut self.scratch[..kept.len()];
        self.group.exchange((partner, given), (partner, theirs));
        combine(self.element, self.operation, kept, theirs);
        self.halve(kept, distance * 2);
        self.group.exchange((partner, kept), (partner, given));
    }
}

impl Group<'_> {
    /// Replaces each element of `own` by its combination with those of all other members.
    pub fn reduce_in_place(&self, own: &mut [u8], element: Element, operation: Operation) {
        let mut reduction = Reduction {
            group: *self,
            element,
            operation,
            paired: 1 << self.count().ilog2(),
            scratch: vec![0; own.len().min(PIECE)],
        };
        own.chunks_mut(PIECE).for_each(|own| reduction.reduce(own));
    }

    /// # Safety
    /// `source` must be readable for `count` elements, and nothing else may touch `target` meanwhile.
    /// They may be the same.
    pub unsafe fn reduce(
        &self,
        [target, source]: [*mut u8; 2],
        count: usize,
        element: Element,
        operation: Operation,
    ) {
        let len = element.len_of(count);
        self.check_target("a reduction", target, len);
        self.check_source("a reduction", source, len);
        // SAFETY: the target has just been checked, and the caller promises the rest.
        let own = unsafe {
            std::ptr::copy(source, target, len);
            bytes_at(target, len)
        };
        self.reduce_in_place(own, element, operation);
    }
}
