//! Receives, and matching them with the messages that wait.

mod arrivals;

use std::ops::RangeInclusive;

use super::frame::Frame;
use super::posted::{Posted, Receive, ReceiveId};
use super::rendezvous::{Direct, Pulls};
use super::unexpected::{Body, UnexpectedMessages};
use crate::datatype::{BlockMut, Buffer};
use crate::link::Links;
use crate::proto::peer::{Operation, Operations, Outbox, Peer, Peers, Settles, Shared, Stage};
use crate::proto::snapshot::Pending;
use crate::types::completion::{Request, Started, Status, Token};
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::envelope::{Message, Pattern};
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// So many messages of these lengths take a microsecond or more to send between distant cores.
const LEAST_RUN: usize = 12;
const RUN_ROOMS: RangeInclusive<usize> = 128..=16 << 10;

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
    /// Whether a message's source is its peer's serial number, whatever the sender says.
    numbers_sources: bool,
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

// `from` is the peer that a pattern names, if it names one.
impl Receiver {
    pub(super) fn new(direct: Direct, budget: usize, numbers_sources: bool) -> Self {
        Self {
            posted: Posted::default(),
            unexpected: UnexpectedMessages::new(budget),
            pulls: Pulls::new(direct),
            assemblies: EndpointMap::default(),
            sought: None,
            fault: None,
            numbers_sources,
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

    /// Whether many receives of a few lines each await one peer, to judge by the first and the last of them.
    pub fn awaits_run(&self, operations: &Operations) -> bool {
        let Some([(_, first), .., (_, last)]) =
            (self.posted.in_order()).and_then(|posted| posted.get(..LEAST_RUN))
        else {
            return false;
        };
        let (from, room, _) = first.details(operations);
        from.is_some() && from == last.details(operations).0 && RUN_ROOMS.contains(&room)
    }

    pub fn has_fault(&self) -> bool {
        self.fault.is_some()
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
