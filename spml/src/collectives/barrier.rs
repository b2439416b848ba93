//! A barrier disseminates: in round `r` each member signals the one `2^r` places after it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rucx::raw::Window;

use super::{Group, TEAMS, distances};
use crate::job::Job;
use crate::memory::heap;
use crate::stall::Awaited;
use crate::teams;

/// Two lines, since processors fetch lines in pairs.
const FLAG_SPACING: usize = 128;
const _: () = assert!(FLAG_SPACING * u32::BITS as usize <= heap::RESERVED);

/// The barrier of all PEs where all map each other's heaps: a signal is one store.
pub struct FlagBarrier {
    /// For each round, the flag to raise and the flag to await. Each holds a barrier's number.
    rounds: Box<[[*mut u8; 2]]>,
    /// For each PE, the flag that it raises on entering.
    entries: Box<[*mut u8]>,
    number: AtomicU64,
}

impl FlagBarrier {
    /// The flags lie at `offset` in each heap, which must outlive the barrier.
    pub fn new(heaps: &[Window], me: usize, offset: usize) -> Self {
        let flag = |pe: usize, round: usize| {
            let heap = heaps[pe % heaps.len()];
            let flag = heap.locate(offset + round * FLAG_SPACING, size_of::<u64>());
            flag.expect("each heap has room for the flags")
        };
        let flags = |(round, distance)| [flag(me + distance, round), flag(me, round)];
        Self {
            rounds: distances(heaps.len()).enumerate().map(flags).collect(),
            entries: (0..heaps.len()).map(|pe| flag(pe + 1, 0)).collect(),
            number: AtomicU64::new(0),
        }
    }

    /// The PEs that have yet to enter the barrier that this one is in.
    pub fn absent(&self) -> impl Iterator<Item = usize> {
        let number = self.number.load(Relaxed);
        // SAFETY: the flags are aligned words of the heaps, which only this barrier touches.
        let entered = |pe: usize| unsafe { AtomicU64::from_ptr(self.entries[pe].cast()) };
        (0..self.entries.len()).filter(move |&pe| entered(pe).load(Relaxed) < number)
    }

    fn pass(&self, job: &Job) {
        let number = self.number.load(Relaxed) + 1;
        self.number.store(number, Relaxed);
        for flags in &self.rounds {
            // SAFETY: the flags are aligned words of the heaps, which only this barrier touches.
            let [theirs, ours] = flags.map(|flag| unsafe { AtomicU64::from_ptr(flag.cast()) });
            // Pairs with the Acquire load below, on the PE that owns the flag.
            theirs.store(number, Release);
            job.block_until(|| Awaited::Barrier(self), || ours.load(Acquire) >= number);
        }
    }
}

impl Group<'_> {
    /// Completes no access: the host calls quiet first where the standard asks for it.
    pub fn barrier(&self) {
        match &self.job.flag_barrier {
            Some(flags) if self.context == TEAMS + teams::WORLD as u64 => flags.pass(self.job),
            _ => distances(self.count()).for_each(|distance| {
                self.exchange(
                    (self.after(distance), &[]),
                    (self.before(distance), &mut []),
                );
            }),
        }
    }
}
