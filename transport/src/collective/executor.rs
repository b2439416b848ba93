//! Runs a schedule, and never waits.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::board::{Board, Mapping, Unready};
use super::call::{Call, Reduction};
use super::schedule::{Area, Schedule, Span, Step};
use super::transfers::{Bytes, Channel, Fault, Transfers};
use super::wire::Wire;
use crate::datatype::{copy, copy_over};

/// The progress thread holds the lock, so it lets go of it after so many steps.
const STEPS_IN_BACKGROUND: usize = 32;

#[repr(C, align(64))]
pub struct Line(MaybeUninit<[u8; 64]>);

/// What the next step waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocker {
    Transfers(Range<u32>),
    Post {
        seat: usize,
        slot: u32,
    },
    /// For that member to release a slot.
    Room {
        seat: usize,
    },
    /// For a thread of the program's.
    Program,
    /// For nothing but the next turn.
    Turn,
}

/// Why a schedule does not go on.
#[derive(Debug)]
pub enum Halt {
    Blocked(Blocker),
    Failed(Box<Fault>),
    /// That member's post in that slot is not the one of `len` bytes that this call expects.
    Contradicted {
        seat: usize,
        slot: u32,
        len: usize,
    },
}

impl From<Fault> for Halt {
    #[cold]
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::UnknownPeer => Self::Blocked(Blocker::Program),
            fault => Self::Failed(Box::new(fault)),
        }
    }
}

/// One member's place in one schedule.
#[derive(Default)]
pub struct Executor {
    pub next: usize,
    pub transfers: Transfers,
    /// Only its capacity is used.
    pub scratch: Vec<Line>,
    /// Where the temporary area begins in that.
    temporary: usize,
    /// Where the batch begins in the call's arrays.
    offset: usize,
    window: usize,
    /// The address of the open post.
    open: usize,
}

/// What a run works with besides.
pub struct Work<'a> {
    pub call: &'a Call,
    pub channel: Channel<'a>,
    pub board: Option<&'a mut Board<Mapping>>,
    /// Members that share a core push each other's buffers out of its caches.
    pub is_crowded: bool,
}

impl Executor {
    /// The lines of scratch memory that a schedule needs.
    #[inline(always)]
    pub fn lines(schedule: &Schedule) -> usize {
        schedule.scratch_len.div_ceil(size_of::<Line>())
            + schedule.temporary_len.div_ceil(size_of::<Line>())
    }

    /// Goes to the start of a schedule, for the batch of a call that begins at `offset`. Its posts take at least
    /// `window` bytes of the board in turn.
    #[inline(always)]
    pub fn begin(&mut self, schedule: &Schedule, call: &Call, offset: usize, window: usize) {
        let fits = |reach: usize, len: usize| reach == 0 || offset + reach <= len;
        assert!(
            fits(schedule.input_len, call.input.len())
                && fits(schedule.output_len, call.output.len()),
            "a schedule leaves its call's buffers"
        );
        self.transfers.prepare(schedule.transfers);
        if self.scratch.capacity() < Self::lines(schedule) {
            self.scratch = Vec::with_capacity(Self::lines(schedule));
        }
        self.temporary = schedule.scratch_len.next_multiple_of(size_of::<Line>());
        (self.next, self.offset, self.window) = (0, offset, window.max(2 * schedule.window));
    }

    /// Takes as many steps as it can without polling the engine.
    ///
    /// # Safety
    /// The schedule and the call are those of the last [`Executor::begin`]. Until it has ended, or has failed
    /// and its transfers have drained, the call's arrays stay lent to it and the executor is not dropped.
    #[inline(always)]
    pub unsafe fn advance<W: Wire>(
        &mut self,
        schedule: &Schedule,
        work: &mut Work,
        wire: &mut W,
    ) -> Result<(), Halt> {
        let first = self.next;
        while let Some(step) = schedule.steps.get(self.next) {
            if !W::IS_PROGRAM && self.next - first == STEPS_IN_BACKGROUND {
                return Err(Halt::Blocked(Blocker::Turn));
            }
            // SAFETY: as the caller promises. The schedule keeps within its areas, and off the bytes of messages
            // that are under way.
            unsafe { self.take(step, work, wire)? };
            self.next += 1;
        }
        if let Some(board) = work.board.as_deref_mut().filter(|_| schedule.slots > 0) {
            board.end_schedule(schedule.slots);
        }
        Ok(())
    }

    /// A step that halts has done nothing, or nothing that it would do again.
    #[inline(always)]
    unsafe fn take<W: Wire>(
        &mut self,
        step: &Step,
        work: &mut Work,
        wire: &mut W,
    ) -> Result<(), Halt> {
        // SAFETY: as for `advance`.
        unsafe {
            match step {
                Step::Post { slot, bytes } => {
                    let (from, into) =
                        (self.find(bytes, work)?, self.open(*slot, bytes.len, work)?);
                    overwrite(from, into, bytes.len);
                    work.board().publish();
                }
                Step::Copy { from, into } => match (self.find(from, work)?, self.find(into, work)?)
                {
                    (from, Bytes::Block(open, len))
                        if into.area == Area::Open || work.is_crowded =>
                    {
                        overwrite(from, open, len)
                    }
                    (from, into) => transfer(from, into),
                },
                Step::Reduce { left, right, into } => {
                    if !W::IS_PROGRAM && matches!(work.call.reduction, Reduction::Callback(_)) {
                        return Err(Halt::Blocked(Blocker::Program));
                    }
                    match (
                        self.find(left, work)?,
                        self.find(right, work)?,
                        self.find(into, work)?,
                    ) {
                        (
                            Bytes::Block(left, _),
                            Bytes::Block(right, _),
                            Bytes::Block(into, len),
                        ) => {
                            reduce(work.call, left, right, into, len);
                        }
                        (left, right, into) => reduce_scattered(work.call, [left, right], into),
                    }
                }
                Step::Open { slot, len } => {
                    self.open = self.open(*slot, *len as usize, work)?.expose_provenance()
                }
                Step::Publish => work.board().publish(),
                Step::Release(slots) => work.board().release(*slots),
                _ => self.take_for_message(step, work, wire)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn take_for_message<W: Wire>(
        &mut self,
        step: &Step,
        work: &mut Work,
        wire: &mut W,
    ) -> Result<(), Halt> {
        // SAFETY: as for `advance`, and each transfer has an index of its own.
        unsafe {
            match *step {
                Step::Send {
                    to,
                    ref bytes,
                    transfer,
                } => {
                    let bytes = self.find(bytes, work)?;
                    (self.transfers).send(
                        wire,
                        work.channel,
                        transfer as usize,
                        to as usize,
                        bytes,
                    )?;
                }
                Step::Receive {
                    from,
                    ref into,
                    transfer,
                } => {
                    let into = self.find(into, work)?;
                    (self.transfers).receive(
                        wire,
                        work.channel,
                        transfer as usize,
                        from as usize,
                        into,
                    )?;
                }
                Step::Await(ref all)
                    if !self.transfers.have_ended(all.clone(), &work.call.output)? =>
                {
                    return Err(Halt::Blocked(Blocker::Transfers(all.clone())));
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn open(&self, slot: u32, len: usize, work: &mut Work) -> Result<*mut u8, Halt> {
        let board = work.board();
        match board.open(slot, len, self.window) {
            Ok(place) => Ok(board.memory.address(board.seat(), place, len)),
            Err(seat) => Err(Halt::Blocked(Blocker::Room { seat })),
        }
    }

    #[inline(always)]
    fn find<'a>(&mut self, span: &Span, work: &mut Work<'a>) -> Result<Bytes<'a>, Halt> {
        let Span { area, start, len } = *span;
        let base = match area {
            Area::Input | Area::Output => {
                let array = if area == Area::Input {
                    &work.call.input
                } else {
                    &work.call.output
                };
                let start = self.offset + start;
                return Ok(match array.address(start, len) {
                    Some(address) => Bytes::Block(address, len),
                    None => Bytes::Scattered(array, start..start + len),
                });
            }
            Area::Scratch => self.scratch.as_mut_ptr().cast::<u8>(),
            Area::Temporary => self
                .scratch
                .as_mut_ptr()
                .cast::<u8>()
                .wrapping_add(self.temporary),
            Area::Open => std::ptr::with_exposed_provenance_mut(self.open),
            Area::Posted { seat, slot, len } => {
                let (board, seat, len) = (work.board(), seat as usize, len as usize);
                match board.read(seat, slot, len) {
                    Ok(place) => board.memory.address(seat, place, len),
                    Err(Unready::Absent) => {
                        return Err(Halt::Blocked(Blocker::Post { seat, slot }));
                    }
                    Err(Unready::Different) => return Err(Halt::Contradicted { seat, slot, len }),
                }
            }
        };
        Ok(Bytes::Block(base.wrapping_add(start), len))
    }
}

impl Work<'_> {
    #[inline(always)]
    fn board(&mut self) -> &mut Board<Mapping> {
        self.board
            .as_deref_mut()
            .expect("the schedule is for a board")
    }
}

/// # Safety
/// As for [`transfer`], into lines that this core is unlikely to own.
#[inline(always)]
unsafe fn overwrite(from: Bytes, into: *mut u8, len: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match from {
            Bytes::Block(from, _) if from.addr().abs_diff(into.addr()) >= len => {
                copy_over(from, into, len)
            }
            from => transfer_slowly(from, Bytes::Block(into, len)),
        }
    }
}

/// # Safety
/// The two have one length, and are valid. They may overlap, as when a program passes one buffer twice.
#[inline(always)]
unsafe fn transfer(from: Bytes, into: Bytes) {
    // SAFETY: as the caller promises.
    unsafe {
        match (from, into) {
            (Bytes::Block(from, len), Bytes::Block(into, _))
                if from.addr().abs_diff(into.addr()) >= len =>
            {
                copy(from, into, len)
            }
            (from, into) => transfer_slowly(from, into),
        }
    }
}

#[inline(never)]
unsafe fn transfer_slowly(from: Bytes, into: Bytes) {
    // SAFETY: as for `transfer`. Scattered bytes are not empty.
    unsafe {
        match (from, into) {
            (Bytes::Block(from, len), Bytes::Block(into, _)) => std::ptr::copy(from, into, len),
            (Bytes::Block(from, len), Bytes::Scattered(array, bytes)) => {
                array.unpack(bytes.start, std::slice::from_raw_parts(from, len));
            }
            (Bytes::Scattered(array, bytes), Bytes::Block(into, len)) => {
                array.pack(bytes.start, std::slice::from_raw_parts_mut(into, len));
            }
            (Bytes::Scattered(from, bytes), Bytes::Scattered(into, room)) => {
                let mut passage = [0; 4096];
                for done in (0..bytes.len()).step_by(passage.len()) {
                    let passage = &mut passage[..(bytes.len() - done).min(4096)];
                    from.pack(bytes.start + done, passage);
                    into.unpack(room.start + done, passage);
                }
            }
        }
    }
}

/// # Safety
/// As for a kernel.
#[inline(always)]
unsafe fn reduce(call: &Call, left: *const u8, right: *const u8, into: *mut u8, len: usize) {
    match &call.reduction {
        // SAFETY: as the caller promises.
        Reduction::Kernel(kernel) => unsafe { kernel(left, right, into, len) },
        Reduction::Callback(callback) => callback(left, right, into, len),
        Reduction::None => unreachable!("the routine reduces nothing"),
    }
}

/// # Safety
/// All three have one length, and are valid.
#[inline(never)]
unsafe fn reduce_scattered(call: &Call, operands: [Bytes; 2], into: Bytes) {
    let len = match &into {
        Bytes::Block(_, len) => *len,
        Bytes::Scattered(_, bytes) => bytes.len(),
    };
    let mut copies = [(); 2].map(|_| vec![0; len]);
    let [left, right] = copies.each_mut().map(|copy| copy.as_mut_ptr());
    // SAFETY: as the caller promises, and each copy has that length.
    unsafe {
        for (operand, copy) in operands.into_iter().zip([left, right]) {
            transfer(operand, Bytes::Block(copy, len));
        }
        reduce(call, left, right, right, len);
        transfer(Bytes::Block(right, len), into);
    }
}
