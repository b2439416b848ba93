//! The arguments of the calls that may take the engine's short path: those of predefined types with no gaps.

use rucx::raw::collective::{Routine, Short, Signature};
use rucx_ompi::coll::{self, Arguments, Side};
use rucx_runtime::Group;

use crate::communicator::Communicator;
use crate::members::runtime;

/// The start and the length of a side's first block.
///
/// # Safety
/// The side means something on this rank.
#[inline(always)]
unsafe fn basic(side: Side) -> Option<(*mut u8, usize)> {
    // SAFETY: as the caller promises.
    let first = unsafe { side.first() };
    Some((first.buffer, first.datatype.basic_size()? * first.count)).filter(|&(_, len)| len > 0)
}

/// # Safety
/// The arguments are right for their routine.
#[inline(always)]
unsafe fn short(arguments: Arguments, communicator: &Communicator) -> Option<Short> {
    let (send, receive, routine) = (arguments.send(), arguments.receive(), arguments.routine());
    // SAFETY: as the caller promises. The receive side of a reduction has the count and the type on every rank.
    unsafe {
        let (output, len) = match routine {
            coll::Routine::Barrier => (std::ptr::null_mut(), 0),
            _ => basic(receive)?,
        };
        let input = |offset: usize| match send.is_in_place() {
            true => Some(output.wrapping_add(offset)),
            false => basic(send)
                .filter(|&(_, sent)| sent == len)
                .map(|(input, _)| input),
        };
        let kernel = || {
            communicator
                .last_kernel
                .get(arguments.op(), receive.first().datatype)
        };
        let (routine, root, input, kernel) = match routine {
            coll::Routine::Barrier => (Routine::Barrier, 0, output, None),
            coll::Routine::Broadcast => (Routine::Broadcast, arguments.root(), output, None),
            coll::Routine::Reduce => (
                Routine::Reduce,
                arguments.root(),
                input(0)?,
                Some(kernel()?),
            ),
            coll::Routine::Allreduce => (Routine::Allreduce, 0, input(0)?, Some(kernel()?)),
            coll::Routine::Allgather => (
                Routine::Allgather,
                0,
                input(Group::of(arguments.comm).rank() * len)?,
                None,
            ),
            coll::Routine::Alltoall => (Routine::Alltoall, 0, input(0)?, None),
            _ => return None,
        };
        let signature = Signature {
            routine,
            root: root as u32,
            len,
        };
        Some(Short {
            signature,
            input,
            output,
            kernel,
        })
    }
}

/// Returns whether it has made the call. Otherwise the caller must run its schedule.
///
/// # Safety
/// As for the routine, as the program calls it.
#[inline(always)]
pub unsafe fn attempt(arguments: Arguments, may_block: bool) -> bool {
    let communicator = Communicator::of(arguments.comm);
    let sequence = &communicator.sequence;
    // SAFETY: as the caller promises.
    unsafe {
        let Some(short) = short(arguments, communicator) else {
            return false;
        };
        sequence.try_short(short, may_block, |calls| runtime().poll(calls))
    }
}
