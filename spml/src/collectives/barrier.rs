//! A barrier disseminates: in round `r` each member signals the one `2^r` places after it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

use super::{Group, TEAMS, distances};
use crate::job::Job;
use crate::memory::control::Control;
use crate::stall::Awaited;
use crate::teams;

/// The barrier of all PEs where all map each other's [`Control`]: a signal is one store.
pub struct FlagBarrier {
    /// By PE. They last as long as the job.
    controls: Box<[&'static Control]>,
    /// For each round, the PE to signal.
    partners: Box<[(usize, &'static Control)]>,
    number: AtomicU64,
}

impl FlagBarrier {
    pub fn new(controls: Box<[&'static Control]>, me: usize) -> Self {
        let partners = distances(controls.len()).map(|distance| (me + distance) % controls.len());
        Self {
            partners: partners.map(|pe| (pe, controls[pe])).collect(),
            controls,
            number: AtomicU64::new(0),
        }
    }

    /// The PEs that have yet to enter the barrier that this one is in.
    pub fn absent(&self) -> impl Iterator<Item = usize> {
        let (number, count) = (self.number.load(Relaxed), self.controls.len());
        let entered = move |pe: usize| &self.controls[(pe + 1) % count].barrier_flags[0].0;
        (0..count).filter(move |&pe| entered(pe).load(Relaxed) < number)
    }

    fn pass(&self, job: &Job) {
        let number = self.number.load(Relaxed) + 1;
        self.number.store(number, Relaxed);
        for (&(pe, theirs), round) in self.partners.iter().zip(0..u32::BITS) {
            let [flag, ours] =
                [theirs, job.control].map(|control| &control.barrier_flags[round as usize].0);
            // Pairs with the Acquire load below, on the PE that owns the flag.
            flag.store(number, Release);
            // See `sleep`.
            compiler_fence(SeqCst);
            if theirs.sleeping_round.0.load(Relaxed) == round + 1 {
                job.wake_socket.wake(job.mappings[pe].socket);
            }
            job.block_until(
                || Awaited::Barrier(self, round),
                || ours.load(Acquire) >= number,
            );
        }
    }
}

impl Group<'_> {
    /// Completes no access: Open MPI calls quiet first where the standard asks for it.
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
