//! Matching receives with messages, whichever comes first, and taking in eager payload.

use rucx_params::LinkKind;

use super::burst;
use super::frame::{self, Frame, Rts};
use super::posted::{self, Posted, Receive, ReceiveId};
use super::rendezvous::{Direct, Pulls};
use super::unexpected::{Body, UnexpectedMessages};
use crate::datatype::{BlockMut, Buffer, Destination};
use crate::link::{Burst, Flow, Links};
use crate::proto::frame::{Handled, Payload, Series};
use crate::proto::peer::{
    Operation, Operations, Outbox, Peer, Peers, Settles, Shared, Stage, credit, outcome,
};
use crate::proto::snapshot::Pending;
use crate::types::completion::{Request, Started, Status, Token};
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::envelope::{Envelope, Message, Pattern};
use crate::types::error::Error;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

const NOT_CONSECUTIVE: &str = "a message's frames are not consecutive";

/// Where the rest of an eager message goes.
#[derive(Clone, Copy)]
enum Target {
    Receive(SlabKey),
    Unexpected(SlabKey),
}

/// An eager message that has partly arrived. Its frames are numbered consecutively, so a peer has at most one.
struct Assembly {
    target: Target,
    arrived: usize,
    len: usize,
    /// It has matched while its first frame was being written, and that frame has yet to end.
    is_early: bool,
}

pub(in crate::proto) struct Receiver {
    posted: Posted,
    pub unexpected: UnexpectedMessages,
    pub pulls: Pulls,
    assemblies: EndpointMap<Option<Assembly>>,
    /// What the last probe did not find. Its arrival stops a poll, as the end of the last request does.
    sought: Option<Pattern>,
    /// Why frames from unknown peers may be missing.
    fault: Option<Error>,
    source_from_endpoint: bool,
}

/// Why a message from `from`, or from anyone, will never come.
#[inline(always)]
fn loss(peers: &Peers, from: Option<Endpoint>) -> Option<&Error> {
    peers[from?].loss()
}

/// Whether a message from `from`, or from anyone, may need a new connection.
fn may_be_new(peers: &Peers, from: Option<Endpoint>) -> bool {
    from.is_none_or(|from| !peers[from].has_been_heard())
}

/// Makes a receive the destination of an eager message. It ends when all the bytes are settled, and
/// a synchronous send has been told.
fn begin_filling(
    out: &mut Outbox,
    receive: SlabKey,
    message: Message,
    synchronous: Option<SlabKey>,
) {
    let operation = &mut out.operations[receive];
    (operation.stage, operation.peer, operation.message) = (Stage::Filling, Some(out.to), message);
    operation.outstanding = message.len + usize::from(synchronous.is_some());
    if let Some(send) = synchronous {
        out.queue_control(
            Frame::Matched { send }.header(),
            Settles::InAnyCase(receive, 1),
        );
    }
}

// Receives. `from` is the peer that a pattern names, if it names one.
impl Receiver {
    pub(super) fn new(direct: Direct, budget: usize, source_from_endpoint: bool) -> Self {
        Self {
            posted: Posted::default(),
            unexpected: UnexpectedMessages::new(budget),
            pulls: Pulls::new(direct),
            assemblies: EndpointMap::default(),
            sought: None,
            fault: None,
            source_from_endpoint,
        }
    }

    /// Posts a receive, if no message waits and that needs no call to anything.
    #[inline(always)]
    pub fn try_post(
        &mut self,
        peers: &Peers,
        link: &impl Links,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) -> bool {
        let is_simple = self.unexpected.is_empty()
            && (!peers.has_lost_any() || loss(peers, from).is_none())
            && !self.posted.is_full()
            && from.is_none_or(|from| link.expects(from));
        if is_simple {
            (self.posted).push(pattern, Receive::Block { block, token, from });
        }
        is_simple
    }

    /// Posts a receive that no unexpected message matches. A failure comes as its completion.
    #[inline(always)]
    pub fn post_block(
        &mut self,
        shared: &mut Shared,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) {
        match loss(&shared.peers, from) {
            Some(error) => shared.operations.complete(token, Status::failed(error)),
            None => (self.posted).push(pattern, Receive::Block { block, token, from }),
        }
    }

    /// Posts a receive that no unexpected message matches.
    pub fn post(
        &mut self,
        shared: &mut Shared,
        pattern: Pattern,
        from: Option<Endpoint>,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        if let Some(error) = loss(&shared.peers, from) {
            return Started::Finished(Status::failed(error));
        }
        let operation = Operation::new(Stage::Posted, buffer, from);
        let receive = shared.operations.insert(Operation { token, ..operation });
        self.posted.push(pattern, Receive::Operation(receive));
        Started::Pending(Request(receive))
    }

    /// Starts a receive for an unexpected message that still needs frames to arrive or leave.
    /// Returns it with the message's sender.
    pub fn join(
        &mut self,
        shared: &mut Shared,
        key: SlabKey,
        buffer: Buffer,
    ) -> (SlabKey, Endpoint) {
        let from = self.unexpected.sender_of(key);
        let out = &mut shared.outbox(from);
        let kept = self.unexpected.remove(out, key);
        let receive = (out.operations).insert(Operation::new(Stage::Filling, buffer, Some(from)));
        match (kept.body, out.peer.loss()) {
            (Body::Rts(rts), _) => self.pulls.start(out, (receive, false), kept.message, rts),
            (Body::Eager(bytes, _), Some(error)) if bytes.len() < kept.message.len => {
                out.operations.end(receive, Status::failed(error));
            }
            (Body::Eager(bytes, synchronous), _) => {
                if bytes.len() < kept.message.len {
                    let assembly = self.assemblies.at(from).as_mut();
                    assembly.expect("the rest is on its way").target = Target::Receive(receive);
                }
                out.operations[receive].buffer.unpack(0, &bytes);
                begin_filling(out, receive, kept.message, synchronous);
                out.operations.settle(receive, bytes.len());
            }
        }
        (receive, from)
    }

    /// What `search` finds among the unexpected messages. The error says why it may never find anything.
    #[inline(always)]
    pub fn probe<T>(
        &mut self,
        peers: &Peers,
        pattern: Pattern,
        from: Option<Endpoint>,
        search: impl FnOnce(&mut UnexpectedMessages, Pattern) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        if !self.unexpected.is_empty()
            && let Some(found) = search(&mut self.unexpected, pattern)
        {
            return Ok(Some(found));
        }
        self.sought = Some(pattern);
        let obstacle =
            loss(peers, from).or(self.fault.as_ref().filter(|_| may_be_new(peers, from)));
        obstacle.cloned().map_or(Ok(None), Err)
    }

    /// Whether a posted receive may have room for `len` bytes.
    pub fn may_await(&self, operations: &Operations, len: usize) -> bool {
        let is_long = |(_, receive): &(_, Receive)| receive.details(operations).1 >= len;
        (self.posted.if_few()).is_none_or(|posted| posted.iter().any(is_long))
    }

    pub fn posted_count(&self) -> usize {
        self.posted.len()
    }

    /// Cancels the operation if it is a posted receive.
    pub fn cancel(&mut self, operations: &mut Operations, key: SlabKey) {
        if let Some(Stage::Posted) = operations.get(key).map(|operation| &operation.stage) {
            self.cancel_by_id(operations, Receive::Operation(key).id(operations));
        }
    }

    pub fn cancel_by_token(&mut self, operations: &mut Operations, token: Token) {
        self.cancel_by_id(operations, ReceiveId::Token(token));
    }

    fn cancel_by_id(&mut self, operations: &mut Operations, id: ReceiveId) {
        if let Some(receive) = self.posted.remove(id, |receive| receive.id(operations)) {
            receive.end(operations, Status::Cancelled);
        }
    }

    /// Ends the posted receives for whose named peer, if any, `affected` holds.
    pub fn end_posted(
        &mut self,
        operations: &mut Operations,
        status: &Status,
        affected: impl Fn(Option<Endpoint>) -> bool,
    ) {
        for receive in (self.posted).take_all(|receive| affected(receive.details(operations).0)) {
            receive.end(operations, status.clone());
        }
    }

    /// While a link cannot take new peers, a receive may be waiting in vain, unless its peer has been heard.
    pub fn set_fault(&mut self, Shared { peers, operations }: &mut Shared, fault: Option<Error>) {
        if let Some(error) = &fault {
            self.end_posted(operations, &Status::failed(error), |from| {
                may_be_new(peers, from)
            });
        }
        self.fault = fault;
    }

    /// The peer's whole eager messages can still be received: it may have sent them and ended.
    pub(super) fn on_peer_lost(&mut self, out: &mut Outbox) {
        self.pulls.forget(out.to);
        let Some(status) = out.peer.loss().map(Status::failed) else {
            return;
        };
        let lost = Some(out.to);
        self.assemblies.remove(out.to);
        // With no credit left, none of its frames takes the short path.
        self.unexpected.review_credit(out, 0);
        self.end_posted(out.operations, &status, |from| from == lost);
        out.operations.end_where(&status, |operation| {
            operation.peer == lost && matches!(operation.stage, Stage::Filling)
        });
    }

    /// `None` unless it is a receive that has matched.
    pub(super) fn describe(operation: &Operation, peer: &Peer) -> Option<Pending> {
        let (message, from) = (operation.message, peer.address().name);
        matches!(operation.stage, Stage::Filling | Stage::Pulling(..))
            .then_some(Pending::Receiving { message, from })
    }

    pub(super) fn describe_posted(
        &self,
        shared: &Shared,
    ) -> impl Iterator<Item = (Pending, Option<Token>)> {
        self.posted.iter().map(|(pattern, receive)| {
            let (from, room, token) = receive.details(&shared.operations);
            let from = from.map(|from| shared.peers[from].address().name);
            let posted = Pending::Posted {
                pattern,
                from,
                room,
            };
            (posted, token)
        })
    }
}

// Arrivals. The short path passes envelopes on as two words. As a struct they would go through memory.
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
        let (envelope, operations) = (self.attributed(envelope, from), &mut shared.operations);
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
        let (envelope, len) = (self.attributed(envelope, out.to), len - frame::SHORT_HEADER);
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
        let (peer, source) = (
            &mut peers[from],
            self.source_from_endpoint.then_some(from.0),
        );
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
    fn attributed(&self, envelope: Envelope, from: Endpoint) -> Envelope {
        let source = match self.source_from_endpoint {
            true => from.0,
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

    pub(super) fn on_short(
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
            this.match_short(out, this.attributed(envelope, out.to), payload);
            Ok(())
        })
    }

    pub(super) fn on_first(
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
        message.envelope = self.attributed(message.envelope, out.to);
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
    pub(super) fn destination(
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
            let envelope = self.attributed(message.envelope, out.to);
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
    pub(super) fn on_more(&mut self, out: &mut Outbox, payload: Payload) -> Handled {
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

    pub(super) fn on_rts(&mut self, out: &mut Outbox, mut message: Message, rts: Rts) -> Handled {
        self.check_between_messages(out.to)?;
        message.envelope = self.attributed(message.envelope, out.to);
        match self.match_posted(out, message.envelope) {
            Some(receive) => self.pulls.start(out, (receive, true), message, rts),
            None => _ = self.unexpected.keep(out, message, Body::Rts(rts)),
        }
        // A sender that was refused credit asks no more, so this is its only sign of life.
        self.unexpected.review_credit(out, 0);
        Ok(())
    }

    pub(super) fn on_late(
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

    pub(super) fn on_retract(&mut self, out: &mut Outbox, send: SlabKey) -> Handled {
        self.check_between_messages(out.to)?;
        self.unexpected.retract(out, send);
        Ok(())
    }
}
