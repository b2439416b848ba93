//! What each arriving frame does.

use rucx_params::LinkKind;

use super::frame::{self, Frame, Series};
use super::landing;
use super::lanes::MAX_BACKLOG;
use super::operation::{Operation, Stage, outcome};
use super::peer::{Assembly, Target, Watch};
use super::pull::Rts;
use super::receive::{Body, INLINE_PAYLOAD, Payload, Receiver, Unexpected};
use super::{State, credit};
use crate::datatype::Destination;
use crate::link::{Burst, Flow, Inbox, Lane};
use crate::types::address::Address;
use crate::types::completion::{SendMode, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message};
use crate::types::error::Error;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

/// What the bookkeeping of a frame ahead of its turn counts as. Its sender counts more.
const EARLY_COST: usize = 64;

/// The rule that a frame broke.
pub(super) type Handled<T = ()> = Result<T, &'static str>;

/// The engine's side of one poll.
pub(super) struct Arrivals<'a, S> {
    pub state: &'a mut State,
    pub shortcut: S,
}

impl<S: FnMut(Token, Message) -> bool> Inbox for Arrivals<'_, S> {
    fn introduce(&mut self, address: Address) -> Endpoint {
        self.state.endpoint_of(address)
    }

    /// Stops the poll when the last request has ended: the caller is probably waiting for just
    /// that, and later frames are better left in the link than copied.
    #[inline(always)]
    fn frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow {
        let (state, link) = (&mut *self.state, lane.kind);
        let peer = &mut state.peers[from.index()];
        let order = &mut peer.orders[Series::Messages as usize];
        if let Some((envelope, payload)) = frame::read_short(order.next, frame)
            && order.early.is_empty()
            && peer.account.charge_lightly(credit::cost(payload.len()))
        {
            let len = payload.len();
            order.next = order.next.wrapping_add(1);
            let envelope = state.attributed(envelope, from);
            state
                .operations
                .stats
                .count(link, Protocol::Eager, Direction::Received, len);
            return match state.posted.oldest_for(envelope) {
                Some(&Receiver::Block { block, token, .. }) if len <= block.len() => {
                    state.posted.take_oldest(1);
                    block.write(payload);
                    if !(self.shortcut)(token, Message { envelope, len }) {
                        let (context, rest) = (envelope.context, envelope.source_and_tag());
                        state.operations.report_done(token, context, rest, len);
                    }
                    state.flow_after_match()
                }
                _ => {
                    state.short_message(from, envelope.context, envelope.source_and_tag(), payload)
                }
            };
        }
        state.other_frame(from, link, frame)
    }

    #[inline(always)]
    fn burst(&mut self, from: Endpoint, lane: Lane, frames: &mut impl Burst) -> (usize, Flow) {
        (self.state).take_burst(from, lane.kind, frames, &mut self.shortcut)
    }

    fn destination(
        &mut self,
        from: Endpoint,
        _: Lane,
        head: &[u8],
        len: usize,
    ) -> Option<Destination<'_>> {
        self.state.landing(from, head, len)
    }

    fn received_in_place(&mut self, from: Endpoint, lane: Lane, head: &[u8], len: usize) -> Flow {
        self.state
            .attend(from, |state| state.landed(from, lane.kind, head, len))
    }

    fn transferred(&mut self, peer: Endpoint, id: u64, is_whole: bool) {
        self.state.transferred(peer, id, is_whole);
    }

    fn lost(&mut self, from: Endpoint, link: LinkKind, cause: String) {
        let peer = self.state.peers[from.index()].address.label.clone();
        let link = link.name();
        self.state.lose(from, Error::PeerLost { peer, link, cause });
    }
}

// The short path passes envelopes on as two words. As a struct they would go through memory.
impl State {
    #[inline(always)]
    fn attributed(&self, envelope: Envelope, from: Endpoint) -> Envelope {
        let source = if self.serves_library {
            from.0
        } else {
            envelope.source
        };
        Envelope { source, ..envelope }
    }

    #[inline(always)]
    pub(super) fn flow_after_match(&self) -> Flow {
        if self.posted.is_empty() && self.operations.under_way() == 0 {
            Flow::Stop
        } else {
            Flow::Continue
        }
    }

    #[inline(never)]
    fn short_message(
        &mut self,
        from: Endpoint,
        context: u64,
        source_and_tag: u64,
        payload: &[u8],
    ) -> Flow {
        let (envelope, len) = (Envelope::from_words(context, source_and_tag), payload.len());
        match self.posted.take(envelope) {
            None => {
                self.hold_eager(from, Message { envelope, len }, None, payload);
                return Flow::Continue;
            }
            Some(Receiver::Block { block, token, .. }) if len <= block.len() => {
                block.write(payload);
                self.operations
                    .report_done(token, context, source_and_tag, len);
            }
            Some(receiver) => {
                let receive = self.operation_of(receiver);
                let buffer = &mut self.operations.table[receive].buffer;
                buffer.unpack(0, payload);
                let status = outcome(Message { envelope, len }, buffer);
                self.operations.end(receive, status);
            }
        }
        self.flow_after_match()
    }

    /// The oldest posted receive that accepts `envelope`, out of the queue.
    fn match_posted(&mut self, envelope: Envelope) -> Option<SlabKey> {
        let receiver = self.posted.take(envelope)?;
        Some(self.operation_of(receiver))
    }

    #[inline(always)]
    fn count_eager(&mut self, from: Endpoint, link: LinkKind, len: usize) {
        self.operations
            .stats
            .count(link, Protocol::Eager, Direction::Received, len);
        if self.peers[from.index()].account.needs_review() {
            self.review_credit(from, 0);
        }
    }

    #[inline(never)]
    fn other_frame(&mut self, from: Endpoint, link: LinkKind, frame: &[u8]) -> Flow {
        self.attend(from, |state| state.handle_in_order(from, link, frame))
    }

    /// Has `handle` take a frame of a peer that is not lost, and drops a peer that breaks a rule.
    #[inline(always)]
    fn attend(&mut self, from: Endpoint, handle: impl FnOnce(&mut Self) -> Handled) -> Flow {
        if self.peers[from.index()].is_lost {
            return Flow::Continue;
        }
        let reports = self.operations.reports.len();
        if let Err(cause) = handle(self) {
            let peer = self.peers[from.index()].address.label.clone();
            self.lose(from, Error::Protocol { peer, cause });
        }
        match self.operations.reports.len() > reports {
            true => self.flow_after_match(),
            false => Flow::Continue,
        }
    }

    /// Handles a frame and any that waited for it, or keeps it until its turn.
    pub(super) fn handle_in_order(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        bytes: &[u8],
    ) -> Handled {
        match self.handle_if_due(from, link, bytes)? {
            Some(series) => self.handle_early(from, link, series),
            None => Ok(()),
        }
    }

    /// Handles the frames whose turn has come.
    pub(super) fn handle_early(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        series: Series,
    ) -> Handled {
        while let order = &mut self.peers[from.index()].orders[series as usize]
            && !order.early.is_empty()
            && let Some(next) = order.early.remove(&order.next)
        {
            order.early_bytes -= next.len() + EARLY_COST;
            self.handle_if_due(from, link, &next)?;
        }
        Ok(())
    }

    /// Returns the series that has advanced, if any.
    fn handle_if_due(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        bytes: &[u8],
    ) -> Handled<Option<Series>> {
        let (frame, sequence, payload) = Frame::decode(bytes).ok_or("a malformed frame")?;
        let (peer, series) = (&mut self.peers[from.index()], frame.series());
        if let Some(series) = series {
            let order = &mut peer.orders[series as usize];
            if sequence != order.next {
                order.early_bytes += bytes.len() + EARLY_COST;
                if order.early_bytes > 2 * MAX_BACKLOG {
                    return Err("too many frames ahead of their turn");
                }
                let is_new = sequence.wrapping_sub(order.next) < 1 << 31
                    && order.early.insert(sequence, bytes.into()).is_none();
                return is_new.then_some(None).ok_or("a repeated frame");
            }
            order.next = sequence.wrapping_add(1);
            if matches!(series, Series::Messages)
                && peer.assembly.is_some() != (frame == Frame::More)
            {
                return Err("a message's frames are not consecutive");
            }
        }
        self.handle(from, link, frame, landing::Payload::Bytes(payload))
            .map(|()| series)
    }

    pub(super) fn handle(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        mut frame: Frame,
        body: landing::Payload,
    ) -> Handled {
        if let Frame::Short(envelope)
        | Frame::First {
            message: Message { envelope, .. },
            ..
        }
        | Frame::Rts {
            message: Message { envelope, .. },
            ..
        } = &mut frame
        {
            *envelope = self.attributed(*envelope, from);
        }
        let (peer, payload) = (&mut self.peers[from.index()], body.unplaced());
        match frame {
            Frame::Short(envelope) => {
                self.charge(from, payload.len())?;
                self.short_message(from, envelope.context, envelope.source_and_tag(), payload);
                self.count_eager(from, link, payload.len());
            }
            Frame::First {
                message,
                acknowledge,
            } => {
                self.charge(from, message.len)?;
                self.first_fragment(from, message, acknowledge, payload)?;
                self.count_eager(from, link, message.len);
            }
            Frame::More => self.next_fragment(from, payload)?,
            Frame::Rts {
                message,
                send,
                address,
                remote,
            } => {
                let offer = Rts {
                    send,
                    address,
                    remote,
                };
                match self.match_posted(message.envelope) {
                    Some(receive) => self.begin_pulling(receive, from, message, offer),
                    None => drop(self.hold(Unexpected {
                        message,
                        from,
                        body: Body::Rts(offer),
                    })),
                }
                // A sender that was refused credit asks no more, so this is its only sign of life.
                self.review_credit(from, 0);
            }
            Frame::Retract { send } => self.retracted(from, send),
            Frame::Matched { send } => {
                let awaits = |stage: &Stage| matches!(stage, Stage::Sending(SendMode::Synchronous));
                self.operation_with(from, send, awaits)?.take_answer()?;
                self.settle_reported(send, 1)?;
            }
            Frame::Declined { send, code } => self.declined(from, send, code)?,
            Frame::Cts(terms) => self.begin_pushing(from, terms)?,
            Frame::Resend {
                send,
                receive,
                range,
            } => self.push_again(from, send, receive, range)?,
            Frame::Data { receive, offset } => {
                peer.pulls.watch = Watch::Moving;
                self.pulling(from, receive)?.place(offset, body)?;
                self.settle_reported(receive, body.len())?;
            }
            Frame::ReadDone { send, bytes } => {
                self.check_read(from, send)?;
                self.offered(from, send)?.note_single_copy();
                self.settle_reported(send, bytes)?;
            }
            Frame::WriteDone { receive, bytes } => {
                self.check_direct(from, receive)?;
                self.pulling(from, receive)?.note_placed();
                self.settle_reported(receive, bytes)?;
            }
            Frame::Ask { cost } => {
                let mut waiting = peer.notices.iter().map(|notice| &notice.frame);
                if waiting.any(|frame| matches!(frame, Frame::Reply { .. })) {
                    return Err("it asked for credit again before the answer");
                }
                self.review_credit(from, cost);
                let refused = !self.peers[from.index()].account.covers(cost);
                self.notify(from, Frame::Reply { refused }, None);
            }
            Frame::Grant { bytes } => peer.wallet.grant(bytes),
            Frame::Reply { refused } => peer.wallet.answer(refused),
            Frame::Access(access) => self.serve(from, link, access, body)?,
            Frame::Fetched { number, offset } => self.fetched(from, number, offset, body)?,
            Frame::Ack { number, withheld } => self.concluded(from, number, withheld)?,
            Frame::Stream { .. } => self.stream_arrived(from, link, payload)?,
            Frame::StreamEnd => self.stream_ended(from),
            Frame::StreamGrant { bytes } => self.stream_granted(from, bytes),
        }
        Ok(())
    }

    fn charge(&mut self, from: Endpoint, len: usize) -> Handled {
        let covered = self.peers[from.index()].account.charge(credit::cost(len));
        covered
            .then_some(())
            .ok_or("an eager message without credit")
    }

    fn first_fragment(
        &mut self,
        from: Endpoint,
        message: Message,
        acknowledge: Option<SlabKey>,
        payload: &[u8],
    ) -> Handled {
        let target = match self.match_posted(message.envelope) {
            Some(receive) => {
                self.begin_filling(receive, from, message, acknowledge);
                Target::Receive(receive)
            }
            None => Target::Unexpected(self.hold_eager(from, message, acknowledge, &[])),
        };
        let len = message.len;
        self.peers[from.index()].assembly = Some(Assembly {
            target,
            arrived: 0,
            len,
        });
        self.next_fragment(from, payload)
    }

    /// A target that has gone, by failure or with its context, lets the bytes fall.
    fn next_fragment(&mut self, from: Endpoint, payload: &[u8]) -> Handled {
        let slot = &mut self.peers[from.index()].assembly;
        let assembly = slot.as_mut().expect("`handle_if_due` checked for one");
        let (target, offset) = (assembly.target, assembly.arrived);
        assembly.arrived += payload.len();
        if assembly.arrived > assembly.len {
            return Err("more bytes than were announced");
        }
        if assembly.arrived == assembly.len {
            *slot = None;
        }
        match target {
            Target::Receive(receive) => {
                if let Some(operation) = self.operations.active(receive) {
                    operation.buffer.unpack(offset, payload);
                    self.operations.settle(receive, payload.len());
                }
            }
            Target::Unexpected(held) => {
                if let Some(Unexpected {
                    body: Body::Eager { bytes, .. },
                    ..
                }) = self.held.get_mut(held)
                {
                    bytes.extend_from_slice(payload);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn hold_eager(
        &mut self,
        from: Endpoint,
        message: Message,
        acknowledge: Option<SlabKey>,
        payload: &[u8],
    ) -> SlabKey {
        let account = &mut self.peers[from.index()].account;
        account.hold(credit::cost(message.len));
        if message.len <= INLINE_PAYLOAD && payload.len() == message.len && acknowledge.is_none() {
            let key = Unexpected::keep_inline(&mut self.held, from, message.envelope, payload);
            return self.enqueue(message.envelope, key);
        }
        let mut bytes = Payload::with_capacity(message.len);
        bytes.extend_from_slice(payload);
        self.hold(Unexpected {
            message,
            from,
            body: Body::Eager { bytes, acknowledge },
        })
    }

    #[inline(always)]
    fn hold(&mut self, held: Unexpected) -> SlabKey {
        let (envelope, waiting) = (held.message.envelope, held.waiting_send());
        let key = self.held.insert(held);
        if let Some(send) = waiting {
            self.retractable.insert(send, key);
        }
        self.enqueue(envelope, key)
    }

    #[inline(always)]
    fn enqueue(&mut self, envelope: Envelope, key: SlabKey) -> SlabKey {
        if self.unbarred != Some(envelope.context) && self.is_unwanted(key) {
            self.decline(key);
        } else {
            self.unexpected.push(envelope, key);
        }
        key
    }

    fn declined(&mut self, from: Endpoint, send: SlabKey, code: i32) -> Handled {
        let awaits = |stage: &Stage| {
            matches!(
                stage,
                Stage::Offered(..) | Stage::Sending(SendMode::Synchronous)
            )
        };
        let peer = self.peers[from.index()].address.label.clone();
        let operation = self.operation_with(from, send, awaits)?;
        operation.take_answer()?;
        operation.failure = Some(Box::new(match code {
            0 => Error::Declined { peer },
            code => Error::Revoked { code },
        }));
        // An eager message's remaining frames must still leave, to keep the sequence whole.
        let amount = if matches!(operation.stage, Stage::Offered(..)) {
            operation.outstanding
        } else {
            1
        };
        self.settle_reported(send, amount)
    }

    /// The operation that a frame names, which must be this peer's and at a fitting stage.
    fn operation_with(
        &mut self,
        from: Endpoint,
        key: SlabKey,
        fits: impl FnOnce(&Stage) -> bool,
    ) -> Handled<&mut Operation> {
        (self.operations.table.get_mut(key))
            .filter(|operation| operation.peer == Some(from) && fits(&operation.stage))
            .ok_or("a frame for no transfer of its own")
    }

    pub(super) fn offered(&mut self, from: Endpoint, send: SlabKey) -> Handled<&mut Operation> {
        self.operation_with(from, send, |stage| matches!(stage, Stage::Offered(..)))
    }

    pub(super) fn pulling(&mut self, from: Endpoint, receive: SlabKey) -> Handled<&mut Operation> {
        let operation =
            self.operation_with(from, receive, |stage| matches!(stage, Stage::Pulling(..)))?;
        match operation.is_answered {
            true => Ok(operation),
            false => Err("bytes for an offer that was not accepted"),
        }
    }

    pub(super) fn settle_reported(&mut self, operation: SlabKey, amount: usize) -> Handled {
        let fits = self.operations.settle(operation, amount);
        fits.then_some(()).ok_or("more bytes than were agreed")
    }
}
