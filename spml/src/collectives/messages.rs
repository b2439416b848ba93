//! The SPML's send and receive, on which Open MPI's own scoll components run for a user who chooses them.

use rucx::raw::{Block, BlockMut, Envelope, Pattern, SendMode};
use rucx_runtime::Context;

use crate::rma::Rma;
use crate::stall::ANY_ROUTINE;

const TAG: i32 = 0;

/// Sends a message of one of Open MPI's own collectives.
pub fn send(rma: &Rma, from: Block, pe: i32) {
    let envelope = Envelope {
        context: Context::Scoll.encode(),
        source: rma.pes().me() as u32,
        tag: TAG,
    };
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
