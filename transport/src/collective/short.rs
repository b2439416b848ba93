//! The short path: a call that is one post from each member, with no schedule, request or poll.
//!
//! It posts just what the call's schedule would. So members may mix the two, and one that has waited for a while
//! lets the schedule take over.

use std::mem::MaybeUninit;

use super::algorithms::{self, Setting};
use super::board::{BESIDE_HEADER, Board, Mapping};
use super::builder::Grouping;
use super::call::{Routine, Routine::*, Shape, Signature};
use super::layout::Layout;
use super::party::Party;
use crate::datatype::{Kernel, copy, copy_over};

/// Beyond it a schedule's steps cost next to nothing.
const LONGEST: usize = 4096;

/// A call whose arrays each lie in one block. In place, the input is the right part of the output, or at the
/// root of a scatter the other way round.
#[derive(Clone, Copy)]
pub struct Short<'a> {
    pub signature: Signature,
    pub input: *const u8,
    pub output: *mut u8,
    pub kernel: Option<Kernel>,
    /// Each member's block in the output of an allgatherv.
    pub blocks: &'a [(*mut u8, usize)],
}

/// How far the short path has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    Done,
    Posted,
    Declined,
}

/// By routine, the lengths below which a call may take the short path.
#[derive(Default)]
pub struct Limits([u16; Allgatherv as usize + 1]);

impl Limits {
    /// They end where the schedule takes a second slot, or leaves the board.
    pub fn new(setting: Setting) -> Self {
        let mut limits = Self::default();
        let is_flat = setting.is_on_one_host() && setting.layout.size <= Layout::FLAT;
        for &routine in Routine::ALL[..=ReduceScatterBlock as usize]
            .iter()
            .filter(|_| is_flat)
        {
            let is_short = |&len: &usize| {
                algorithms::schedule(setting, Shape::new(routine, 0, len), None).slots == 1
            };
            let longest = (0..=LONGEST.ilog2())
                .rev()
                .map(|bits| 1 << bits)
                .find(is_short);
            limits.0[routine as usize] = longest.map_or(0, |len| len as u16 + 1);
        }
        limits.0[Allgatherv as usize] = limits.0[Allgather as usize];
        limits
    }

    #[inline(always)]
    pub fn admit(&self, signature: Signature) -> bool {
        self.0
            .get(signature.routine as usize)
            .is_some_and(|&limit| signature.len < limit.into())
    }
}

impl Short<'_> {
    /// # Safety
    /// The limits admit it, the board is between two schedules, and the arrays are valid for the routine.
    #[inline(always)]
    pub(super) unsafe fn attempt(
        self,
        board: &mut Board<Mapping>,
        number: u64,
        window: usize,
        party: &Party,
        may_block: bool,
    ) -> Attempt {
        let worker = &party.common.worker;
        let (Signature { routine, root, len }, me, seats) =
            (self.signature, board.seat(), board.seats());
        let root = root as usize;
        // Such a post has a block for each other member.
        let deals = matches!(routine, Scatter | Alltoall | ReduceScatterBlock);
        let len_of = |seat: usize| {
            if routine == Allgatherv {
                self.blocks[seat].1
            } else {
                len
            }
        };
        let posted_by = |seat| {
            if deals {
                (seats - 1) * len
            } else {
                len_of(seat)
            }
        };
        let (len, posted_len) = (len_of(me), posted_by(me));
        let is_writer = |&seat: &usize| routine != Allgatherv || len_of(seat) > 0;
        let (posts, writers) = match routine {
            Broadcast | Scatter => (me == root, root..root + 1),
            Reduce | Gather => (me != root, 0..seats * usize::from(me == root)),
            Scan => (me + 1 < seats, 0..me + 1),
            Exscan => (me + 1 < seats, 0..me),
            _ => (is_writer(&me), 0..seats),
        };
        // No member then leaves before all have posted.
        let is_mutual = !routine.has_root() && !matches!(routine, Scan | Exscan);
        let trades_lines = is_mutual && posted_len <= BESIDE_HEADER;
        let tracks_cores = is_mutual && worker.shares_core() && party.layout.is_alone;
        if tracks_cores {
            board.note_core(rustix::thread::sched_getcpu());
        }
        board.begin_call(number, self.signature);
        // SAFETY: as the caller promises. Each post has `posted_len` bytes, and stays until the schedule's end.
        unsafe {
            if posts {
                let Ok(place) = board.open(0, posted_len, window) else {
                    return Attempt::Declined;
                };
                let post = board.memory.address(me, place, posted_len);
                if deals {
                    copy_over(self.input, post, me * len);
                    copy_over(
                        self.input.add((me + 1) * len),
                        post.add(me * len),
                        posted_len - me * len,
                    );
                } else {
                    copy_over(self.input, post, len);
                }
                board.publish();
                if trades_lines {
                    (board.memory).claim(me, board.first_header() + 1);
                }
                board.wake_sleepers();
            }
            let own = self.input.wrapping_add(usize::from(deals) * me * len);
            let block = |seat: usize| match routine {
                Broadcast | Scatter => self.output,
                Allgatherv => self.blocks[seat].0,
                _ => self.output.wrapping_add(seat * len),
            };
            let copies = matches!(
                routine,
                Broadcast | Gather | Scatter | Allgather | Allgatherv | Alltoall
            );
            if copies && writers.contains(&me) && is_writer(&me) && own != block(me) {
                std::ptr::copy(own, block(me), len);
            }
            let mut terms = [MaybeUninit::<*const u8>::uninit(); Layout::FLAT];
            terms[me].write(own);
            let others = || writers.clone().filter(|&seat| seat != me).filter(is_writer);
            // A look right after the post would take the line that a member in step is about to write.
            let mut is_early = trades_lines && !worker.shares_core();
            for seat in others() {
                let posted_len = posted_by(seat);
                if std::mem::take(&mut is_early) || !board.has_posted(seat, 0) {
                    let is_core_waiting = || {
                        let mut rest = (seat..seats).filter(is_writer);
                        tracks_cores && !rest.any(|seat| board.may_want_core(seat))
                    };
                    worker.wait_briefly(may_block, is_core_waiting, || {
                        board
                            .memory
                            .fetch_inline(seat, board.first_header(), posted_len);
                        board.has_posted(seat, 0)
                    });
                }
                let Ok(place) = board.read(seat, 0, posted_len) else {
                    return if posts {
                        Attempt::Posted
                    } else {
                        Attempt::Declined
                    };
                };
                let skipped = if deals {
                    (me - usize::from(seat < me)) * len
                } else {
                    0
                };
                terms[seat].write(board.memory.address(seat, place, posted_len).add(skipped));
            }
            // Only now, since a schedule that takes over reads the input again, and that may lie in the output.
            for seat in others().filter(|_| copies) {
                copy(terms[seat].assume_init(), block(seat), len_of(seat));
            }
            if let Some(kernel) = self.kernel {
                let grouping = match routine {
                    Scan | Exscan => algorithms::scan_grouping(seats),
                    _ => Grouping::Folded,
                };
                match *std::slice::from_raw_parts(terms.as_ptr().cast::<*const u8>(), writers.end) {
                    [] => {}
                    [only] => std::ptr::copy(only, self.output, len),
                    [left, right] => kernel(left, right, self.output, len),
                    ref terms => combine_many((kernel, grouping), terms, self.output, len),
                }
            }
        }
        board.end_schedule(1);
        board.end_call(number);
        Attempt::Done
    }
}

#[repr(C, align(64))]
struct Temporary([u8; LONGEST]);

/// # Safety
/// As for the kernel, on at least two terms of at most [`LONGEST`] bytes.
#[inline(never)]
unsafe fn combine_many(way: (Kernel, Grouping), terms: &[*const u8], into: *mut u8, len: usize) {
    let mut blocks = MaybeUninit::<[Temporary; Layout::FLAT.ilog2() as usize]>::uninit();
    // SAFETY: as the caller promises. Each level of the tree takes at most one more block, and the lowest none.
    unsafe { combine(way, terms, into, blocks.as_mut_ptr().cast(), len) }
}

/// # Safety
/// As for [`combine_many`], with enough free blocks of `len` bytes.
unsafe fn combine(
    way @ (kernel, grouping): (Kernel, Grouping),
    terms: &[*const u8],
    into: *mut u8,
    free: *mut u8,
    len: usize,
) {
    let (left, right) = terms.split_at(grouping.split(terms.len()));
    // SAFETY: as the caller promises.
    unsafe {
        let operand = |terms: &[*const u8], block: *mut u8| match *terms {
            [only] => only,
            _ => {
                combine(way, terms, block, block, len);
                block
            }
        };
        kernel(
            operand(left, free),
            operand(right, free.add(len.next_multiple_of(64))),
            into,
            len,
        );
    }
}
