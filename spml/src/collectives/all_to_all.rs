//! Exchanges in which every member has a block for every other.

use rucx_ompi::process;

use super::{Group, distances};
use crate::rma::Completion;

/// Up to this length, a block by frames costs less if it is passed on by other members, together with
/// theirs, than in a frame of its own and a round trip to every member.
const SHORT: usize = 256;

/// An array with a block for each member, in pieces that may lie apart.
#[derive(Clone, Copy)]
struct Blocks {
    start: *mut u8,
    /// In a block.
    pieces: usize,
    piece_len: usize,
    /// Bytes from one piece to the next.
    step: usize,
}

impl Blocks {
    fn pieces_of(self, place: usize) -> impl Iterator<Item = *mut u8> {
        let pieces = place * self.pieces..(place + 1) * self.pieces;
        pieces.map(move |piece| self.start.wrapping_add(piece * self.step))
    }

    /// Bytes from the first to the last.
    fn span(self, members: usize) -> usize {
        let last = self.pieces.saturating_mul(members) - 1;
        (last.saturating_mul(self.step)).saturating_add(self.piece_len)
    }
}

impl Group<'_> {
    /// Each member gets `count` elements of `width` bytes from each. Strides count elements.
    ///
    /// # Safety
    /// `source` must be readable for that many elements for each member.
    pub unsafe fn all_to_all(
        &self,
        [target, source]: [*mut u8; 2],
        strides: [isize; 2],
        count: usize,
        width: usize,
    ) {
        if let Some(stride) = strides.iter().find(|&&stride| stride < 1) {
            process::abort_job(format_args!(
                "an all-to-all's stride {stride} is out of range: it must be at least 1"
            ));
        }
        if count == 0 {
            return self.barrier();
        }
        let len = count.saturating_mul(width);
        let (pieces, piece_len) = if strides == [1, 1] {
            (1, len)
        } else {
            (count, width)
        };
        let [target, source] =
            [(target, strides[0]), (source, strides[1])].map(|(start, stride)| Blocks {
                start,
                pieces,
                piece_len,
                step: piece_len.saturating_mul(stride as usize),
            });
        self.check_target("an all-to-all", target.start, target.span(self.count()));
        self.check_source("an all-to-all", source.start, source.span(self.count()));
        // SAFETY: the target has just been checked, and the caller promises the source.
        unsafe {
            match self.shared.uses_frames && len <= SHORT {
                true => self.relay_blocks(target, source),
                false => self.put_blocks(target, source),
            }
        }
    }

    /// # Safety
    /// `source` must be readable.
    unsafe fn put_blocks(&self, target: Blocks, source: Blocks) {
        // Each starts with another member, so that they do not all write to one at a time.
        for other in (0..self.count()).map(|steps| self.after(steps)) {
            let pe = self.pe_at(other);
            for (to, from) in target.pieces_of(self.place).zip(source.pieces_of(other)) {
                // SAFETY: as the caller promises; the quiet below completes the put.
                unsafe { (self.rma).put(to, source.piece_len, from, pe, Completion::Deferred) };
            }
        }
        self.rma.quiet();
        self.barrier();
    }

    /// A block that has `n` places to go makes a hop for each bit of `n`, and keeps slot `n` on every
    /// member that it passes.
    ///
    /// # Safety
    /// `source` must be readable, and `target` writable.
    unsafe fn relay_blocks(&self, target: Blocks, source: Blocks) {
        let (piece_len, len) = (source.piece_len, source.piece_len * source.pieces);
        let mut slots = vec![0u8; self.count() * len];
        let pieces = (0..self.count()).flat_map(|steps| source.pieces_of(self.after(steps)));
        for (slot, piece) in slots.chunks_mut(piece_len).zip(pieces) {
            // SAFETY: as the caller promises.
            unsafe { piece.copy_to_nonoverlapping(slot.as_mut_ptr(), piece_len) };
        }
        for distance in distances(self.count()) {
            let runs: Vec<_> = (distance * len..slots.len())
                .step_by(2 * distance * len)
                .map(|start| start..slots.len().min(start + distance * len))
                .collect();
            let mut leaving = Vec::with_capacity(slots.len() / 2);
            runs.iter()
                .for_each(|run| leaving.extend_from_slice(&slots[run.clone()]));
            let mut arriving = vec![0; leaving.len()];
            self.exchange(
                (self.after(distance), &leaving),
                (self.before(distance), &mut arriving),
            );
            for (run, blocks) in runs.into_iter().zip(arriving.chunks(distance * len)) {
                slots[run].copy_from_slice(blocks);
            }
        }
        let pieces = (0..self.count()).flat_map(|steps| target.pieces_of(self.before(steps)));
        for (slot, piece) in slots.chunks(piece_len).zip(pieces) {
            // SAFETY: as the caller promises.
            unsafe { piece.copy_from_nonoverlapping(slot.as_ptr(), piece_len) };
        }
    }
}
