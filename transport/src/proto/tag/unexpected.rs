//! Messages that came before their receives, and the budget that they use.
//!
//! One that will never be received is declined: its context is gone or revoked, its sender has
//! retracted it, or the worker closes.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::frame::{Cts, Frame, Rts};
use super::matching::UnexpectedQueue;
use crate::datatype::copy_bytes;
use crate::proto::frame::{Handled, kind};
use crate::proto::peer::credit::{self, Budget};
use crate::proto::peer::{Outbox, Peers, Settles, Shared};
use crate::proto::snapshot::UnexpectedInfo;
use crate::types::completion::Matched;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message, Pattern, Revocation};
use crate::types::observer::Backlog;
use crate::types::slab::{Slab, SlabKey};

/// Payload of up to this length waits without an allocation.
pub(super) const INLINE_PAYLOAD: usize = 64;
type Bytes = SmallVec<[u8; INLINE_PAYLOAD]>;

pub(super) enum Body {
    /// The bytes so far, and the send if it is synchronous.
    Eager(Bytes, Option<SlabKey>),
    Rts(Rts),
}

pub(super) struct Unexpected {
    pub message: Message,
    pub from: Endpoint,
    pub body: Body,
}

impl Unexpected {
    /// Its send, if that ends only with a receive.
    #[inline(always)]
    fn waiting_send(&self) -> Option<SlabKey> {
        match &self.body {
            Body::Eager(_, send) => *send,
            Body::Rts(rts) => Some(rts.send),
        }
    }
}

/// Calls that take an outbox need that of the message's sender.
pub(in crate::proto) struct UnexpectedMessages {
    /// Those that are in matching.
    queue: UnexpectedQueue,
    /// All that no receive has taken, including those that a probe has matched.
    messages: Slab<Unexpected>,
    /// Those in matching whose senders wait for the match, by the sender and the bits of its send.
    retractable: FxHashMap<(Endpoint, u64), SlabKey>,
    /// By context.
    revocations: FxHashMap<u64, Revocation>,
    /// A context that was last found not to be revoked, while the worker is not closing.
    unrevoked: Option<u64>,
    is_closing: bool,
    budget: Budget,
}

impl UnexpectedMessages {
    pub(super) fn new(budget: usize) -> Self {
        Self {
            queue: UnexpectedQueue::default(),
            messages: Slab::default(),
            retractable: FxHashMap::default(),
            revocations: FxHashMap::default(),
            unrevoked: None,
            is_closing: false,
            budget: Budget::new(budget),
        }
    }

    /// Whether none is in matching.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// A context whose messages may be given to [`Self::keep_short`].
    #[inline(always)]
    pub(super) fn wanted_context(&self) -> Option<u64> {
        self.unrevoked
    }

    /// Keeps a whole message of at most [`INLINE_PAYLOAD`] bytes. The caller holds its credit.
    #[inline(always)]
    pub(super) fn keep_short(&mut self, from: Endpoint, envelope: Envelope, payload: &[u8]) {
        let key = self.insert_inline(from, envelope, payload);
        self.queue.push(envelope, key);
    }

    /// The bytes are copied last, straight to their place: moving them there just after a copy
    /// would stall the processor.
    #[inline(always)]
    fn insert_inline(&mut self, from: Endpoint, envelope: Envelope, payload: &[u8]) -> SlabKey {
        let len = payload.len();
        let (key, kept) = self.messages.insert_and_get(Unexpected {
            message: Message { envelope, len },
            from,
            body: Body::Eager(Bytes::from_buf_and_len([0; INLINE_PAYLOAD], len), None),
        });
        if let Body::Eager(bytes, _) = &mut kept.body {
            copy_bytes(payload, bytes);
        }
        key
    }

    /// Keeps an eager message, of which `payload` is the start.
    #[inline(always)]
    pub(super) fn keep_eager(
        &mut self,
        out: &mut Outbox,
        message: Message,
        synchronous: Option<SlabKey>,
        payload: &[u8],
    ) -> SlabKey {
        out.peer.receive_credit.hold(credit::cost(message.len));
        if message.len <= INLINE_PAYLOAD && payload.len() == message.len && synchronous.is_none() {
            let key = self.insert_inline(out.to, message.envelope, payload);
            return self.enqueue(out, message.envelope, key);
        }
        let mut bytes = Bytes::with_capacity(message.len);
        bytes.extend_from_slice(payload);
        self.keep(out, message, Body::Eager(bytes, synchronous))
    }

    #[inline(always)]
    pub(super) fn keep(&mut self, out: &mut Outbox, message: Message, body: Body) -> SlabKey {
        let from = out.to;
        let (key, kept) = self.messages.insert_and_get(Unexpected {
            message,
            from,
            body,
        });
        if let Some(send) = kept.waiting_send() {
            self.retractable.insert((from, send.to_bits()), key);
        }
        self.enqueue(out, message.envelope, key)
    }

    #[inline(always)]
    fn enqueue(&mut self, out: &mut Outbox, envelope: Envelope, key: SlabKey) -> SlabKey {
        if self.unrevoked != Some(envelope.context) && self.is_unwanted(key) {
            self.decline(out, key);
        } else {
            self.queue.push(envelope, key);
        }
        key
    }

    /// Adds the next bytes of an eager message, unless that has been declined.
    pub(super) fn append(&mut self, key: SlabKey, payload: &[u8]) {
        if let Some(Body::Eager(bytes, _)) = self.messages.get_mut(key).map(|kept| &mut kept.body) {
            bytes.extend_from_slice(payload);
        }
    }

    /// Gives an RTS its late payload and lets its send end, unless it has been matched or declined, which
    /// its sender then hears. Returns whether it did.
    pub(super) fn fill_in(
        &mut self,
        out: &mut Outbox,
        send: SlabKey,
        payload: &[u8],
    ) -> Handled<bool> {
        let Some(&key) = self.retractable.get(&(out.to, send.to_bits())) else {
            return Ok(false);
        };
        let (kept, len) = (&self.messages[key], payload.len());
        if !matches!(kept.body, Body::Rts(_)) || kept.message.len != len {
            return Err("a late payload that fits no offer");
        }
        self.forbid_retraction(key);
        self.messages[key].body = Body::Eager(Bytes::from_slice(payload), None);
        out.peer.receive_credit.hold(credit::cost(len));
        let cts = Cts {
            has_all: true,
            ..Cts::plain(send, SlabKey::from_bits(0), len)
        };
        out.queue_control(Frame::Cts(cts).header(), Settles::Nothing);
        Ok(true)
    }

    /// The oldest message that `pattern` accepts.
    pub fn peek(&mut self, pattern: Pattern) -> Option<Message> {
        Some(self.messages[self.queue.peek(pattern)?].message)
    }

    /// Takes that message out of matching, for a receive that follows at once.
    #[inline(always)]
    pub fn take(&mut self, pattern: Pattern) -> Option<SlabKey> {
        // Without this test the search's hash would be computed for an empty queue too.
        if self.queue.is_empty() {
            return None;
        }
        self.queue.take(pattern)
    }

    /// As [`Self::take`], if [`Self::take_whole`] will accept the message.
    #[inline(always)]
    pub fn take_if_whole(&mut self, pattern: Pattern, room: usize) -> Option<SlabKey> {
        if self.queue.is_empty() {
            return None;
        }
        let kept = &self.messages[self.queue.peek(pattern)?];
        matches!(&kept.body, Body::Eager(bytes, None) if kept.message.len <= room.min(bytes.len()))
            .then(|| self.queue.take(pattern))?
    }

    /// Takes that message out of matching, for a receive that follows at any time.
    pub fn reserve(&mut self, pattern: Pattern) -> Option<Matched> {
        let key = self.queue.take(pattern)?;
        if !self.retractable.is_empty() {
            self.forbid_retraction(key);
        }
        Some(Matched(key))
    }

    #[inline(always)]
    pub fn message(&self, key: SlabKey) -> Message {
        self.messages[key].message
    }

    /// Gives `copy` the bytes of a message that is out of matching, and drops it, if they are all
    /// here, they fit `room`, and its sender waits for nothing. Returns it with its sender, for
    /// whom credit may now be queued.
    #[inline(always)]
    pub fn take_whole(
        &mut self,
        shared: &mut Shared,
        key: SlabKey,
        room: usize,
        copy: impl FnOnce(&[u8]),
    ) -> Option<(Message, Endpoint)> {
        let kept @ &Unexpected { message, from, .. } = &self.messages[key];
        match &kept.body {
            Body::Eager(bytes, None) if message.len <= room.min(bytes.len()) => copy(bytes),
            _ => return None,
        }
        self.messages.discard(key);
        if shared.peers[from]
            .receive_credit
            .release(credit::cost(message.len))
        {
            self.review_credit_of(shared, from);
        }
        Some((message, from))
    }

    pub(super) fn sender_of(&self, key: SlabKey) -> Endpoint {
        self.messages[key].from
    }

    /// Takes a message that is out of matching, and gives back its credit.
    pub(super) fn remove(&mut self, out: &mut Outbox, key: SlabKey) -> Unexpected {
        self.forbid_retraction(key);
        let kept = self.messages.remove(key).expect("an unexpected message");
        if let Body::Eager(..) = kept.body
            && out
                .peer
                .receive_credit
                .release(credit::cost(kept.message.len))
        {
            self.review_credit(out, 0);
        }
        kept
    }

    fn forbid_retraction(&mut self, key: SlabKey) {
        let kept = &self.messages[key];
        if let Some(send) = kept.waiting_send() {
            self.retractable.remove(&(kept.from, send.to_bits()));
        }
    }

    /// Out of line, so that the short path builds no outbox.
    #[inline(never)]
    fn review_credit_of(&mut self, shared: &mut Shared, from: Endpoint) {
        self.review_credit(&mut shared.outbox(from), 0);
    }

    /// Grants a sender what is due, or takes back what a lost one did not spend. `wanted` is the
    /// cost that it waits for, or 0.
    #[inline(never)]
    pub fn review_credit(&mut self, out: &mut Outbox, wanted: usize) {
        if out.peer.is_lost() {
            return self.budget.close(&mut out.peer.receive_credit);
        }
        let bytes = self.budget.review(&mut out.peer.receive_credit, wanted);
        if bytes > 0 {
            out.queue_control(Frame::Grant { bytes }.header(), Settles::Nothing);
        }
    }

    pub(super) fn on_ask(&mut self, out: &mut Outbox, cost: usize) -> Handled {
        if out.peer.has_control_of(kind::REPLY) {
            return Err("it asked for credit again before the answer");
        }
        self.review_credit(out, cost);
        let refused = !out.peer.receive_credit.covers(cost);
        out.queue_control(Frame::Reply { refused }.header(), Settles::Nothing);
        Ok(())
    }

    pub(super) fn retract(&mut self, out: &mut Outbox, send: SlabKey) {
        if let Some(&key) = self.retractable.get(&(out.to, send.to_bits())) {
            self.queue.remove(key);
            self.decline(out, key);
        }
    }

    fn revocation_of(&self, envelope: Envelope) -> Option<&Revocation> {
        (self.revocations.get(&envelope.context))
            .filter(|revocation| (revocation.covers)(envelope.tag))
    }

    /// Remembers a context of which nothing is unwanted.
    #[inline(never)]
    fn is_unwanted(&mut self, key: SlabKey) -> bool {
        let envelope = self.messages[key].message.envelope;
        if !self.is_closing && !self.revocations.contains_key(&envelope.context) {
            self.unrevoked = Some(envelope.context);
            return false;
        }
        self.is_closing || self.revocation_of(envelope).is_some()
    }

    /// Drops a message that is out of matching, and tells its sender if that one waits.
    #[cold]
    fn decline(&mut self, out: &mut Outbox, key: SlabKey) {
        let kept = self.remove(out, key);
        if let Some(send) = kept.waiting_send() {
            let revocation = self.revocation_of(kept.message.envelope);
            let code = revocation.map_or(0, |revocation| revocation.code);
            out.queue_control(Frame::Declined { send, code }.header(), Settles::Nothing);
        }
    }

    /// Returns whether there were any.
    fn decline_all(&mut self, shared: &mut Shared, keys: &[SlabKey]) -> bool {
        for &key in keys {
            self.decline(&mut shared.outbox(self.sender_of(key)), key);
        }
        !keys.is_empty()
    }

    /// Declines the waiting messages of a context that is gone. Returns whether there were any.
    pub fn drop_context(&mut self, shared: &mut Shared, context: u64) -> bool {
        let orphans = self.queue.take_from(context, |_| true);
        self.decline_all(shared, &orphans)
    }

    /// Replaces the context's revocation. Returns whether that has declined a waiting message.
    pub fn revoke(
        &mut self,
        shared: &mut Shared,
        context: u64,
        revocation: Option<Revocation>,
    ) -> bool {
        let Some(revocation) = revocation else {
            self.revocations.remove(&context);
            return false;
        };
        self.revocations.insert(context, revocation);
        self.unrevoked = None;
        let orphans = self
            .queue
            .take_from(context, |tag| (revocation.covers)(tag));
        self.decline_all(shared, &orphans)
    }

    /// Declines a message that [`Self::reserve`] has given, unless the worker's closing has.
    pub fn discard(&mut self, shared: &mut Shared, Matched(key): Matched) -> Option<Endpoint> {
        let from = self.messages.get(key)?.from;
        self.decline(&mut shared.outbox(from), key);
        Some(from)
    }

    /// Whether a message that [`Self::reserve`] has given is still there.
    pub fn holds(&self, Matched(key): &Matched) -> bool {
        self.messages.get(*key).is_some()
    }

    /// Declines those of a peer's messages in matching whose sends wait for a receive.
    pub fn decline_waiting_sends(&mut self, out: &mut Outbox) {
        let waiting = (self.retractable.iter()).filter(|((from, _), _)| *from == out.to);
        for key in Vec::from_iter(waiting.map(|(_, &key)| key)) {
            self.queue.remove(key);
            self.decline(out, key);
        }
    }

    /// Declines all of a peer's messages in matching. Their source must be its serial number.
    pub fn decline_peer(&mut self, out: &mut Outbox) {
        self.decline_waiting_sends(out);
        let only_source = |source| Envelope {
            source,
            ..Envelope::default()
        };
        let pattern = Pattern::masked(only_source(out.peer.serial), only_source(u32::MAX));
        while out.peer.receive_credit.holds_any()
            && let Some(key) = self.take(pattern)
        {
            self.decline(out, key);
        }
    }

    /// Declines a lost peer's messages if all have negative tags. Those are reached only by way of another.
    pub fn decline_orphans(&mut self, out: &mut Outbox) {
        let of = |source, tag| Envelope {
            context: 0,
            source,
            tag,
        };
        let others = Pattern::masked(of(out.peer.serial, 0), of(u32::MAX, i32::MIN));
        if out.peer.receive_credit.holds_any() && self.peek(others).is_none() {
            self.decline_peer(out);
        }
    }

    /// Declines every message, now or later.
    pub fn close(&mut self, shared: &mut Shared) {
        (self.queue, self.unrevoked, self.is_closing) = (UnexpectedQueue::default(), None, true);
        let orphans: Vec<_> = self.messages.iter().map(|(key, _)| key).collect();
        self.decline_all(shared, &orphans);
    }

    fn describe(&self, peers: &Peers, key: SlabKey, is_reserved: bool) -> UnexpectedInfo {
        let kept = &self.messages[key];
        UnexpectedInfo {
            message: kept.message,
            from: peers[kept.from].address().name,
            holds_up_sender: kept.waiting_send().is_some(),
            is_reserved,
        }
    }

    /// `None` if no message waits. Its cost follows their number.
    pub fn backlog(&self) -> Option<Backlog> {
        if self.is_empty() {
            return None;
        }
        let (mut messages, mut bytes, mut leader, mut lead) = (0, 0, None, 0usize);
        for (_, kept) in self.messages.iter() {
            messages += 1;
            if let Body::Eager(..) = kept.body {
                bytes += credit::cost(kept.message.len);
            }
            // Boyer and Moore's vote.
            leader = leader.filter(|_| lead > 0).or(Some(kept.from));
            lead = if leader == Some(kept.from) {
                lead + 1
            } else {
                lead - 1
            };
        }
        leader.map(|sender| Backlog {
            messages,
            bytes,
            sender,
        })
    }

    /// The oldest first, and then those that a probe has reserved.
    pub fn describe_all(&mut self, peers: &Peers) -> Vec<UnexpectedInfo> {
        let unmatched = self.queue.all();
        let in_matching: FxHashSet<_> = unmatched.iter().map(|key| key.index()).collect();
        let reserved =
            (self.messages.iter()).filter(|(key, _)| !in_matching.contains(&key.index()));
        (unmatched
            .iter()
            .map(|&key| self.describe(peers, key, false)))
        .chain(reserved.map(|(key, _)| self.describe(peers, key, true)))
        .collect()
    }

    /// Those of one context that are in matching, the oldest first.
    pub fn describe_context(&mut self, peers: &Peers, context: u64) -> Vec<UnexpectedInfo> {
        let found = self.queue.find_in(context).into_iter();
        found
            .map(|(_, key)| self.describe(peers, key, false))
            .collect()
    }

    /// The payload that waits.
    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        let bytes = |(_, kept): (_, &Unexpected)| match &kept.body {
            Body::Eager(bytes, _) => bytes.len(),
            Body::Rts(_) => 0,
        };
        self.messages.iter().map(bytes).sum()
    }
}
