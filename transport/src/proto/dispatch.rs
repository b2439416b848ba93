//! Handing what a link delivers to the protocol that it is for: frames, each series in order, the
//! ends of transfers, and lost peers.

use std::collections::VecDeque;

use rucx_params::{Config, LinkKind};

use super::frame::{self, Handled, Payload, Series, kind};
use super::peer::{Farewell, Shared, Stage};
use super::rma::{self, Rma};
use super::stream::{self, Stream};
use super::tag::{self, Options, Tag};
use super::window::{self, Windows};
use crate::datatype::Destination;
use crate::link::{Burst, Flow, Inbox, Lane};
use crate::types::address::Address;
use crate::types::completion::Token;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

#[derive(Debug, PartialEq)]
enum Frame {
    Tag(tag::Frame),
    Rma(rma::Frame),
    Stream(stream::Frame),
    Window(window::Frame),
    Close(Farewell),
}

/// A frame with its place in a series, if it is in one, and its payload.
type Decoded<'a> = (Frame, Option<(Series, u32)>, &'a [u8]);

/// `None` if the frame is malformed.
fn decode(mut bytes: &[u8]) -> Option<Decoded<'_>> {
    let (kind, sequence) = frame::take_first_word(&mut bytes)?;
    let frame = if kind::OF_RMA.contains(&kind) {
        Frame::Rma(rma::Frame::decode(kind, &mut bytes)?)
    } else if kind::OF_WINDOWS.contains(&kind) {
        Frame::Window(window::Frame::decode(kind, &mut bytes)?)
    } else if kind::OF_STREAM.contains(&kind) {
        Frame::Stream(stream::Frame::decode(kind, &mut bytes)?)
    } else if kind == kind::CLOSE {
        Frame::Close(Farewell::decode(&mut bytes)?)
    } else {
        Frame::Tag(tag::Frame::decode(kind, &mut bytes)?)
    };
    Some((frame, Series::of(kind).zip(Some(sequence)), bytes))
}

/// News that waits for the program.
enum Deferred {
    Frame(Endpoint, Lane, Box<[u8]>),
    Lost(Endpoint, LinkKind, String),
}

/// The protocols and what they borrow: all of an engine that a link's poll may touch.
pub(super) struct Dispatcher {
    pub shared: Shared,
    pub tag: Tag,
    pub rma: Rma,
    pub stream: Stream,
    pub windows: Windows,
    /// What [`RmaArrivals`] has left alone.
    deferred: VecDeque<Deferred>,
}

impl Dispatcher {
    pub fn new(config: &Config, options: Options) -> Self {
        Self {
            shared: Shared::new(options.has_connections),
            tag: Tag::new(config, options),
            rma: Rma::default(),
            stream: Stream::new(config.stream_buffer),
            windows: Windows::default(),
            deferred: VecDeque::new(),
        }
    }

    /// Ends whatever needs a frame to reach the peer.
    pub fn close_path(&mut self, to: Endpoint, error: &Error) {
        self.shared.close_path(to, error);
        let out = &mut self.shared.outbox(to);
        self.tag.on_peer_lost(out);
        self.rma.on_peer_lost(out, error);
        self.stream.on_peer_lost(out);
        self.windows.on_peer_lost(out, error);
    }

    /// Ends whatever involves the peer, so that no request is left to hang.
    pub fn lose(&mut self, peer: Endpoint, error: &Error) {
        // A peer that is being turned away counts as lost while its path is open.
        if self.shared.peers.mark_lost(peer) || self.shared.peers[peer].failure().is_none() {
            self.shared.peers.retire(peer);
            self.close_path(peer, error);
        }
    }

    /// The endpoint of a peer that has connected.
    fn introduce(&mut self, address: Address) -> Endpoint {
        let peer = self.shared.admit(address);
        if self.shared.peers[peer].is_lost() {
            // With no credit, none of its frames takes the short path.
            self.tag
                .receiver
                .unexpected
                .review_credit(&mut self.shared.outbox(peer), 0);
        }
        peer
    }

    /// Drops a peer that has broken that rule.
    #[cold]
    fn expel(&mut self, from: Endpoint, cause: &'static str) {
        let peer = self.shared.peers[from].label();
        self.lose(from, &Error::Protocol { peer, cause });
    }

    /// Handles what [`RmaArrivals`] has left alone, and the requests that broke a rule only after a wait.
    pub fn catch_up(&mut self) {
        while let Some((from, cause)) = self.windows.offenders.pop() {
            self.expel(from, cause);
        }
        while let Some(news) = self.deferred.pop_front() {
            let mut inbox = Arrivals(self, |_, _| false);
            match news {
                Deferred::Frame(from, lane, frame) => _ = inbox.frame(from, lane, &frame),
                Deferred::Lost(from, link, cause) => inbox.lost(from, link, cause),
            }
        }
    }

    /// Has `handle` take a frame of a peer that is not lost, and drops a peer that breaks a rule.
    #[inline(always)]
    fn attend(&mut self, from: Endpoint, handle: impl FnOnce(&mut Self) -> Handled) -> Flow {
        if self.shared.peers[from].is_lost() {
            return Flow::Continue;
        }
        let completions = self.shared.operations.completion_count();
        if let Err(cause) = handle(self) {
            self.expel(from, cause);
        }
        match self.shared.operations.completion_count() > completions {
            true => self.tag.receiver.flow(&self.shared.operations),
            false => Flow::Continue,
        }
    }

    /// As [`Dispatcher::handle_in_order`], in fewer steps for a frame that is due and overtaken by none.
    #[inline(never)]
    fn window_frame(&mut self, from: Endpoint, lane: Lane, bytes: &[u8]) -> Flow {
        let (link, is_immediate) = (lane.kind, lane.is_immediate());
        let flow = self.attend(
            from,
            #[inline(always)]
            |this| {
                let (order, mut rest) = (
                    &mut this.shared.peers[from].orders[Series::Windows as usize],
                    bytes,
                );
                match frame::take_first_word(&mut rest) {
                    Some((kind, sequence)) if sequence == order.due() && !order.has_early() => {
                        order.advance(1);
                        this.windows
                            .on_bytes(&mut this.shared, (from, link), kind, rest)
                    }
                    _ => this.handle_in_order(from, link, bytes),
                }
            },
        );
        // A look for the next frame would wait for a line that the peer has taken to write it.
        match self.windows.take_is_awaited() && is_immediate {
            true => Flow::Stop,
            false => flow,
        }
    }

    /// Handles a frame and any that waited for it, or keeps it until its turn.
    fn handle_in_order(&mut self, from: Endpoint, link: LinkKind, bytes: &[u8]) -> Handled {
        let (frame, place, payload) = decode(bytes).ok_or("a malformed frame")?;
        if let Some((series, sequence)) = place
            && let order = &mut self.shared.peers[from].orders[series as usize]
            && sequence != order.due()
        {
            return order.keep(sequence, bytes);
        }
        self.handle_due(from, link, frame, place.unzip().0, Payload::Bytes(payload))
    }

    fn handle_due(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        frame: Frame,
        series: Option<Series>,
        payload: Payload,
    ) -> Handled {
        self.handle(from, link, frame, series, payload)?;
        while let Some(early) =
            series.and_then(|series| self.shared.peers[from].orders[series as usize].take_due())
        {
            let (frame, _, payload) = decode(&early).expect("it was decoded when it came");
            self.handle(from, link, frame, series, Payload::Bytes(payload))?;
        }
        Ok(())
    }

    fn handle(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        frame: Frame,
        series: Option<Series>,
        payload: Payload,
    ) -> Handled {
        let out = &mut self.shared.outbox(from);
        if let Some(series) = series {
            out.peer.orders[series as usize].advance(1);
        }
        match frame {
            Frame::Tag(frame) => self.tag.on_frame(out, link, frame, payload),
            Frame::Rma(frame) => self.rma.on_frame(out, link, frame, payload),
            Frame::Stream(frame) => self.stream.on_frame(out, link, frame, payload),
            Frame::Window(frame) => {
                self.windows
                    .on_frame(&mut self.shared, (from, link), frame, payload)
            }
            Frame::Close(farewell) => {
                self.shared.peers.note_farewell(from, link, farewell);
                Ok(())
            }
        }
    }

    /// The frame of `len` bytes that starts with `head`, its series and its payload's length, if the
    /// frame is due. One that has overtaken another of its series must wait in a copy.
    fn decode_head(
        &self,
        from: Endpoint,
        head: &[u8],
        len: usize,
    ) -> Option<(Frame, Option<Series>, usize)> {
        let (frame, place, start) = decode(head)?;
        let orders = &self.shared.peers[from].orders;
        let is_due =
            place.is_none_or(|(series, sequence)| orders[series as usize].due() == sequence);
        is_due.then_some((frame, place.unzip().0, len - (head.len() - start.len())))
    }

    /// Where a link may receive a long payload in place.
    fn destination(
        &mut self,
        from: Endpoint,
        lane: Lane,
        head: &[u8],
        len: usize,
    ) -> Option<Destination<'_>> {
        let (frame, _, len) = self.decode_head(from, head, len)?;
        match frame {
            _ if self.shared.peers[from].is_lost() => None,
            Frame::Tag(frame) => self
                .tag
                .destination(&mut self.shared, (from, lane), &frame, len),
            Frame::Rma(frame) => {
                self.rma
                    .destination(&mut self.shared.operations, from, &frame, len)
            }
            Frame::Window(frame) => self.windows.destination(from, &frame, len),
            Frame::Stream(frame) => self.stream.destination(&mut self.shared, from, &frame, len),
            Frame::Close(_) => None,
        }
    }

    fn received_in_place(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        head: &[u8],
        len: usize,
    ) -> Handled {
        let (frame, series, len) = self
            .decode_head(from, head, len)
            .ok_or("a repeated frame")?;
        self.handle_due(from, link, frame, series, Payload::InPlace(len))
    }

    fn transferred(&mut self, peer: Endpoint, id: u64, is_whole: bool) {
        let (out, key) = (&mut self.shared.outbox(peer), SlabKey::from_bits(id));
        match out.operations.active(key).map(|operation| &operation.stage) {
            Some(Stage::Accessing) => self.rma.on_transfer(out, key, is_whole),
            Some(Stage::InWindow) => self.windows.on_transfer(&mut self.shared, key, is_whole),
            Some(_) => self.tag.receiver.pulls.on_transfer(out, key, is_whole),
            None => {}
        }
    }
}

/// The engine's side of one poll. The function may take the completion of a receive that is done,
/// and returns whether it did.
pub(super) struct Arrivals<'a, S: FnMut(Token, Message) -> bool>(pub &'a mut Dispatcher, pub S);

impl<S: FnMut(Token, Message) -> bool> Arrivals<'_, S> {
    /// Most are messages of one frame that bring a review of their sender's credit.
    #[inline(never)]
    fn other_frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow {
        if frame
            .first()
            .is_some_and(|first| kind::OF_WINDOWS.contains(first))
        {
            return self.0.window_frame(from, lane, frame);
        }
        let Dispatcher {
            shared,
            stream,
            tag,
            ..
        } = self.0;
        if frame.first() == Some(&kind::STREAM)
            && let Some(flow) =
                stream.try_frame(&mut shared.outbox(from), lane.kind, frame, &mut self.1)
        {
            return if flow == Flow::Stop {
                tag.receiver.flow(&shared.operations)
            } else {
                flow
            };
        }
        let fill = |payload: Destination| {
            payload.write(&frame[frame.len() - payload.len()..]);
            true
        };
        (self.frame_in_parts(from, lane, frame, frame.len(), fill)).unwrap_or_else(|| {
            (self.0).attend(from, |this| this.handle_in_order(from, lane.kind, frame))
        })
    }
}

impl<S: FnMut(Token, Message) -> bool> Inbox for Arrivals<'_, S> {
    fn introduce(&mut self, address: Address) -> Endpoint {
        self.0.introduce(address)
    }

    #[inline(always)]
    fn frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow {
        let Dispatcher { shared, tag, .. } = self.0;
        match (tag.receiver).try_short(shared, from, lane.kind, frame, &mut self.1) {
            Some(flow) => flow,
            None => self.other_frame(from, lane, frame),
        }
    }

    #[inline(always)]
    fn burst(&mut self, from: Endpoint, lane: Lane, frames: &mut impl Burst) -> (usize, Flow) {
        let Dispatcher {
            shared,
            tag,
            stream,
            ..
        } = self.0;
        if stream.is_in_use(from)
            && let taken @ 1.. = stream.take_burst(&mut shared.outbox(from), lane.kind, frames)
        {
            return (taken, tag.receiver.flow(&shared.operations));
        }
        (tag.receiver).take_burst(shared, from, lane.kind, frames, &mut self.1)
    }

    #[inline(always)]
    fn frame_in_parts(
        &mut self,
        from: Endpoint,
        lane: Lane,
        head: &[u8],
        len: usize,
        fill: impl FnOnce(Destination) -> bool,
    ) -> Option<Flow> {
        let (out, receiver) = (&mut self.0.shared.outbox(from), &mut self.0.tag.receiver);
        receiver.try_short_in_parts(out, lane.kind, (head, len), fill, &mut self.1)
    }

    fn destination(
        &mut self,
        from: Endpoint,
        lane: Lane,
        head: &[u8],
        len: usize,
    ) -> Option<Destination<'_>> {
        self.0.destination(from, lane, head, len)
    }

    fn received_in_place(&mut self, from: Endpoint, lane: Lane, head: &[u8], len: usize) -> Flow {
        (self.0).attend(from, |this| {
            this.received_in_place(from, lane.kind, head, len)
        })
    }

    fn transferred(&mut self, peer: Endpoint, id: u64, is_whole: bool) {
        self.0.transferred(peer, id, is_whole);
    }

    fn lost(&mut self, from: Endpoint, link: LinkKind, cause: String) {
        let (peer, link) = (self.0.shared.peers[from].label(), link.name());
        self.0.lose(from, &Error::PeerLost { peer, link, cause });
    }
}

/// The engine's side of a poll that must call no custom layout. It serves regions and windows, and
/// defers other frames and losses. In-place receives and transfers have no layout.
pub(super) struct RmaArrivals<'a>(pub &'a mut Dispatcher);

impl RmaArrivals<'_> {
    fn attend(
        &mut self,
        from: Endpoint,
        lane: Lane,
        handle: impl FnOnce(&mut Dispatcher) -> Handled,
    ) -> Flow {
        if !self.0.shared.peers[from].is_lost()
            && let Err(cause) = handle(self.0)
        {
            let cause = format!("it broke the wire protocol: {cause}");
            self.lost(from, lane.kind, cause);
        }
        Flow::Continue
    }
}

impl Inbox for RmaArrivals<'_> {
    fn introduce(&mut self, address: Address) -> Endpoint {
        self.0.introduce(address)
    }

    fn frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow {
        if frame
            .first()
            .is_some_and(|first| kind::OF_RMA.contains(first) || kind::OF_WINDOWS.contains(first))
        {
            return self.attend(from, lane, |this| {
                this.handle_in_order(from, lane.kind, frame)
            });
        }
        (self.0.deferred).push_back(Deferred::Frame(from, lane, frame.into()));
        Flow::Continue
    }

    fn destination(
        &mut self,
        from: Endpoint,
        lane: Lane,
        head: &[u8],
        len: usize,
    ) -> Option<Destination<'_>> {
        self.0.destination(from, lane, head, len)
    }

    fn received_in_place(&mut self, from: Endpoint, lane: Lane, head: &[u8], len: usize) -> Flow {
        self.attend(from, lane, |this| {
            this.received_in_place(from, lane.kind, head, len)
        })
    }

    fn transferred(&mut self, peer: Endpoint, id: u64, is_whole: bool) {
        self.0.transferred(peer, id, is_whole);
    }

    fn lost(&mut self, from: Endpoint, link: LinkKind, cause: String) {
        self.0.deferred.push_back(Deferred::Lost(from, link, cause));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::types::seeded;

    proptest! {
        #![proptest_config(seeded(4000))]

        #[test]
        fn whatever_decodes_encodes_to_the_same_frame(
            kind in 0u8..35,
            sequence: u32,
            words in prop::collection::vec(prop_oneof![Just(0), 0..1u64 << 43, any::<u64>()], 0..13),
        ) {
            let all = std::iter::once(frame::first_word(kind, sequence)).chain(words.iter().copied());
            let bytes: Vec<u8> = all.flat_map(u64::to_le_bytes).collect();
            let Some((frame, _, payload)) = decode(&bytes) else {
                let valid = (kind::SHORT..=kind::LATE).contains(&kind)
                    && (kind != kind::ATOMIC || words.get(2).is_some_and(|&code| (code as u8) < 6));
                prop_assert!(!valid || words.len() < 6 || words.iter().any(|word| word >> 63 == 1));
                return Ok(());
            };
            let mut header = match &frame {
                Frame::Tag(frame) => frame.header(),
                Frame::Rma(frame) => frame.header(),
                Frame::Stream(frame) => frame.header(),
                Frame::Window(frame) => frame.header(),
                Frame::Close(farewell) => farewell.header(),
            };
            header.set_sequence(sequence);
            let (again, place) = ([&header, payload].concat(), Series::of(kind).zip(Some(sequence)));
            prop_assert_eq!(decode(&again), Some((frame, place, payload)));
        }
    }
}
