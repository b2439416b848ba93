//! The reading end of a stream.
//!
//! A read takes only whole elements, whether it came before the bytes or after them. The part of an
//! element that has arrived stays in the backlog until the rest has.

use std::collections::VecDeque;

use rucx_params::LinkKind;

use super::backlog::{Backlog, Chunk};
use super::frame::{FIRST_CREDIT, Frame};
use crate::datatype::Buffer;
use crate::proto::frame::Handled;
use crate::proto::peer::{Operation, Outbox, Peer, Settles, Stage};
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

pub(in crate::proto) struct ReadEnd {
    backlog: Backlog,
    /// Credit that the writer has, or that is on its way there or back.
    granted: usize,
    reads: VecDeque<Read>,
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
            is_ended: false,
            is_exhausted: false,
        }
    }
}

impl ReadEnd {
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
        if let Some(read) = (self.reads.iter().position(is_it)).and_then(|at| self.reads.remove(at))
        {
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
        mut bytes: &[u8],
    ) -> Handled {
        let left = self.granted.checked_sub(bytes.len());
        self.granted = (left.filter(|_| !self.is_ended))
            .ok_or("stream bytes without credit, or after the end")?;
        (out.operations.stats).count(link, Protocol::Stream, Direction::Received, bytes.len());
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
            out.operations.end(read.operation, status);
        }
        if is_closing {
            // The writer may be closing too, and waiting for its writes to leave.
            (self.backlog, self.is_exhausted) = (Backlog::default(), true);
        }
    }

    /// Gives the writer credit for what is free of `buffer` bytes, if that is worth a frame.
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
