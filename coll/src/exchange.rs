//! The blocking calls whose blocks are messages, each straight from or into the program's buffer.
//!
//! Every function here has one condition: the arguments are right for their routine, as the program calls it.

use std::ffi::c_int;

use rucx::raw::collective::{Exchange, MOST_EXCHANGING, Routine, Routine::*};
use rucx_ompi::coll::{self, Arguments, Side};
use rucx_ompi::pml::{Call, SUCCESS};
use rucx_runtime::Group;

use crate::arrays::len_of;
use crate::communicator::Communicator;
use crate::runtime::{error_code, runtime};

/// A side, and the index of a block in it.
type Place<'a> = (Side<'a>, usize);

/// An empty block has no message, unless it is a rank's for itself, whose two lengths nothing else compares.
#[inline(always)]
unsafe fn start<const SENDS: bool>(
    exchange: &mut Exchange,
    peer: usize,
    (side, index): Place,
    is_own: bool,
) {
    // SAFETY: the module's condition.
    unsafe {
        match side.basic_block(index) {
            Some((_, 0)) if !is_own => {}
            Some((start, len)) if SENDS => exchange.send_block(peer, start, len),
            Some((start, len)) => exchange.receive_block(peer, start, len),
            None => start_any(exchange, SENDS, peer, &side.block(index), is_own),
        }
    }
}

#[inline(never)]
unsafe fn start_any(exchange: &mut Exchange, sends: bool, peer: usize, block: &Call, is_own: bool) {
    // SAFETY: the module's condition.
    unsafe {
        match sends {
            _ if len_of(block) == 0 && !is_own => {}
            true => exchange.send(peer, runtime().buffers().of(block, true)),
            false => exchange.receive(peer, runtime().buffers().of(block, false)),
        }
    }
}

/// A rank's block for itself.
#[inline(always)]
unsafe fn keep(exchange: &mut Exchange, rank: usize, from: Place, into: Place) {
    // SAFETY: the module's condition. The two may overlap, as when a program passes one buffer twice.
    unsafe {
        match from.0.basic_block(from.1).zip(into.0.basic_block(into.1)) {
            Some(((_, 0), (_, 0))) => {}
            Some(((from, len), (into, room))) if len == room => std::ptr::copy(from, into, len),
            _ => {
                start::<false>(exchange, rank, into, true);
                start::<true>(exchange, rank, from, true);
            }
        }
    }
}

/// The blocks of a side that has one for each rank. Each rank begins with another, so that they do not all turn to
/// one at a time.
#[inline(always)]
unsafe fn with_others<const SENDS: bool>(
    exchange: &mut Exchange,
    side: Side,
    rank: usize,
    size: usize,
) {
    for distance in 1..size {
        let peer = rank + if SENDS { distance } else { size - distance };
        let peer = if peer < size { peer } else { peer - size };
        // SAFETY: the module's condition.
        unsafe { start::<SENDS>(exchange, peer, (side, peer), false) };
    }
}

#[inline(always)]
unsafe fn run(
    arguments: Arguments,
    routine: Routine,
    most: usize,
    start: impl FnOnce(&mut Exchange),
) -> c_int {
    let sequence = &Communicator::of(arguments.comm).blocking;
    let blocking = runtime().blocking_in_collective(sequence.party().context);
    // SAFETY: the module's condition.
    let result = unsafe { sequence.exchange((routine, arguments.root()), most, start, &blocking) };
    result.map_or_else(|failure| error_code(&failure), |()| SUCCESS)
}

/// A scatter if the root sends, and otherwise a gather.
#[inline(always)]
pub unsafe fn with_root<const ROOT_SENDS: bool, const OTHERS_SEND: bool>(
    arguments: Arguments,
) -> c_int {
    let (group, root) = (Group::of(arguments.comm), arguments.root());
    let (send, receive, is_root) = (arguments.send(), arguments.receive(), group.rank() == root);
    let (routine, all, own) = match ROOT_SENDS {
        true => (Scatterv, send, receive),
        false => (Gatherv, receive, send),
    };
    let most = if is_root { group.size() + 1 } else { 1 };
    // SAFETY: the module's condition.
    unsafe {
        run(arguments, routine, most, |exchange| {
            if !is_root {
                return start::<OTHERS_SEND>(exchange, root, (own, 0), false);
            }
            with_others::<ROOT_SENDS>(exchange, all, root, group.size());
            match (own.is_in_place(), ROOT_SENDS) {
                (true, _) => {}
                (false, true) => keep(exchange, root, (all, root), (own, 0)),
                (false, false) => keep(exchange, root, (own, 0), (all, root)),
            }
        })
    }
}

/// `None` if the call needs its schedule.
#[inline(always)]
pub unsafe fn with_all(arguments: Arguments) -> Option<c_int> {
    let (group, send, receive) = (
        Group::of(arguments.comm),
        arguments.send(),
        arguments.receive(),
    );
    let (rank, size) = (group.rank(), group.size());
    let routine = match arguments.routine() {
        coll::Routine::Alltoallv => Alltoallv,
        _ => Alltoallw,
    };
    // SAFETY: the module's condition.
    (!send.is_in_place() && size <= MOST_EXCHANGING).then(|| unsafe {
        run(arguments, routine, 2 * size, |exchange| {
            with_others::<false>(exchange, receive, rank, size);
            with_others::<true>(exchange, send, rank, size);
            keep(exchange, rank, (send, rank), (receive, rank));
        })
    })
}

#[inline(always)]
pub unsafe fn with_neighbors(arguments: Arguments, routine: Routine) -> c_int {
    let (comm, send, receive) = (arguments.comm, arguments.send(), arguments.receive());
    let (rank, neighbors) = (
        Group::of(comm).rank(),
        Communicator::of(comm).neighbors(comm),
    );
    let has_one_block = matches!(routine, NeighborAllgather | NeighborAllgatherv);
    let most = neighbors.sources.len() + neighbors.destinations.len();
    // SAFETY: the module's condition.
    unsafe {
        run(arguments, routine, most, |exchange| {
            for &(peer, index) in &neighbors.sources {
                start::<false>(exchange, peer, (receive, index), peer == rank);
            }
            for &(peer, index) in &neighbors.destinations {
                let index = if has_one_block { 0 } else { index };
                start::<true>(exchange, peer, (send, index), peer == rank);
            }
        })
    }
}
