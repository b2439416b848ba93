//! The streams to and from all peers, and which of them have something to read.

use rucx_params::LinkKind;

use super::frame::{self, Frame};
use super::reading::{LoneRead, ReadEnd};
use super::writing::WriteEnd;
use crate::datatype::{Block, Destination};
use crate::link::{Burst, Flow, Links};
use crate::proto::frame::{Handled, Payload, Series};
use crate::proto::peer::{Outbox, Peers, Shared, Step, Writer};
use crate::types::completion::{Status, Token};
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::envelope::Message;
use crate::types::statistics::{Direction, Protocol};

/// Longer frames are better left in the link until their reads come.
const LONGEST_IN_RUN: usize = 256;

#[derive(Default)]
struct Ends {
    reading: ReadEnd,
    writing: WriteEnd,
    /// As of the last review.
    had_news: bool,
    /// Whether the peer is in [`Stream::readable`].
    is_listed: bool,
    /// A lone read has been filled, and nothing written since. So more bytes are likelier than an answer.
    is_in_run: bool,
}

#[derive(Default)]
pub(in crate::proto) struct Stream {
    peers: EndpointMap<Ends>,
    /// The most that a reader holds and lends.
    buffer: usize,
    is_closing: bool,
    /// Peers whose streams may have something to read.
    readable: Vec<Endpoint>,
    has_newly_readable: bool,
    /// Whether the program asks which streams are readable.
    is_listing: bool,
}

impl Stream {
    pub fn new(buffer: usize) -> Self {
        Self {
            buffer,
            ..Self::default()
        }
    }

    pub fn on_frame(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        frame: Frame,
        payload: Payload,
    ) -> Handled {
        match frame {
            Frame::Bytes { .. } => self.read(out, |end, out| end.on_bytes(out, link, payload))?,
            Frame::End => self.read(out, |end, _| end.on_end()),
            Frame::Grant { bytes } => self.write_end(out.to).grant(bytes),
        }
        Ok(())
    }

    /// The short path of a read, which ends at once with a length, or waits for its token. `None` if it needs an
    /// operation.
    #[inline(always)]
    pub fn try_read(&mut self, out: &mut Outbox, read: LoneRead) -> Option<Option<usize>> {
        let is_open = !(self.is_closing || out.peer.is_shut() || out.peer.is_lost());
        let end = &mut self.peers.get_mut(out.to).filter(|_| is_open)?.reading;
        let Some(len) = end.try_take(read) else {
            return end.try_post(read).then_some(None);
        };
        self.note_change(out);
        Some(Some(len))
    }

    /// The short path of a frame, if it is due and ends the lone read. `shortcut` may take the completion. The
    /// result says whether further frames are worth a look.
    #[inline(always)]
    pub fn try_frame(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        frame: &[u8],
        shortcut: &mut impl FnMut(Token, Message) -> bool,
    ) -> Option<Flow> {
        let (order, ends) = (
            &mut out.peer.orders[Series::Stream as usize],
            self.peers.get_mut(out.to)?,
        );
        let bytes = frame::read_plain(order.due(), frame).filter(|_| !order.has_early())?;
        let (token, len) = (ends.reading.try_fill(bytes)?, bytes.len());
        order.advance(1);
        let message = Message {
            len,
            ..Message::NONE
        };
        if !shortcut(token, message) {
            out.operations.complete(token, Status::Done(message));
        }
        (out.operations.stats).count(link, Protocol::Stream, Direction::Received, len);
        ends.reading.grant(out, self.buffer);
        let is_in_run = std::mem::replace(&mut ends.is_in_run, true) && len <= LONGEST_IN_RUN;
        Some(if is_in_run {
            Flow::Continue
        } else {
            Flow::Stop
        })
    }

    /// Moves a run of short frames into the backlog, and returns how many.
    #[inline(never)]
    pub fn take_burst(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        frames: &mut impl Burst,
    ) -> usize {
        let is_open = !out.peer.is_lost();
        let order = &mut out.peer.orders[Series::Stream as usize];
        let Some(ends) = (self.peers.get_mut(out.to)).filter(|_| is_open && !order.has_early())
        else {
            return 0;
        };
        let mut total = 0;
        let taken = frames.take_while(
            #[inline(always)]
            |frame| {
                let bytes =
                    frame::read_plain(order.due(), frame).filter(|it| it.len() <= LONGEST_IN_RUN);
                let kept = bytes.filter(|bytes| ends.reading.try_keep(bytes));
                order.advance(kept.is_some().into());
                total += kept.map_or(0, <[u8]>::len);
                kept.is_some()
            },
        );
        if taken > 0 {
            (out.operations.stats).count_many(
                link,
                Protocol::Stream,
                Direction::Received,
                taken,
                total,
            );
            self.review(out);
        }
        taken
    }

    /// Where the `len` bytes of a frame's payload may be received in place.
    pub fn destination<'a>(
        &mut self,
        shared: &'a mut Shared,
        from: Endpoint,
        frame: &Frame,
        len: usize,
    ) -> Option<Destination<'a>> {
        let end = &mut self
            .peers
            .get_mut(from)
            .filter(|_| matches!(frame, Frame::Bytes { .. }))?
            .reading;
        end.leave_short_path(&mut shared.outbox(from));
        end.destination(&mut shared.operations, len)
    }

    /// Writes a block if that can be done at once, with no request.
    #[inline(always)]
    pub fn try_write(&mut self, out: &mut Writer<impl Links>, block: Block) -> bool {
        let ends = self.peers.at(out.to);
        ends.is_in_run = false;
        ends.writing.try_write(out, block)
    }

    #[inline(always)]
    pub fn is_in_use(&self, peer: Endpoint) -> bool {
        self.peers.get(peer).is_some()
    }

    pub fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        (self.peers.get_mut(out.to)).map_or(Step::Idle, |ends| ends.writing.poll_send(out))
    }

    /// The bytes that wait here stay. A loss is news even on a stream that nobody has used yet.
    pub fn on_peer_lost(&mut self, out: &mut Outbox) {
        self.write_end(out.to).abandon();
        self.review(out);
    }

    pub fn has_queued(&self, to: Endpoint) -> bool {
        (self.peers.get(to)).is_some_and(|ends| ends.writing.has_queued())
    }

    #[inline]
    pub fn write_end(&mut self, to: Endpoint) -> &mut WriteEnd {
        &mut self.peers.at(to).writing
    }

    /// Has `change` use a stream's reading end, and draws the consequences.
    pub fn read<R>(
        &mut self,
        out: &mut Outbox,
        change: impl FnOnce(&mut ReadEnd, &mut Outbox) -> R,
    ) -> R {
        let end = &mut self.peers.at(out.to).reading;
        end.leave_short_path(out);
        let result = change(end, out);
        self.review(out);
        result
    }

    pub fn review(&mut self, out: &mut Outbox) {
        let Some(ends) = self.peers.get_mut(out.to) else {
            return;
        };
        ends.reading.leave_short_path(out);
        ends.reading
            .serve(out, self.is_closing || out.peer.is_shut());
        self.note_change(out);
    }

    /// Lists the stream if it has become readable, and returns credit.
    #[inline(always)]
    fn note_change(&mut self, out: &mut Outbox) {
        let ends = &mut self.peers[out.to];
        let has_news = ends.reading.has_news(out.peer);
        self.has_newly_readable |= has_news & !std::mem::replace(&mut ends.had_news, has_news);
        if has_news && !std::mem::replace(&mut ends.is_listed, true) {
            self.readable.push(out.to);
        }
        ends.reading.grant(out, self.buffer);
    }

    /// Ends all reads, and drops the bytes that wait or come.
    pub fn close(&mut self, shared: &mut Shared) {
        self.is_closing = true;
        for peer in shared.peers.endpoints() {
            self.review(&mut shared.outbox(peer));
        }
    }

    /// The peers whose streams have unread bytes, or an end or failure that no read has met.
    pub fn readable(&mut self, peers: &Peers) -> &[Endpoint] {
        self.is_listing = true;
        self.readable.retain(|&from| {
            let ends = self.peers.at(from);
            ends.is_listed = ends.reading.has_news(&peers[from]);
            ends.is_listed
        });
        &self.readable
    }

    /// Whether the stream has bytes or an end that no read has met.
    pub fn has_unread(&self, from: Endpoint) -> bool {
        (self.peers.get(from))
            .is_some_and(|ends| ends.reading.backlog() > 0 || ends.reading.has_unmet_end())
    }

    /// Whether a program that has no handle to the peer has yet to hear of its stream.
    pub fn has_news(&self, from: Endpoint, peers: &Peers) -> bool {
        let has_news = |ends: &Ends| ends.reading.has_news(&peers[from]);
        self.has_unread(from) || self.is_listing && self.peers.get(from).is_some_and(has_news)
    }

    pub fn forget(&mut self, peer: Endpoint) {
        self.peers.remove(peer);
        self.readable.retain(|&listed| listed != peer);
    }

    /// Whether a stream has become readable since the last such call.
    pub fn take_newly_readable(&mut self) -> bool {
        std::mem::take(&mut self.has_newly_readable)
    }

    #[cfg(test)]
    pub fn backlog(&mut self, from: Endpoint) -> usize {
        self.peers.at(from).reading.backlog()
    }
}
