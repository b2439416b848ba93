//! A short allreduce in one round: each rank sends its terms to all the others at once.
//!
//! Where ranks take turns on the cores, the time goes into context switches, and a rank may have to
//! wait for its turn in each round of the host's algorithms. Two ranks have one round anyway, and
//! are spared the host's allocation and requests.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

use rucx::raw::Worker;
use rucx_ompi::coll::{self, CollCalls, Reduction};
use rucx_ompi::pml::{Call, Mode, SUCCESS};
use rucx_ompi::request;
use rucx_ompi::{Comm, process};

use crate::instance::{Pml, pml, running};
use crate::{receive, send, wait};

/// The number of messages grows with the square.
const RANKS: RangeInclusive<usize> = 2..=MOST_RANKS;
const MOST_RANKS: usize = 16;
const MOST_BYTES: usize = 256;

pub static COLL_CALLS: CollCalls = CollCalls {
    is_wanted,
    serves,
    allreduce,
};

#[repr(C, align(64))]
struct Terms([MaybeUninit<u8>; MOST_BYTES]);

impl Terms {
    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

extern "C" fn is_wanted() -> bool {
    // Recovery from a failure relies on the host's own collectives.
    running().is_some_and(|pml| pml.tolerance.is_none())
}

extern "C" fn serves(comm: Comm) -> bool {
    let size = comm.peer_count();
    RANKS.contains(&size) && (0..size).all(|rank| process::shares_job(comm.peer_name(rank)))
}

unsafe extern "C" fn allreduce(reduction: &Reduction, code: *mut c_int) -> bool {
    let call = &reduction.result;
    let len = call.datatype.basic_size().map(|size| size * call.count);
    let Some(len @ 1..=MOST_BYTES) = len else {
        return false;
    };
    // SAFETY: the program keeps MPI's rules for its buffers, and the shim passes a place for the code.
    unsafe { code.write(pml().allreduce(reduction, len)) };
    true
}

impl Pml {
    /// # Safety
    /// The reduction's buffers must have `len` bytes each.
    unsafe fn allreduce(&self, reduction: &Reduction, len: usize) -> c_int {
        let call = &reduction.result;
        let mut room = [const { Terms([MaybeUninit::uninit(); MOST_BYTES]) }; MOST_RANKS];
        let terms = &mut room[..call.comm.peer_count()];
        // SAFETY: as the caller promises, and `len` bytes fit into any `Terms`. Those are aligned for
        // every type.
        unsafe {
            (reduction.source).copy_to(terms[call.peer as usize].start(), len);
            let code = self.trade(call, terms);
            if code != SUCCESS {
                return code;
            }
            for (left, right) in pairs(terms.len()) {
                let (below, rest) = terms.split_at_mut(right);
                reduction.combine(below[left].start(), rest[0].start());
            }
            (call.buffer).copy_from(terms[terms.len() - 1].start(), len);
        }
        SUCCESS
    }

    /// Fills in the other ranks' terms. It goes on after a failure, so that no rank is left waiting
    /// for this one and no operation outlives its buffer. Returns the first error.
    ///
    /// # Safety
    /// The call's elements must fit into a `Terms`.
    unsafe fn trade(&self, call: &Call, terms: &mut [Terms]) -> c_int {
        let (own, size, terms) = (call.peer as usize, terms.len(), terms.as_mut_ptr());
        let others = || (own + 1..size).chain(0..own);
        let between = |peer: usize, owner: usize| Call {
            buffer: terms.wrapping_add(owner).cast(),
            peer: peer as c_int,
            ..*call
        };
        let (mut sends, mut result) = ([None; MOST_RANKS], SUCCESS);
        let is_wrapped = coll::is_wrapped();
        let mut note = |code| result = if result == SUCCESS { code } else { result };
        // SAFETY: each receive has its own terms, the sends only read this rank's, and all end here.
        unsafe {
            others().for_each(|peer| {
                let call = between(peer, own);
                if is_wrapped {
                    sends[peer] = coll::isend_by_host(&call).map_err(&mut note).ok();
                } else if !send::at_once(self, &call, Mode::STANDARD, Worker::try_send_tiny) {
                    sends[peer] = send::nonblocking(self, &call, Mode::STANDARD)
                        .map_err(&mut note)
                        .ok();
                }
            });
            others().for_each(|peer| note(receive::blocking(self, &between(peer, peer)).error));
            for send in sends[..size].iter_mut().flatten() {
                wait::for_request(self, send);
                note(request::finish_wait(send, std::ptr::null_mut()));
            }
        }
        result
    }
}

/// The steps of a balanced tree over so many terms, each of which leaves its result at the right.
/// Every rank takes the same, so all get the same bits.
fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    let widths = std::iter::successors(Some(1), |width| Some(2 * width));
    (widths.take_while(move |&width| width < count)).flat_map(move |width| {
        let lefts = (width - 1..count - 1).step_by(2 * width);
        lefts.map(move |left| (left, (left + width).min(count - 1)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_join_every_term_once_and_in_order() {
        for count in RANKS {
            let mut joined: Vec<_> = (0..count).map(|term| vec![term]).collect();
            for (left, right) in pairs(count) {
                joined[right] = [&joined[left][..], &joined[right]].concat();
            }
            assert_eq!(joined[count - 1], Vec::from_iter(0..count));
        }
    }
}
