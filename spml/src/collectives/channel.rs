//! The tagged messages that carry collectives: rucx's schedules, and Open MPI's own.
//!
//! Members make a team's collectives in one order, and messages keep theirs, so a context of its own
//! is all that keeps a team or an active set apart from the others.

use std::convert::Infallible;

use rucx::raw::collective::{Buffers, Channel, Executor, Failure, Member, Schedule, Workspace};
use rucx::raw::{Block, BlockMut, Endpoint, Envelope, Error, Pattern, SendMode, Worker};
use rucx_ompi::process;
use rucx_runtime::Context;

use crate::progress::refuse_length;
use crate::rma::Rma;
use crate::stall::{ANY_ROUTINE, Operation};

const TAG: i32 = 0;

/// The source is a PE and not a rank, since active sets with other members may share a context.
fn envelope(context: Context, pe: u32) -> Envelope {
    Envelope {
        context: context.encode(),
        source: pe,
        tag: TAG,
    }
}

/// A team or an active set, as one of its PEs sees it.
#[derive(Clone, Copy)]
pub struct PeChannel<'a> {
    pub rma: &'a Rma,
    /// By rank.
    pub members: &'a [u32],
    pub rank: usize,
    pub context: Context,
}

impl Channel for PeChannel<'_> {
    /// Every failure ends the job.
    type Error = Infallible;

    fn worker(&self) -> &Worker {
        self.rma.progress().worker()
    }

    fn member(&self) -> Member {
        let (rank, size) = (self.rank, self.members.len());
        Member { rank, size }
    }

    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>> {
        Ok(self.rma.pes().get(self.members[rank] as i32).endpoint())
    }

    fn envelope(&self, from: usize, _to: usize) -> Envelope {
        envelope(self.context, self.members[from])
    }

    fn error(&self, failure: Failure) -> Infallible {
        match failure {
            Failure::Engine(error) => process::abort_job(error),
            Failure::Length(message) => refuse_length(message),
        }
    }
}

impl PeChannel<'_> {
    /// Blocks until this PE's part has ended. It is out of line for the sake of the workspace's
    /// stack frame, which the flag barrier does without.
    ///
    /// # Safety
    /// As for [`Executor::new`], until this returns.
    #[inline(never)]
    pub unsafe fn run(self, schedule: impl Schedule, buffers: Buffers) {
        let mut workspace = Workspace::default();
        // SAFETY: as the caller promises, and the wait lasts until the executor has ended.
        let mut executor = unsafe { Executor::new(schedule, &self, buffers, &mut workspace) };
        self.rma
            .progress()
            .wait_until(Operation(ANY_ROUTINE), || executor.advance().is_some());
    }
}

/// Sends a message of one of Open MPI's own collectives.
pub fn send(rma: &Rma, from: Block, pe: i32) {
    let envelope = envelope(Context::Scoll, rma.pes().me() as u32);
    let (worker, to) = (rma.progress().worker(), rma.pes().get(pe).endpoint());
    let start = |token| worker.send(to, envelope, from.into(), SendMode::Standard, token);
    // SAFETY: only that send gets the token.
    unsafe { rma.progress().complete(ANY_ROUTINE, start) };
}

/// Receives a message of one of Open MPI's own collectives.
pub fn receive(rma: &Rma, into: BlockMut, pe: i32) {
    let pattern = Pattern::new(Context::Scoll.encode(), Some(pe as u32), Some(TAG));
    let (worker, from) = (rma.progress().worker(), rma.pes().get(pe).endpoint());
    let start = |token| worker.receive(pattern, Some(from), into.into(), token);
    // SAFETY: only that receive gets the token.
    unsafe { rma.progress().complete(ANY_ROUTINE, start) };
}
