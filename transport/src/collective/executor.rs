//! Runs a schedule, and never waits: a blocking collective is an executor inside a wait loop.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;

use super::schedule::{Area, Member, Schedule, Span, Steps};
use crate::datatype::{Block, BlockMut};
use crate::types::completion::{SendMode, Started, Status, Waiter};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message, Pattern};
use crate::types::error::Error;
use crate::worker::Worker;

/// How one member of one collective reaches the others. Its adapter implements this.
pub trait Channel {
    type Error;

    fn worker(&self) -> &Worker;

    fn member(&self) -> Member;

    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>>;

    /// The labels of the messages from one rank to another. Collectives that are under way at
    /// the same time need different ones.
    fn envelope(&self, from: usize, to: usize) -> Envelope;

    /// Hears of each failure at once, though other messages may still be under way.
    fn error(&self, failure: Failure) -> Self::Error;

    /// Sends a copy of the bytes by another way than the worker, if it must. Returns whether it has.
    #[inline(always)]
    fn divert(&self, _to: usize, _bytes: &[u8]) -> bool {
        false
    }
}

#[derive(Debug)]
pub enum Failure {
    Engine(Box<Error>),
    /// The members disagree: this message is longer or shorter than its receive.
    Length(Message),
}

/// A call's own [`Area`]s.
#[derive(Clone, Copy)]
pub struct Buffers {
    input: *const [u8],
    output: *mut [u8],
}

impl Buffers {
    pub const NONE: Self = Self::new((ptr::null(), 0), (ptr::null_mut(), 0));

    /// Each is a start and a length.
    #[inline(always)]
    pub const fn new(input: (*const u8, usize), output: (*mut u8, usize)) -> Self {
        Self {
            input: ptr::slice_from_raw_parts(input.0, input.1),
            output: ptr::slice_from_raw_parts_mut(output.0, output.1),
        }
    }
}

#[repr(C, align(64))]
struct Line([u8; 64]);

/// A message that did not end at once.
struct Transfer {
    waiter: Waiter,
    /// The length that it must have, until it has ended.
    len: Cell<Option<usize>>,
}

const INLINE_LINES: usize = 64;
const INLINE_TRANSFERS: usize = 32;

/// What the engine writes while a collective runs. It lies outside the executor, so that this can
/// move, and it spares a short collective any allocation. Making one costs nothing.
pub struct Workspace {
    transfers: [MaybeUninit<Transfer>; INLINE_TRANSFERS],
    scratch: [MaybeUninit<Line>; INLINE_LINES],
}

impl Default for Workspace {
    #[inline(always)]
    fn default() -> Self {
        Self {
            transfers: [const { MaybeUninit::uninit() }; INLINE_TRANSFERS],
            scratch: [const { MaybeUninit::uninit() }; INLINE_LINES],
        }
    }
}

/// One member's run of one collective.
pub struct Executor<'a, S, C: Channel> {
    schedule: S,
    rounds: std::ops::Range<usize>,
    round: Round<'a, C>,
    /// Takes the place of the workspace's, if that is too short.
    _scratch: Vec<Line>,
}

impl<'a, S: Schedule, C: Channel> Executor<'a, S, C> {
    /// Nothing happens before the first [`Executor::advance`].
    ///
    /// # Safety
    /// - Once it has been advanced, it must be advanced until it has ended. So no panic may unwind
    ///   out of it, as that of a step outside its area would.
    /// - Till then the input must be readable, the output writable, and neither may be written by
    ///   anybody else.
    /// - The schedule must keep the rules of [`Steps`] and [`Area`].
    #[inline(always)]
    pub unsafe fn new(
        schedule: S,
        channel: &'a C,
        buffers: Buffers,
        workspace: &'a mut Workspace,
    ) -> Self {
        let (member, mut scratch) = (channel.member(), Vec::new());
        let len = schedule.scratch_len(member);
        let mut start = workspace.scratch.as_mut_ptr().cast::<Line>();
        if len > size_of_val(&workspace.scratch) {
            scratch = Vec::with_capacity(len.div_ceil(size_of::<Line>()));
            start = scratch.as_mut_ptr();
        }
        Self {
            rounds: 0..schedule.rounds(member),
            schedule,
            round: Round {
                channel,
                buffers,
                scratch: ptr::slice_from_raw_parts_mut(start.cast(), len),
                transfers: Transfers {
                    inline: workspace.transfers.as_mut_ptr().cast(),
                    spilled: Vec::new(),
                    count: 0,
                },
                error: None,
            },
            _scratch: scratch,
        }
    }

    /// Runs as many rounds as it can without polling the worker. Returns the result at the end.
    ///
    /// After a failure the round still runs to its end, so that no member waits for this one's part
    /// in it and no message outlives its buffer. No later round begins, and the first error stands.
    #[inline(always)]
    pub fn advance(&mut self) -> Option<Result<(), C::Error>> {
        while self.round.transfers.count == 0 || self.round.has_ended() {
            if self.round.error.is_some() {
                self.rounds = 0..0;
                return self.round.error.take().map(Err);
            }
            let Some(index) = self.rounds.next() else {
                return Some(Ok(()));
            };
            (self.schedule).round(self.round.channel.member(), index, &mut self.round);
        }
        None
    }
}

/// Those of one round. Each stays in its place until [`Transfers::count`] is reset.
struct Transfers {
    /// The workspace's.
    inline: *mut Transfer,
    #[expect(clippy::vec_box, reason = "the engine has their addresses")]
    spilled: Vec<Box<Transfer>>,
    count: usize,
}

impl Transfers {
    /// The next one, which counts only once the caller has raised `count`.
    #[inline(always)]
    fn prepare(&mut self, len: usize) -> &Transfer {
        let transfer = Transfer {
            waiter: Waiter::new(),
            len: Cell::new(Some(len)),
        };
        match self.count.checked_sub(INLINE_TRANSFERS) {
            // SAFETY: the place lies in the workspace, and nothing that is under way has it.
            None => unsafe { self.inline.add(self.count).write(transfer) },
            Some(kept) => self.spill(kept, transfer),
        }
        // SAFETY: it has just been prepared.
        unsafe { self.get(self.count) }
    }

    #[cold]
    fn spill(&mut self, kept: usize, transfer: Transfer) {
        self.spilled.truncate(kept);
        self.spilled.push(Box::new(transfer));
    }

    /// # Safety
    /// It must have been prepared.
    #[inline(always)]
    unsafe fn get(&self, index: usize) -> &Transfer {
        match index.checked_sub(INLINE_TRANSFERS) {
            // SAFETY: as the caller promises.
            None => unsafe { &*self.inline.add(index) },
            Some(index) => &self.spilled[index],
        }
    }
}

/// Carries out a round's steps as they come, and watches its messages.
struct Round<'a, C: Channel> {
    channel: &'a C,
    buffers: Buffers,
    scratch: *mut [u8],
    transfers: Transfers,
    error: Option<C::Error>,
}

impl<C: Channel> Round<'_, C> {
    #[inline(always)]
    fn has_ended(&mut self) -> bool {
        let mut has_ended = true;
        for index in 0..self.transfers.count {
            // SAFETY: those that count have been prepared.
            let transfer = unsafe { self.transfers.get(index) };
            let Some(len) = transfer.len.get() else {
                continue;
            };
            match transfer.waiter.take() {
                Some(status) => {
                    transfer.len.set(None);
                    self.check(status, len);
                }
                None => has_ended = false,
            }
        }
        if has_ended {
            self.transfers.count = 0;
        }
        has_ended
    }

    #[inline(always)]
    fn check(&mut self, status: Status, len: usize) {
        match status {
            Status::Done(message) if message.len == len => {}
            status => self.fail(status),
        }
    }

    #[cold]
    #[inline(never)]
    fn fail(&mut self, status: Status) {
        let error = self.channel.error(match status {
            Status::Done(message) | Status::Truncated(message) => Failure::Length(message),
            Status::Failed(error) => Failure::Engine(error),
            _ => unreachable!("a collective's message has ended, and nothing cancels one"),
        });
        self.error.get_or_insert(error);
    }

    #[inline(always)]
    fn readable(&self, Span { area, start, end }: Span) -> (*mut u8, usize) {
        let whole = match area {
            Area::Input => self.buffers.input.cast_mut(),
            Area::Output => self.buffers.output,
            Area::Scratch => self.scratch,
        };
        assert!(start <= end && end <= whole.len(), "a step leaves its area");
        (whole.cast::<u8>().wrapping_add(start), end - start)
    }

    #[inline(always)]
    fn writable(&self, span: Span) -> (*mut u8, usize) {
        assert!(span.area != Area::Input, "a step writes the input");
        self.readable(span)
    }

    /// The starts of a local step's operands and their length, unless that is 0.
    #[inline(always)]
    fn operands(&self, from: Span, into: Span) -> Option<(*const u8, *mut u8, usize)> {
        let ((from, len), (into, room)) = (self.readable(from), self.writable(into));
        assert!(len == room, "a step's operands differ in length");
        (len > 0).then_some((from, into, len))
    }

    #[inline(never)]
    fn start_send(&mut self, to: Endpoint, envelope: Envelope, block: Block) {
        let len = block.len();
        // SAFETY: the transfer stays in its place until the round has ended.
        let token = unsafe { self.transfers.prepare(len).waiter.token() };
        let worker = self.channel.worker();
        match worker.send(to, envelope, block.into(), SendMode::Standard, Some(token)) {
            Started::Finished(status) => self.check(status, len),
            Started::Pending(_) => self.transfers.count += 1,
        }
    }
}

impl<C: Channel> Steps for Round<'_, C> {
    #[inline(always)]
    fn send(&mut self, to: usize, bytes: Span) {
        let (channel, (start, len)) = (self.channel, self.readable(bytes));
        // SAFETY: the bytes lie in an area, and no step writes them before the round has ended.
        let block = unsafe { Block::new(start, len) };
        if channel.divert(to, block.bytes()) {
            return;
        }
        let envelope = channel.envelope(channel.member().rank, to);
        match channel.endpoint(to) {
            Ok(to) if channel.worker().try_send_tiny(to, envelope, block) => {}
            Ok(to) => self.start_send(to, envelope, block),
            Err(error) => self.fail(Status::Failed(error)),
        }
    }

    #[inline(always)]
    fn receive(&mut self, from: usize, into: Span) {
        let (channel, (start, len)) = (self.channel, self.writable(into));
        let endpoint = match channel.endpoint(from) {
            Ok(endpoint) => Some(endpoint),
            Err(error) => return self.fail(Status::Failed(error)),
        };
        let envelope = channel.envelope(from, channel.member().rank);
        let pattern = Pattern::new(envelope.context, Some(envelope.source), Some(envelope.tag));
        // SAFETY: until the round has ended no step uses the bytes, which lie in an area, and the
        // transfer stays in its place.
        let (block, token) = unsafe {
            let waiter = &self.transfers.prepare(len).waiter;
            (BlockMut::new(start, len), waiter.token())
        };
        match (channel.worker()).receive_block(pattern, endpoint, block, token) {
            Some(message) => self.check(Status::Done(message), len),
            None => self.transfers.count += 1,
        }
    }

    #[inline(always)]
    fn copy(&mut self, from: Span, into: Span) {
        if let Some((from, into, len)) = self.operands(from, into) {
            // SAFETY: both lie in their areas. One word needs no call.
            unsafe {
                match len {
                    8 => ptr::copy(from, into, 8),
                    _ => ptr::copy(from, into, len),
                }
            }
        }
    }

    #[inline(always)]
    fn reduce(&mut self, from: Span, into: Span, kernel: impl Fn(&[u8], &mut [u8])) {
        if let Some((from, into, len)) = self.operands(from, into) {
            assert!(
                from.addr().abs_diff(into.addr()) >= len,
                "a reduction's operands overlap"
            );
            // SAFETY: both lie in their areas and apart, and no message writes either.
            unsafe {
                let from = std::slice::from_raw_parts(from, len);
                kernel(from, std::slice::from_raw_parts_mut(into, len));
            }
        }
    }
}
