use std::ops::Range;

use super::schedule::Area::{Input, Output, Scratch};
use super::schedule::{Member, Schedule, Steps};

/// An array with a block for each member, in pieces that may lie apart.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// In a block. Neither this nor their length is 0.
    pub pieces: usize,
    pub piece_len: usize,
    /// Bytes from one piece to the next.
    pub step: usize,
}

impl Blocks {
    /// The bytes of a block without its gaps.
    pub fn block_len(self) -> usize {
        self.pieces.saturating_mul(self.piece_len)
    }

    /// The bytes from the first to the last, in a group of that size.
    pub fn extent(self, size: usize) -> usize {
        let last = self.pieces.saturating_mul(size) - 1;
        (last.saturating_mul(self.step)).saturating_add(self.piece_len)
    }

    pub fn pieces_of(self, rank: usize) -> impl Iterator<Item = Range<usize>> {
        let pieces = rank * self.pieces..(rank + 1) * self.pieces;
        pieces.map(move |piece| piece * self.step..piece * self.step + self.piece_len)
    }
}

/// Gives each member its block of every input, by Bruck's algorithm, which suits short blocks. A
/// block that has `n` places to go makes a hop for each bit of `n`, and keeps slot `n` on every
/// member that it passes.
pub struct Alltoall {
    pub input: Blocks,
    /// Its blocks are as long as the input's.
    pub output: Blocks,
}

impl Schedule for Alltoall {
    fn rounds(&self, member: Member) -> usize {
        member.doublings() + 1
    }

    /// The slots, and then a message each way, for which at most half of the slots hop.
    fn scratch_len(&self, member: Member) -> usize {
        2 * member.size * self.input.block_len()
    }

    fn round(&self, member: Member, round: usize, steps: &mut impl Steps) {
        let (size, len) = (member.size, self.input.block_len());
        let (leaving, arriving) = (size * len, (size + size / 2) * len);
        // The slots that hop `distance`, each with its place in the message that begins at `start`.
        let hops = |distance: usize, start: usize| {
            let slots = (0..size).filter(move |slot| slot & distance != 0);
            let places = (start..).step_by(len).map(|at| Scratch.at(at..at + len));
            slots.map(|slot| Scratch.block(slot, len)).zip(places)
        };

        if round == 0 {
            let pieces = (0..size).flat_map(|slot| self.input.pieces_of(member.after(slot)));
            for (index, piece) in pieces.enumerate() {
                steps.copy(Input.at(piece), Scratch.block(index, self.input.piece_len));
            }
        } else {
            hops(1 << (round - 1), arriving).for_each(|(slot, place)| steps.copy(place, slot));
        }

        if round < member.doublings() {
            let (distance, mut total) = (1 << round, 0);
            for (slot, place) in hops(distance, leaving) {
                steps.copy(slot, place);
                total += len;
            }
            steps.send(member.after(distance), Scratch.at(leaving..leaving + total));
            steps.receive(
                member.before(distance),
                Scratch.at(arriving..arriving + total),
            );
        } else {
            let pieces = (0..size).flat_map(|slot| self.output.pieces_of(member.before(slot)));
            for (index, piece) in pieces.enumerate() {
                steps.copy(
                    Scratch.block(index, self.output.piece_len),
                    Output.at(piece),
                );
            }
        }
    }
}
