//! The arguments of the calls that may take the engine's short path: those of predefined types with no gaps.

use rucx::raw::collective::{Layout, Routine, Short, Signature};
use rucx_ompi::coll::{self, Arguments, Side};
use rucx_runtime::Group;

use crate::communicator::Communicator;
use crate::runtime::runtime;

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
unsafe fn short(arguments: Arguments, communicator: &Communicator) -> Option<Short<'static>> {
    use coll::Routine as Raw;
    let (send, receive, routine) = (arguments.send(), arguments.receive(), arguments.routine());
    let (rank, root) = (|| Group::of(arguments.comm).rank(), arguments.root());
    // SAFETY: as the caller promises. The receive side of a reduction has the count and the type on every rank.
    unsafe {
        let (output, len) = match routine {
            Raw::Barrier => (std::ptr::null_mut(), 0),
            Raw::Gather if rank() != root => basic(send)?,
            Raw::Scatter if receive.is_in_place() => {
                basic(send).map(|(input, len)| (input.wrapping_add(root * len), len))?
            }
            _ => basic(receive)?,
        };
        let input = |offset: usize| match send.is_in_place() {
            true => Some(output.wrapping_add(offset)),
            false => basic(send)
                .filter(|&(_, sent)| sent == len)
                .map(|(input, _)| input),
        };
        let reduction = |routine| {
            let (op, datatype) = (arguments.op(), receive.first().datatype);
            Some((
                routine,
                input(0)?,
                Some(communicator.last_kernel.get(op, datatype)?),
            ))
        };
        let (routine, input, kernel) = match routine {
            Raw::Barrier => (Routine::Barrier, output, None),
            Raw::Broadcast => (Routine::Broadcast, output, None),
            Raw::Reduce => reduction(Routine::Reduce)?,
            Raw::Allreduce => reduction(Routine::Allreduce)?,
            Raw::Scan => reduction(Routine::Scan)?,
            Raw::Exscan => reduction(Routine::Exscan)?,
            Raw::ReduceScatterBlock => reduction(Routine::ReduceScatterBlock)?,
            Raw::Gather => (Routine::Gather, input(root * len)?, None),
            Raw::Scatter if rank() != root => (Routine::Scatter, output, None),
            Raw::Scatter => (Routine::Scatter, input(0)?, None),
            Raw::Allgather => (Routine::Allgather, input(rank() * len)?, None),
            Raw::Alltoall => (Routine::Alltoall, input(0)?, None),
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
            blocks: &[],
        })
    }
}

/// # Safety
/// The arguments are right for an allgatherv.
#[inline(always)]
unsafe fn allgatherv<'a>(
    arguments: Arguments,
    blocks: &'a mut [(*mut u8, usize)],
) -> Option<Short<'a>> {
    let (send, receive, group) = (
        arguments.send(),
        arguments.receive(),
        Group::of(arguments.comm),
    );
    let blocks = blocks.get_mut(..group.size())?;
    // SAFETY: as the caller promises.
    let (input, sent) = unsafe {
        for (rank, block) in blocks.iter_mut().enumerate() {
            *block = receive.basic_block(rank)?;
        }
        match send.is_in_place() {
            true => blocks[group.rank()],
            false => send.basic_block(0)?,
        }
    };
    let (routine, len) = (
        Routine::Allgatherv,
        blocks.iter().map(|&(_, len)| len).sum(),
    );
    (len > 0 && sent == blocks[group.rank()].1).then_some(Short {
        signature: Signature {
            routine,
            root: 0,
            len,
        },
        input,
        output: std::ptr::null_mut(),
        kernel: None,
        blocks,
    })
}

/// Returns whether it has made the call. Otherwise the caller must run its schedule.
///
/// # Safety
/// As for the routine, as the program calls it.
#[inline(always)]
pub unsafe fn attempt(arguments: Arguments, may_block: bool) -> bool {
    let communicator = Communicator::of(arguments.comm);
    let sequence = match may_block {
        true => &communicator.blocking,
        false => communicator.nonblocking(),
    };
    // SAFETY: as the caller promises.
    unsafe {
        let mut blocks;
        let short = if arguments.routine() == coll::Routine::Allgatherv {
            blocks = [(std::ptr::null_mut(), 0); Layout::FLAT];
            allgatherv(arguments, &mut blocks)
        } else {
            short(arguments, communicator)
        };
        let Some(short) = short else {
            return false;
        };
        sequence.try_short(short, may_block, |calls| runtime().poll(calls))
    }
}
