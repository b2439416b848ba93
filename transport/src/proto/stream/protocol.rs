//! The streams to and from all peers, and which of them have something to read.

use rucx_params::LinkKind;

use super::frame::Frame;
use super::reading::ReadEnd;
use super::writing::WriteEnd;
use crate::link::Links;
use crate::proto::frame::Handled;
use crate::proto::peer::{Outbox, Peers, Shared, Step, Writer};
use crate::types::endpoint::{Endpoint, EndpointMap};

#[derive(Default)]
struct Ends {
    reading: ReadEnd,
    writing: WriteEnd,
    /// As of the last review.
    had_news: bool,
    /// Whether the peer is in [`Stream::readable`].
    is_listed: bool,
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
        payload: &[u8],
    ) -> Handled {
        match frame {
            Frame::Bytes { .. } => self.read(out, |end, out| end.on_bytes(out, link, payload))?,
            Frame::End => self.read(out, |end, _| end.on_end()),
            Frame::Grant { bytes } => self.write_end(out.to).grant(bytes),
        }
        Ok(())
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
        let result = change(&mut self.peers.at(out.to).reading, out);
        self.review(out);
        result
    }

    pub fn review(&mut self, out: &mut Outbox) {
        let Some(ends) = self.peers.get_mut(out.to) else {
            return;
        };
        ends.reading
            .serve(out, self.is_closing || out.peer.is_shut());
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
        (self.peers.get(from)).is_some_and(|Ends { reading, .. }| {
            reading.backlog() > 0 || self.is_listing && reading.has_news(&peers[from])
        })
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
