//! The reading end of a stream.
//!
//! A read takes only whole elements, whether it came before the bytes or after them. The part of an
//! element that has arrived stays in the backlog until the rest has.

use std::collections::VecDeque;

use rucx_params::LinkKind;

use super::backlog::{Backlog, Chunk};
use super::frame::{FIRST_CREDIT, Frame};
use crate::datatype::{BlockMut, Buffer, Destination};
use crate::proto::frame::{Handled, Payload};
use crate::proto::peer::{Operation, Operations, Outbox, Peer, Settles, Stage};
use crate::types::completion::{Status, Token};
use crate::types::error::Error;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

/// Credit goes back once this fraction of the buffer is free.
const GRANT_SHARE: usize = 4;

/// Its operation's `message.len` counts the bytes that it holds, and so is its offset.
#[derive(Clone, Copy)]
struct Read {
    operation: SlabKey,
    element: usize,
    waits_for_all: bool,
}

impl Read {
    /// How many of `available` bytes it takes.
    fn share(self, operation: &Operation, available: usize) -> usize {
        let fitting = available.min(operation.buffer.len() - operation.message.len);
        match self.element {
            1 => fitting,
            element => fitting - fitting % element,
        }
    }

    fn is_satisfied(self, operation: &Operation) -> bool {
        let held = operation.message.len;
        held == operation.buffer.len() || (held > 0 && !self.waits_for_all)
    }
}

fn append(operation: &mut Operation, bytes: &[u8]) {
    operation.buffer.unpack(operation.message.len, bytes);
    operation.message.len += bytes.len();
}

/// A read of bytes with none before it, which needs no operation if one frame satisfies it.
#[derive(Clone, Copy)]
pub(in crate::proto) struct LoneRead {
    pub block: BlockMut,
    pub token: Token,
    pub waits_for_all: bool,
}

impl LoneRead {
    #[inline(always)]
    fn is_satisfied_by(self, len: usize) -> bool {
        len >= self.block.len() || len > 0 && !self.waits_for_all
    }
}

pub(in crate::proto) struct ReadEnd {
    backlog: Backlog,
    /// Credit that the writer has, or that is on its way there or back.
    granted: usize,
    reads: VecDeque<Read>,
    /// Present only while `reads` and the backlog are empty. It joins `reads` for anything but the short path.
    lone: Option<LoneRead>,
    /// A link is writing a frame straight into the first read.
    is_filling: bool,
    is_ended: bool,
    /// The caller has been told that nothing more will come.
    is_exhausted: bool,
}

impl Default for ReadEnd {
    fn default() -> Self {
        Self {
            backlog: Backlog::default(),
            granted: FIRST_CREDIT,
            reads: VecDeque::new(),
            lone: None,
            is_filling: false,
            is_ended: false,
            is_exhausted: false,
        }
    }
}

impl ReadEnd {
    /// Fills the read from the backlog and returns the length, if that satisfies it.
    #[inline(always)]
    pub(super) fn try_take(&mut self, read: LoneRead) -> Option<usize> {
        (self.reads.is_empty()
            && !self.backlog.is_empty()
            && read.is_satisfied_by(self.backlog.len()))
        .then_some(())?;
        let (len, mut room) = (self.backlog.len().min(read.block.len()), read.block);
        self.backlog.drain(len, |bytes| {
            room.write(bytes);
            room = room.after(bytes.len());
        });
        Some(len)
    }

    /// Has the read wait, if nothing else does and the writer has credit. The stream must be open.
    #[inline(always)]
    pub(super) fn try_post(&mut self, read: LoneRead) -> bool {
        let is_idle = self.reads.is_empty() && self.lone.is_none() && self.backlog.is_empty();
        let is_simple = is_idle && !self.is_ended && self.granted > 0 && read.block.len() > 0;
        if is_simple {
            self.lone = Some(read);
        }
        is_simple
    }

    /// Ends the lone read with a frame's bytes, if they fit and satisfy it. Returns its token.
    #[inline(always)]
    pub(super) fn try_fill(&mut self, bytes: &[u8]) -> Option<Token> {
        let len = bytes.len();
        let read = (self.lone).take_if(|read| {
            len <= read.block.len().min(self.granted) && read.is_satisfied_by(len)
        })?;
        self.granted -= len;
        read.block.write(bytes);
        Some(read.token)
    }

    /// Adds a frame's bytes to the backlog, if no read waits.
    #[inline(always)]
    pub(super) fn try_keep(&mut self, bytes: &[u8]) -> bool {
        let is_simple = self.reads.is_empty()
            && self.lone.is_none()
            && !self.is_ended
            && bytes.len() <= self.granted;
        if is_simple {
            self.granted -= bytes.len();
            self.backlog.push(bytes);
        }
        is_simple
    }

    /// Gives the lone read an operation.
    #[inline]
    pub(super) fn leave_short_path(&mut self, out: &mut Outbox) {
        if let Some(read) = self.lone.take() {
            let operation = self.start(out, read.block.into(), 1, read.waits_for_all);
            out.operations[operation].token = Some(read.token);
        }
    }

    /// Where a frame's `len` bytes may be received in place.
    pub(super) fn destination<'a>(
        &mut self,
        operations: &'a mut Operations,
        len: usize,
    ) -> Option<Destination<'a>> {
        let read = self.reads.front().filter(|read| read.element == 1)?;
        (self.backlog.is_empty() && !self.is_ended && len <= self.granted).then_some(())?;
        let Operation {
            buffer, message, ..
        } = &mut operations[read.operation];
        let room = buffer.room(message.len, len)?;
        self.is_filling = true;
        Some(room.into())
    }

    /// Queues a read of whole elements of `element` bytes, which must divide the buffer's length.
    pub fn start(
        &mut self,
        out: &mut Outbox,
        buffer: Buffer,
        element: usize,
        waits_for_all: bool,
    ) -> SlabKey {
        assert!(element > 0);
        let operation =
            (out.operations).insert(Operation::new(Stage::Reading, buffer, Some(out.to)));
        self.reads.push_back(Read {
            operation,
            element,
            waits_for_all,
        });
        operation
    }

    /// The oldest unread bytes, as they lie; none at the stream's end. While a read waits there is
    /// nothing to take, since the bytes are that one's.
    pub fn take_chunk(&mut self, out: &mut Outbox) -> Result<Option<Chunk>, Error> {
        if !self.reads.is_empty() {
            return Ok(None);
        }
        let (chunk, loss) = (self.backlog.pop(), out.peer.loss());
        if chunk.is_some() || !self.is_ended && loss.is_none() {
            return Ok(chunk);
        }
        self.is_exhausted = true;
        let loss = loss.filter(|_| !self.is_ended).cloned();
        loss.map_or(Ok(Some(Chunk::default())), Err)
    }

    /// Ends the read that was started with `token`. One that holds bytes is done with those.
    pub fn cancel(&mut self, out: &mut Outbox, token: Token) {
        let is_it = |read: &Read| out.operations[read.operation].token == Some(token);
        let place = self.reads.iter().position(is_it);
        if place == Some(0) && self.is_filling {
            // It holds bytes, and so is done with the frame that brings them.
            self.reads[0].waits_for_all = false;
        } else if let Some(read) = place.and_then(|at| self.reads.remove(at)) {
            let status = match out.operations[read.operation].message {
                message if message.len > 0 => Status::Done(message),
                _ => Status::Cancelled,
            };
            out.operations.end(read.operation, status);
        }
    }

    pub(super) fn on_bytes(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        payload: Payload,
    ) -> Handled {
        let left = self.granted.checked_sub(payload.len());
        self.granted = (left.filter(|_| !self.is_ended))
            .ok_or("stream bytes without credit, or after the end")?;
        (out.operations.stats).count(link, Protocol::Stream, Direction::Received, payload.len());
        // Without the flag the read has been ended by a close, which drops the bytes.
        if let (true, Payload::InPlace(len)) = (std::mem::take(&mut self.is_filling), payload) {
            out.operations[self.reads[0].operation].message.len += len;
        }
        let mut bytes = payload.unplaced();
        while self.backlog.is_empty()
            && let Some(&read) = self.reads.front()
        {
            let operation = &mut out.operations[read.operation];
            let taken;
            (taken, bytes) = bytes.split_at(read.share(operation, bytes.len()));
            append(operation, taken);
            if !read.is_satisfied(operation) {
                break;
            }
            let status = Status::Done(operation.message);
            out.operations.end(read.operation, status);
            self.reads.pop_front();
        }
        if !bytes.is_empty() {
            self.backlog.push(bytes);
        }
        Ok(())
    }

    pub(super) fn on_end(&mut self) {
        self.is_ended = true;
    }

    /// Fills the waiting reads from the backlog, and ends those that will get no more.
    pub(super) fn serve(&mut self, out: &mut Outbox, is_closing: bool) {
        let loss = out.peer.loss();
        while let Some(&read) = self.reads.front() {
            let operation = &mut out.operations[read.operation];
            let share = read.share(operation, self.backlog.len());
            self.backlog.drain(share, |bytes| append(operation, bytes));
            let is_over = self.is_ended || loss.is_some() || is_closing;
            let status = match loss {
                _ if self.is_filling && !is_over => break,
                _ if read.is_satisfied(operation) => Status::Done(operation.message),
                _ if !is_over => break,
                // The next read learns why this one is short.
                _ if operation.message.len > 0 => Status::Done(operation.message),
                _ if self.is_ended && self.backlog.is_empty() => {
                    self.is_exhausted = true;
                    Status::Done(operation.message)
                }
                _ if self.is_ended => Status::failed(&Error::PartialElement {
                    len: self.backlog.len(),
                    element: read.element,
                }),
                Some(error) => {
                    self.is_exhausted = true;
                    Status::failed(error)
                }
                None => Status::Cancelled,
            };
            self.reads.pop_front();
            self.is_filling = false;
            out.operations.end(read.operation, status);
        }
        if is_closing {
            // The writer may be closing too, and waiting for its writes to leave.
            (self.backlog, self.is_exhausted) = (Backlog::default(), true);
        }
    }

    /// Gives the writer credit for what is free of `buffer` bytes, if that is worth a frame.
    #[inline]
    pub(super) fn grant(&mut self, out: &mut Outbox, buffer: usize) {
        // An element that is longer than the buffer must still come together.
        let awaited = self.reads.front().map(|read| read.element);
        let allowed = buffer.max(awaited.unwrap_or(0));
        let bytes = allowed.saturating_sub(self.backlog.len() + self.granted);
        let is_starved = self.granted == 0 && awaited.is_some();
        if !self.is_ended && (bytes >= allowed / GRANT_SHARE || is_starved) {
            self.granted += bytes;
            out.queue_control(Frame::Grant { bytes }.header(), Settles::Nothing);
        }
    }

    /// Whether a read of bytes would end at once, and with something that the caller does not know.
    #[inline]
    pub(super) fn has_news(&self, peer: &Peer) -> bool {
        let is_over = self.is_ended || peer.is_lost();
        self.reads.is_empty() && (!self.backlog.is_empty() || is_over && !self.is_exhausted)
    }

    pub(super) fn has_unmet_end(&self) -> bool {
        self.is_ended && !self.is_exhausted
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog.len()
    }
}
