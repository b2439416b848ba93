//! The barrier of all PEs where all map each other's control words. In round `r` each signals the one
//! `2^r` places after it, by one store. Unlike a board it is there from the start, whatever the budget.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

use rucx::raw::Snapshot;
use rucx_ompi::process;
use rucx_runtime::report::{Report, WAITS_FOR};

use crate::pes::{Pe, Pes};
use crate::progress::Progress;
use crate::sleep::Trigger;
use crate::stall::{Awaited, list_pes};

pub struct FlagBarrier {
    own: Arc<Pe>,
    /// For each round, the PE to signal.
    partners: Box<[Arc<Pe>]>,
    number: AtomicU64,
}

#[inline(always)]
fn flag(pe: &Pe, round: u32) -> &AtomicU64 {
    &pe.mapped().control().barrier_flags[round as usize].0
}

impl FlagBarrier {
    pub fn new(pes: &Pes) -> Self {
        let (rank, size) = (pes.me(), pes.count());
        let after = |distance: usize| pes.get(((rank + distance) % size) as i32).clone();
        Self {
            own: after(0),
            partners: (0..size.next_power_of_two().ilog2())
                .map(|round| after(1 << round))
                .collect(),
            number: AtomicU64::new(0),
        }
    }

    pub fn pass(&self, pes: &Pes, progress: &Progress) {
        let number = self.number.load(Relaxed) + 1;
        self.number.store(number, Relaxed);
        for (partner, round) in self.partners.iter().zip(0..u32::BITS) {
            // Pairs with the Acquire load below, on the PE that owns the flag.
            flag(partner, round).store(number, Release);
            // See `sleep`.
            compiler_fence(SeqCst);
            if partner.mapped().control().sleeping_round.0.load(Relaxed) == round + 1 {
                progress.sleepers().wake(partner);
            }
            let ours = flag(&self.own, round);
            progress.wait_until(Round { pes, number, round }, || {
                ours.load(Acquire) >= number
            });
        }
    }
}

/// A round of the barrier with that number.
#[derive(Clone, Copy)]
struct Round<'a> {
    pes: &'a Pes,
    number: u64,
    round: u32,
}

impl Round<'_> {
    /// The PEs that have yet to enter the barrier.
    fn absent(self) -> impl Iterator<Item = u32> {
        let count = self.pes.count() as u32;
        let entered = move |pe| flag(self.pes.get(((pe + 1) % count) as i32), 0).load(Relaxed);
        (0..count).filter(move |&pe| entered(pe) < self.number)
    }
}

impl Awaited for Round<'_> {
    fn trigger(self) -> Trigger {
        Trigger::BarrierRound(self.round)
    }

    fn digest(self) -> u64 {
        self.absent().count() as u64
    }

    fn report(self, report: &mut Report, _: &Snapshot) -> Vec<u64> {
        let text = match self.absent().next() {
            Some(_) => format!(
                "{} to enter the barrier of all PEs",
                list_pes(self.absent())
            ),
            None => "a PE that has entered the barrier of all PEs, but does not run".into(),
        };
        report.line(WAITS_FOR, text);
        self.absent().map(process::name_in_job).collect()
    }
}
