//! The reading end of a stream.
//!
//! A read takes only whole elements, whether it came before the bytes or after them. The part of an
//! element that has arrived stays in the backlog until the rest has.

use std::collections::VecDeque;

use rucx_params::LinkKind;

use super::FIRST_CREDIT;
use super::backlog::{Backlog, Chunk};
use crate::datatype::Buffer;
use crate::link::Links;
use crate::proto::arrival::Handled;
use crate::proto::frame::Frame;
use crate::proto::operation::{Operation, Stage};
use crate::proto::{Engine, State};
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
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

pub(super) struct Reader {
    backlog: Backlog,
    /// Credit that the writer has, or that is on its way there or back.
    granted: usize,
    reads: VecDeque<Read>,
    is_ended: bool,
    /// The caller has been told that nothing more will come.
    is_exhausted: bool,
    /// As of the last review.
    had_news: bool,
    /// Whether the peer is in `State::readable`.
    is_listed: bool,
}

impl Default for Reader {
    fn default() -> Self {
        Self {
            backlog: Backlog::default(),
            granted: FIRST_CREDIT,
            reads: VecDeque::new(),
            is_ended: false,
            is_exhausted: false,
            had_news: false,
            is_listed: false,
        }
    }
}

impl Reader {
    /// Whether a read of bytes would end at once, and with something that the caller does not know.
    fn has_news(&self, is_lost: bool) -> bool {
        self.reads.is_empty()
            && (!self.backlog.is_empty() || ((self.is_ended || is_lost) && !self.is_exhausted))
    }
}

impl State {
    pub(in crate::proto) fn stream_arrived(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        mut bytes: &[u8],
    ) -> Handled {
        let reader = &mut self.peers[from.index()].stream().reader;
        let left = reader.granted.checked_sub(bytes.len());
        reader.granted = (left.filter(|_| !reader.is_ended))
            .ok_or("stream bytes without credit, or after the end")?;
        let stats = &mut self.operations.stats;
        stats.count(link, Protocol::Stream, Direction::Received, bytes.len());
        while reader.backlog.is_empty()
            && let Some(&read) = reader.reads.front()
        {
            let operation = &mut self.operations.table[read.operation];
            let taken;
            (taken, bytes) = bytes.split_at(read.share(operation, bytes.len()));
            append(operation, taken);
            if !read.is_satisfied(operation) {
                break;
            }
            let status = Status::Done(operation.message);
            self.operations.end(read.operation, status);
            reader.reads.pop_front();
        }
        if !bytes.is_empty() {
            reader.backlog.push(bytes);
        }
        self.review_stream(from);
        Ok(())
    }

    pub(in crate::proto) fn stream_ended(&mut self, from: Endpoint) {
        self.peers[from.index()].stream().reader.is_ended = true;
        self.review_stream(from);
    }

    /// A loss is news even on a stream that nobody has used yet.
    pub(in crate::proto) fn stream_lost(&mut self, from: Endpoint) {
        if self.serves_library {
            self.peers[from.index()].stream();
        }
        self.review_stream(from);
    }

    /// Draws the consequences of any change to the reading end, if there is one.
    pub(in crate::proto) fn review_stream(&mut self, from: Endpoint) {
        if self.peers[from.index()].stream.is_none() {
            return;
        }
        self.serve_reads(from);
        let peer = &mut self.peers[from.index()];
        let is_lost = peer.is_lost;
        let reader = &mut peer.stream().reader;
        if self.closing.is_some() {
            // The writer may be closing too, and waiting for its writes to leave.
            (reader.backlog, reader.is_exhausted) = (Backlog::default(), true);
        }
        let has_news = reader.has_news(is_lost);
        self.has_newly_readable |= has_news & !std::mem::replace(&mut reader.had_news, has_news);
        if has_news && !std::mem::replace(&mut reader.is_listed, true) {
            self.readable.push(from);
        }
        // An element that is longer than the buffer must still come together.
        let awaited = reader.reads.front().map(|read| read.element);
        let allowed = self.config.stream_buffer.max(awaited.unwrap_or(0));
        let bytes = allowed.saturating_sub(reader.backlog.len() + reader.granted);
        let is_starved = reader.granted == 0 && awaited.is_some();
        if !reader.is_ended && (bytes >= allowed / GRANT_SHARE || is_starved) {
            reader.granted += bytes;
            self.notify(from, Frame::StreamGrant { bytes }, None);
        }
    }

    fn serve_reads(&mut self, from: Endpoint) {
        while let peer = &mut self.peers[from.index()]
            && let Some(&read) = peer.stream().reader.reads.front()
        {
            let loss = peer.is_lost.then(|| peer.failure().cloned()).flatten();
            let reader = &mut peer.stream().reader;
            let operation = &mut self.operations.table[read.operation];
            let share = read.share(operation, reader.backlog.len());
            reader
                .backlog
                .drain(share, |bytes| append(operation, bytes));
            let is_over = reader.is_ended || loss.is_some() || self.closing.is_some();
            let status = match loss {
                _ if read.is_satisfied(operation) => Status::Done(operation.message),
                _ if !is_over => break,
                // The next read learns why this one is short.
                _ if operation.message.len > 0 => Status::Done(operation.message),
                _ if reader.is_ended && reader.backlog.is_empty() => {
                    reader.is_exhausted = true;
                    Status::Done(operation.message)
                }
                _ if reader.is_ended => Status::failed(&Error::PartialElement {
                    len: reader.backlog.len(),
                    element: read.element,
                }),
                Some(error) => {
                    reader.is_exhausted = true;
                    Status::failed(&error)
                }
                None => Status::Cancelled,
            };
            reader.reads.pop_front();
            self.operations.end(read.operation, status);
        }
    }
}

impl<L: Links> Engine<L> {
    /// Reads whole elements of `element` bytes, which must divide the buffer's length. A read that
    /// is done with no bytes has found the end, unless it had no room.
    pub fn read(
        &mut self,
        from: Endpoint,
        buffer: Buffer,
        element: usize,
        waits_for_all: bool,
        token: Option<Token>,
    ) -> Started {
        assert!(element > 0);
        let operation = Operation::new(Stage::Reading, buffer, Some(from));
        let operation = self.state.operations.insert(operation);
        let reads = &mut self.state.peers[from.index()].stream().reader.reads;
        reads.push_back(Read {
            operation,
            element,
            waits_for_all,
        });
        self.after_reading(from);
        self.state.operations.hand_over(operation, token)
    }

    /// The oldest unread bytes, as they lie; none at the stream's end. While a read waits there is
    /// nothing to take, since the bytes are that one's.
    pub fn take_chunk(&mut self, from: Endpoint) -> Result<Option<Chunk>, Error> {
        let peer = &mut self.state.peers[from.index()];
        let loss = peer.is_lost.then(|| peer.failure().cloned()).flatten();
        let reader = &mut peer.stream().reader;
        if !reader.reads.is_empty() {
            return Ok(None);
        }
        let chunk = reader.backlog.pop();
        if chunk.is_none() && (reader.is_ended || loss.is_some()) {
            reader.is_exhausted = true;
            let loss = loss.filter(|_| !reader.is_ended);
            return loss.map_or(Ok(Some(Chunk::default())), Err);
        }
        self.after_reading(from);
        Ok(chunk)
    }

    /// Ends the read that was started with `token`. One that holds bytes is done with those.
    pub fn cancel_read(&mut self, from: Endpoint, token: Token) {
        let operations = &mut self.state.operations;
        let reads = &mut self.state.peers[from.index()].stream().reader.reads;
        let is_it = |read: &Read| operations.table[read.operation].token == Some(token);
        if let Some(read) = reads.iter().position(is_it).and_then(|at| reads.remove(at)) {
            let status = match operations.table[read.operation].message {
                message if message.len > 0 => Status::Done(message),
                _ => Status::Cancelled,
            };
            operations.end(read.operation, status);
            self.after_reading(from);
        }
    }

    fn after_reading(&mut self, from: Endpoint) {
        self.state.review_stream(from);
        self.lanes.link.expect(from);
        if !self.state.peers[from.index()].notices.is_empty() {
            self.send_queued(from);
        }
    }

    /// The peers whose streams have unread bytes, or an end or failure that no read has met.
    pub fn readable(&mut self) -> &[Endpoint] {
        let State {
            readable, peers, ..
        } = &mut self.state;
        readable.retain(|from| {
            let peer = &mut peers[from.index()];
            let is_lost = peer.is_lost;
            let reader = &mut peer.stream().reader;
            reader.is_listed = reader.has_news(is_lost);
            reader.is_listed
        });
        readable
    }

    /// Whether a stream has become readable since the last such call.
    pub fn take_newly_readable(&mut self) -> bool {
        std::mem::take(&mut self.state.has_newly_readable)
    }

    #[cfg(test)]
    pub fn backlog(&mut self, from: Endpoint) -> usize {
        self.state.peers[from.index()].stream().reader.backlog.len()
    }
}
