use std::ops::Range;

use super::schedule::Area::{Input, Output, Scratch};
use super::schedule::{Member, Schedule, Steps};

/// From this length on, partners split the work rather than each doing all of it.
const LONG: usize = 16 << 10;
/// Longer arrays go piece by piece, which bounds the scratch memory. A multiple of every width.
const PIECE: usize = 1 << 20;

/// Leaves every member the same bits, for an operation that commutes: by recursive doubling, or
/// for a long array by recursive halving and an allgather (Rabenseifner's algorithm).
///
/// The first members, as many as a power of two, pair up at each level. Any other hands its
/// elements to one of those, and is told the result.
pub struct Allreduce<K> {
    pub len: usize,
    /// The bytes of an element, a power of two.
    pub width: usize,
    pub kernel: K,
}

/// The rounds of one piece, in their order. A number is a level.
enum Phase {
    HandIn,
    ReduceHandedIn,
    Exchange(usize),
    Reduce(usize),
    Gather(usize),
    HandBack,
}

impl Phase {
    fn count(levels: usize) -> usize {
        3 * levels + 3
    }

    fn at(round: usize, levels: usize) -> Self {
        match round {
            0 => Self::HandIn,
            1 => Self::ReduceHandedIn,
            _ if round < 2 + 2 * levels && round.is_multiple_of(2) => Self::Exchange(round / 2 - 1),
            _ if round < 2 + 2 * levels => Self::Reduce(round / 2 - 1),
            _ if round < 2 + 3 * levels => Self::Gather(3 * levels + 1 - round),
            _ => Self::HandBack,
        }
    }
}

fn levels(member: Member) -> usize {
    member.size.ilog2() as usize
}

impl<K> Allreduce<K> {
    /// The bytes that a rank reduces at a level, and those that its partner does.
    fn shares(&self, piece: Range<usize>, rank: usize, level: usize) -> [Range<usize>; 2] {
        let whole = [piece.clone(), piece];
        if whole[0].len() < LONG {
            return whole;
        }
        (0..=level).fold(whole, |[kept, _], level| {
            let middle = kept.start + kept.len() / self.width / 2 * self.width;
            match rank & (1 << level) {
                0 => [kept.start..middle, middle..kept.end],
                _ => [middle..kept.end, kept.start..middle],
            }
        })
    }
}

impl<K: Fn(&[u8], &mut [u8])> Schedule for Allreduce<K> {
    fn rounds(&self, member: Member) -> usize {
        self.len.div_ceil(PIECE) * Phase::count(levels(member))
    }

    fn scratch_len(&self, _: Member) -> usize {
        self.len.min(PIECE)
    }

    fn round(&self, member: Member, round: usize, steps: &mut impl Steps) {
        if round == 0 {
            steps.copy(Input.at(0..self.len), Output.at(0..self.len));
        }
        let (rank, levels, kernel) = (member.rank, levels(member), &self.kernel);
        let start = round / Phase::count(levels) * PIECE;
        let piece = start..self.len.min(start + PIECE);
        let (own, theirs) = (Output.at(piece.clone()), Scratch.at(0..piece.len()));
        let (other, is_paired) = (rank ^ (1 << levels), rank < 1 << levels);
        let is_long = piece.len() >= LONG;
        match Phase::at(round % Phase::count(levels), levels) {
            Phase::HandIn if !is_paired => steps.send(other, own),
            Phase::HandBack if !is_paired => steps.receive(other, own),
            _ if !is_paired => {}
            Phase::HandIn if other < member.size => steps.receive(other, theirs),
            Phase::ReduceHandedIn if other < member.size => steps.reduce(theirs, own, kernel),
            Phase::HandBack if other < member.size => steps.send(other, own),
            Phase::Exchange(level) => {
                let [kept, given] = self.shares(piece, rank, level);
                steps.send(rank ^ (1 << level), Output.at(given));
                steps.receive(rank ^ (1 << level), Scratch.at(0..kept.len()));
            }
            // Partners that both do all the work put the operands in one order, which matters for
            // zeros of both signs and for NaNs.
            Phase::Reduce(level) if !is_long && rank & (1 << level) != 0 => {
                steps.reduce(own, theirs, kernel);
                steps.copy(theirs, own);
            }
            Phase::Reduce(level) => {
                let [kept, _] = self.shares(piece, rank, level);
                steps.reduce(Scratch.at(0..kept.len()), Output.at(kept), kernel);
            }
            Phase::Gather(level) if is_long => {
                let [kept, given] = self.shares(piece, rank, level);
                steps.send(rank ^ (1 << level), Output.at(kept));
                steps.receive(rank ^ (1 << level), Output.at(given));
            }
            _ => {}
        }
    }
}
