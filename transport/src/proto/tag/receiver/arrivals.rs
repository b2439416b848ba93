//! Matching the messages that arrive, and taking in eager payload.
//!
//! The short path passes envelopes on as two words. As a struct they would go through memory.

use rucx_params::LinkKind;

use super::{Assembly, Receiver, Target, begin_filling};
use crate::datatype::Destination;
use crate::link::{Burst, Flow};
use crate::proto::frame::{Handled, Payload, Series};
use crate::proto::peer::{Operations, Outbox, Peer, Shared, credit, outcome};
use crate::proto::tag::burst;
use crate::proto::tag::frame::{self, Frame, Rts};
use crate::proto::tag::posted::{self, Receive};
use crate::proto::tag::unexpected::Body;
use crate::types::completion::{Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message};
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

const NOT_CONSECUTIVE: &str = "a message's frames are not consecutive";

impl Receiver {
    /// The short path: takes `frame` if it is a whole message that is due, and needs no review of
    /// its sender's credit.
    #[inline(always)]
    pub fn try_short(
        &mut self,
        shared: &mut Shared,
        from: Endpoint,
        link: LinkKind,
        frame: &[u8],
        shortcut: &mut impl FnMut(Token, Message) -> bool,
    ) -> Option<Flow> {
        let peer = &mut shared.peers[from];
        let order = &mut peer.orders[Series::Messages as usize];
        let (envelope, payload) = frame::read_short(order.due(), frame)?;
        let len = payload.len();
        if order.has_early() || !peer.receive_credit.charge_lightly(credit::cost(len)) {
            return None;
        }
        order.advance(1);
        let (envelope, operations) = (self.attributed(envelope, peer), &mut shared.operations);
        (operations.stats).count(link, Protocol::Eager, Direction::Received, len);
        Some(match self.posted.oldest_for(envelope) {
            Some(&Receive::Block { block, token, .. }) if len <= block.len() => {
                self.posted.take_oldest(1);
                posted::fill((block, token), envelope, payload, shortcut, operations);
                self.flow(operations)
            }
            _ => self.search_short(
                shared,
                from,
                envelope.context,
                envelope.source_and_tag(),
                payload,
            ),
        })
    }

    /// As [`Receiver::try_short`] for a frame of `len` bytes that is still being written, and is for the oldest
    /// receive. It needs no operation if `fill` gets all the payload, as that says.
    #[inline(always)]
    pub fn try_short_in_parts(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        (head, len): (&[u8], usize),
        fill: impl FnOnce(Destination) -> bool,
        shortcut: &mut impl FnMut(Token, Message) -> bool,
    ) -> Option<Flow> {
        let order = &out.peer.orders[Series::Messages as usize];
        let (envelope, _) = frame::read_short(order.due(), head)?;
        let (envelope, len) = (
            self.attributed(envelope, out.peer),
            len - frame::SHORT_HEADER,
        );
        let &Receive::Block { block, token, .. } = self.posted.oldest_for(envelope)? else {
            return None;
        };
        let is_admissible = !order.has_early()
            && out.peer.receive_credit.covers(credit::cost(len))
            && self.check_between_messages(out.to).is_ok();
        let message = Message { envelope, len };
        if !fill(block.first(len).filter(|_| is_admissible)?) {
            self.assemble(out, link, message, None, true)
                .expect("it is admissible");
            return None;
        }
        out.peer.orders[Series::Messages as usize].advance(1);
        self.posted.take_oldest(1);
        let admitted = self.admit_eager(out, len, |this, out| {
            (out.operations.stats).count(link, Protocol::Eager, Direction::Received, len);
            this.pulls.note_eager(out, len, true);
            Ok(())
        });
        admitted.expect("it is admissible");
        if !shortcut(token, message) {
            out.operations.complete(token, Status::Done(message));
        }
        Some(self.flow(out.operations))
    }

    /// Takes the first of `frames` for as long as all go the same short way.
    #[inline(never)]
    pub fn take_burst(
        &mut self,
        Shared { peers, operations }: &mut Shared,
        from: Endpoint,
        link: LinkKind,
        frames: &mut impl Burst,
        shortcut: impl FnMut(Token, Message) -> bool,
    ) -> (usize, Flow) {
        let peer = &mut peers[from];
        let source = self.numbers_sources.then_some(peer.serial);
        let posted = &mut self.posted;
        let mut run = match posted.has_hashed() {
            true => burst::fill_hashed(posted, operations, peer, source, frames, shortcut),
            false => burst::fill_listed(posted, operations, peer, source, frames, shortcut),
        };
        let flow = if run.messages > 0 {
            self.flow(operations)
        } else {
            run =
                burst::keep_unexpected(posted, &mut self.unexpected, (from, peer), source, frames);
            Flow::Continue
        };
        let (stats, way) = (&mut operations.stats, Direction::Received);
        stats.count_many(link, Protocol::Eager, way, run.messages, run.bytes());
        (run.messages, flow)
    }

    /// Stops a poll in which the last request has ended: the caller is probably waiting for just
    /// that, and later frames are better left in the link than copied.
    #[inline(always)]
    pub fn flow(&self, operations: &Operations) -> Flow {
        match self.posted.is_empty() && operations.under_way() == 0 {
            true => Flow::Stop,
            false => Flow::Continue,
        }
    }

    #[inline(always)]
    fn attributed(&self, envelope: Envelope, from: &Peer) -> Envelope {
        let source = match self.numbers_sources {
            true => from.serial,
            false => envelope.source,
        };
        Envelope { source, ..envelope }
    }

    #[inline(never)]
    fn search_short(
        &mut self,
        shared: &mut Shared,
        from: Endpoint,
        context: u64,
        source_and_tag: u64,
        payload: &[u8],
    ) -> Flow {
        let envelope = Envelope::from_words(context, source_and_tag);
        self.match_short(&mut shared.outbox(from), envelope, payload)
    }

    #[inline(always)]
    fn match_short(&mut self, out: &mut Outbox, envelope: Envelope, payload: &[u8]) -> Flow {
        let len = payload.len();
        let message = Message { envelope, len };
        let receive = self.posted.take(envelope);
        self.pulls.note_eager(out, len, receive.is_some());
        match receive {
            None => {
                self.unexpected.keep_eager(out, message, None, payload);
                let was_sought = self.sought.take_if(|sought| sought.matches(envelope));
                return was_sought.map_or(Flow::Continue, |_| Flow::Stop);
            }
            Some(Receive::Block { block, token, .. }) if len <= block.len() => {
                posted::fill(
                    (block, token),
                    envelope,
                    payload,
                    &mut |_, _| false,
                    out.operations,
                );
            }
            Some(receive) => {
                let receive = receive.into_operation(out.operations);
                let buffer = &mut out.operations[receive].buffer;
                buffer.unpack(0, payload);
                let status = outcome(message, buffer);
                out.operations.end(receive, status);
            }
        }
        self.flow(out.operations)
    }

    /// The oldest posted receive that accepts `envelope`, out of the queue.
    fn match_posted(&mut self, out: &mut Outbox, envelope: Envelope) -> Option<SlabKey> {
        Some(self.posted.take(envelope)?.into_operation(out.operations))
    }

    fn check_between_messages(&self, from: Endpoint) -> Handled {
        match self.assemblies.get(from) {
            Some(Some(_)) => Err(NOT_CONSECUTIVE),
            _ => Ok(()),
        }
    }

    /// Charges for an eager payload of `len` bytes, and has `take` handle its first frame.
    fn admit_eager(
        &mut self,
        out: &mut Outbox,
        len: usize,
        take: impl FnOnce(&mut Self, &mut Outbox) -> Handled,
    ) -> Handled {
        self.check_between_messages(out.to)?;
        if !out.peer.receive_credit.charge(credit::cost(len)) {
            return Err("an eager message without credit");
        }
        take(self, out)?;
        if out.peer.receive_credit.needs_review() {
            self.unexpected.review_credit(out, 0);
        }
        Ok(())
    }

    /// Whether this is the end of a frame that [`Receiver::destination`] has matched.
    fn ends_early_frame(&mut self, from: Endpoint) -> bool {
        let assembly = self.assemblies.get_mut(from).and_then(Option::as_mut);
        assembly.is_some_and(|assembly| std::mem::take(&mut assembly.is_early))
    }

    pub(in crate::proto::tag) fn on_short(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        envelope: Envelope,
        payload: Payload,
    ) -> Handled {
        if self.ends_early_frame(out.to) {
            return self.on_more(out, payload);
        }
        let payload = payload.unplaced();
        self.admit_eager(out, payload.len(), |this, out| {
            (out.operations.stats).count(link, Protocol::Eager, Direction::Received, payload.len());
            let envelope = this.attributed(envelope, out.peer);
            this.match_short(out, envelope, payload);
            Ok(())
        })
    }

    pub(in crate::proto::tag) fn on_first(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        message: Message,
        synchronous: Option<SlabKey>,
        payload: Payload,
    ) -> Handled {
        if !self.ends_early_frame(out.to) {
            self.assemble(out, link, message, synchronous, false)?;
        }
        self.on_more(out, payload)
    }

    /// Matches or keeps a message whose bytes are to follow.
    fn assemble(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        mut message: Message,
        synchronous: Option<SlabKey>,
        is_early: bool,
    ) -> Handled {
        message.envelope = self.attributed(message.envelope, out.peer);
        self.admit_eager(out, message.len, |this, out| {
            (out.operations.stats).count(link, Protocol::Eager, Direction::Received, message.len);
            let receive = this.match_posted(out, message.envelope);
            this.pulls.note_eager(out, message.len, receive.is_some());
            let target = match receive {
                Some(receive) => {
                    begin_filling(out, receive, message, synchronous);
                    Target::Receive(receive)
                }
                None => {
                    Target::Unexpected(this.unexpected.keep_eager(out, message, synchronous, &[]))
                }
            };
            *this.assemblies.at(out.to) = Some(Assembly {
                target,
                arrived: 0,
                len: message.len,
                is_early,
            });
            Ok(())
        })
    }

    /// The receive and the offset for the `len` bytes of an eager frame that is still being written. A
    /// message's first frame matches now, if its receive can take it in place. The lane must then end the
    /// frame in place, and never repeat it.
    pub(in crate::proto::tag) fn destination(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        frame: &Frame,
        len: usize,
    ) -> Option<(SlabKey, usize)> {
        let start = match *frame {
            Frame::Short(envelope) => Some((Message { envelope, len }, None)),
            Frame::First(message, synchronous) => Some((message, synchronous)),
            Frame::More => None,
            _ => return None,
        };
        if let Some((message, synchronous)) = start
            && self.check_between_messages(out.to).is_ok()
        {
            let envelope = self.attributed(message.envelope, out.peer);
            let (_, receive) =
                (self.posted.if_few()?.iter()).find(|(pattern, _)| pattern.matches(envelope))?;
            (len <= message.len && receive.has_block_for(message.len, out.operations))
                .then_some(())?;
            self.assemble(out, link, message, synchronous, true).ok()?;
        }
        let assembly = self.assemblies.get(out.to)?.as_ref()?;
        match assembly.target {
            Target::Receive(receive) if assembly.is_early == start.is_some() => {
                Some((receive, assembly.arrived))
            }
            _ => None,
        }
    }

    /// A target that has gone, by failure or with its context, lets the bytes fall.
    pub(in crate::proto::tag) fn on_more(&mut self, out: &mut Outbox, payload: Payload) -> Handled {
        let slot = self.assemblies.at(out.to);
        let assembly = slot.as_mut().ok_or(NOT_CONSECUTIVE)?;
        let (target, offset) = (assembly.target, assembly.arrived);
        assembly.arrived += payload.len();
        if assembly.arrived > assembly.len {
            return Err("more bytes than were announced");
        }
        slot.take_if(|assembly| assembly.arrived == assembly.len);
        match target {
            Target::Unexpected(key) => self.unexpected.append(key, payload.unplaced()),
            Target::Receive(receive) => {
                if let Some(operation) = out.operations.active(receive) {
                    operation.buffer.unpack(offset, payload.unplaced());
                    out.operations.settle(receive, payload.len());
                }
            }
        }
        Ok(())
    }

    pub(in crate::proto::tag) fn on_rts(
        &mut self,
        out: &mut Outbox,
        mut message: Message,
        rts: Rts,
    ) -> Handled {
        self.check_between_messages(out.to)?;
        message.envelope = self.attributed(message.envelope, out.peer);
        match self.match_posted(out, message.envelope) {
            Some(receive) => self.pulls.start(out, (receive, true), message, rts),
            None => _ = self.unexpected.keep(out, message, Body::Rts(rts)),
        }
        // A sender that was refused credit asks no more, so this is its only sign of life.
        self.unexpected.review_credit(out, 0);
        Ok(())
    }

    pub(in crate::proto::tag) fn on_late(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        send: SlabKey,
        payload: &[u8],
    ) -> Handled {
        self.admit_eager(out, payload.len(), |this, out| {
            if this.unexpected.fill_in(out, send, payload)? {
                let stats = &mut out.operations.stats;
                stats.count(
                    link,
                    Protocol::Rendezvous,
                    Direction::Received,
                    payload.len(),
                );
            }
            Ok(())
        })
    }

    pub(in crate::proto::tag) fn on_retract(&mut self, out: &mut Outbox, send: SlabKey) -> Handled {
        self.check_between_messages(out.to)?;
        self.unexpected.retract(out, send);
        Ok(())
    }
}
