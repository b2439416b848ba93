//! The writing end of a stream.

use std::collections::VecDeque;

use super::frame::{FIRST_CREDIT, Frame};
use crate::datatype::{Block, Buffer};
use crate::link::{Class, Links, TINY_FRAME};
use crate::proto::frame::{Series, WORD, first_word, kind, write_words};
use crate::proto::peer::{Operation, Outbox, Stage, Step, Writer};
use crate::proto::select::INLINE_COPY;
use crate::types::error::Error;
use crate::types::slab::SlabKey;
use crate::types::statistics::Protocol;

/// Credit returns only after a whole frame, so several must fit the usual `stream_buffer`.
const LONGEST_FRAME: usize = 1 << 20;

struct Write {
    operation: SlabKey,
    /// It stands for the end of the stream, and has no bytes.
    is_end: bool,
}

pub(in crate::proto) struct WriteEnd {
    credit: usize,
    queue: VecDeque<Write>,
    /// The bytes of the first queued write that have left.
    sent_bytes: usize,
    is_finished: bool,
}

impl Default for WriteEnd {
    fn default() -> Self {
        Self {
            credit: FIRST_CREDIT,
            queue: VecDeque::new(),
            sent_bytes: 0,
            is_finished: false,
        }
    }
}

impl WriteEnd {
    #[inline(always)]
    pub(super) fn try_write(&mut self, out: &mut Writer<impl Links>, block: Block) -> bool {
        let (to, link, len) = (out.to, &mut out.lanes.link, block.len());
        if len == 0 || len > self.credit || self.is_finished {
            return false;
        } else if len >= INLINE_COPY || !out.peer.is_short(len) {
            return self.try_write_long(out, block);
        }
        let (first, total) = (
            first_word(kind::STREAM, out.peer.sequence(Series::Stream)),
            WORD + len,
        );
        let fill = |room: &mut [u8]| {
            let (header, payload) = room.split_at_mut(WORD);
            block.read(&mut payload[..len]);
            write_words(&[first], header);
            total
        };
        let is_sent = (total <= TINY_FRAME && link.send_tiny(to, fill))
            || (link.send(to, out.peer.lane(), Class::Data, total, fill)).is_ok();
        if is_sent {
            out.peer.count_sent(Series::Stream);
            self.spend(out, len);
        }
        is_sent
    }

    /// The link copies it as it likes. Its reader can start at once, so one frame serves for as much as it holds.
    #[inline(never)]
    fn try_write_long(&mut self, out: &mut Writer<impl Links>, block: Block) -> bool {
        let is_sent = out.peer.is_clear()
            && out.peer.protocols().fits_frame(block.len())
            && out.send_block(
                Class::Data,
                Frame::Bytes { is_padded: false }.header(),
                block,
            );
        if is_sent {
            self.spend(out, block.len());
        }
        is_sent
    }

    /// Queues a write. Credit may cut a frame at any byte, which a custom layout does not allow.
    pub fn start(&mut self, out: &mut Outbox, buffer: Buffer) -> Result<SlabKey, Error> {
        assert!(!buffer.is_custom());
        match self.is_finished {
            true => Err(Error::StreamFinished),
            false => self.enqueue(out, buffer, false),
        }
    }

    /// Queues the end of the stream.
    pub fn finish(&mut self, out: &mut Outbox) -> Result<SlabKey, Error> {
        let is_first = !std::mem::replace(&mut self.is_finished, true);
        self.enqueue(out, Buffer::empty(), is_first)
    }

    fn enqueue(
        &mut self,
        out: &mut Outbox,
        buffer: Buffer,
        is_end: bool,
    ) -> Result<SlabKey, Error> {
        let operation = out.start(Operation::moving(Stage::Writing, buffer, out.to))?;
        self.queue.push_back(Write { operation, is_end });
        Ok(operation)
    }

    /// Sends one frame of the oldest queued write.
    pub(super) fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        let Some(&Write { operation, is_end }) = self.queue.front() else {
            return Step::Idle;
        };
        let (len, done) = (out.operations[operation].message.len, self.sent_bytes);
        let fragment = out.bulk_fragment(operation).min(LONGEST_FRAME);
        let room = (len - done).min(fragment).min(self.credit);
        if done < len && room == 0 {
            return Step::Idle;
        }
        if room > 0 {
            let is_padded = room >= INLINE_COPY;
            let header = Frame::Bytes { is_padded }.header();
            if !out.has_room(Class::Data, header.len() + room) {
                return Step::NoRoom;
            }
            out.send_payload(Class::Data, header, operation, done..len, room);
            self.spend(out, room);
        } else if is_end && !out.send_bare(Class::Data, Frame::End.header()) {
            return Step::NoRoom;
        } else {
            out.hold_until_departure(operation);
        }
        let is_last = done + room == len;
        self.sent_bytes = if is_last { 0 } else { done + room };
        if is_last {
            self.queue.pop_front();
        }
        out.operations
            .settle(operation, room + usize::from(is_last));
        Step::Moved
    }

    #[inline]
    fn spend(&mut self, out: &mut Writer<impl Links>, len: usize) {
        self.credit -= len;
        (out.operations).count_sent(out.to, (out.peer.lane().kind, Protocol::Stream), 1, len);
    }

    pub fn covers(&self, len: usize) -> bool {
        len <= self.credit
    }

    pub(super) fn grant(&mut self, bytes: usize) {
        self.credit = self.credit.saturating_add(bytes);
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(super) fn abandon(&mut self) {
        self.queue.clear();
    }
}
