//! Tagged messages. `from` is the peer that a pattern names, if it names one.

use super::progress::Engine;
use crate::datatype::{Block, BlockMut, Buffer};
use crate::link::Links;
use crate::proto::dispatch::Dispatcher;
use crate::proto::peer::{credit, outcome};
use crate::proto::snapshot::UnexpectedInfo;
use crate::proto::tag::{self, UnexpectedMessages};
use crate::types::completion::{Matched, Request, SendMode, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message, Pattern, Revocation};
use crate::types::error::Error;
use crate::types::slab::SlabKey;

impl<L: Links> Engine<L> {
    /// As [`Engine::try_send`], for a payload that shares a cache line with its header.
    #[inline(always)]
    pub fn try_send_tiny(&mut self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        let (shared, link) = (&mut self.inner.shared, &mut self.lanes.link);
        tag::try_send_tiny(shared, link, to, envelope, block)
    }

    /// As [`Engine::try_send`], for a block and a peer that is reached through a ring.
    #[inline(always)]
    pub fn try_send_to_ring(&mut self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        let (shared, link) = (&mut self.inner.shared, &mut self.lanes.link);
        tag::try_send_to_ring(shared, link, to, envelope, block)
    }

    /// Sends a short message if that can be done at once, with no request.
    #[inline(always)]
    pub fn try_send(&mut self, to: Endpoint, envelope: Envelope, buffer: &mut Buffer) -> bool {
        let (shared, link) = (&mut self.inner.shared, &mut self.lanes.link);
        tag::try_send(shared, link, to, envelope, buffer)
    }

    pub fn send(
        &mut self,
        to: Endpoint,
        envelope: Envelope,
        mut buffer: Buffer,
        mode: SendMode,
        token: Option<Token>,
    ) -> Started {
        let len = buffer.len();
        if mode == SendMode::Standard && self.try_send(to, envelope, &mut buffer) {
            return Started::Finished(Status::Done(Message { envelope, len }));
        }
        let out = &mut self.inner.shared.outbox(to);
        let send = self.inner.tag.sender.start(out, envelope, buffer, mode);
        self.launch(to, send, token)
    }

    /// For a caller that may send for long with no poll. Once its credit is spent the next grant has usually come, and
    /// reading that costs less than queueing sends. Completions wait for the next poll.
    pub fn look_for_credit(&mut self, to: Endpoint, len: usize) {
        let peer = &self.inner.shared.peers[to];
        if peer.is_clear()
            && peer.lane().is_immediate()
            && !peer.send_credit.covers(credit::cost(len))
        {
            self.progress(|_, _| false);
        }
    }

    /// Posts a receive, if no message waits and that needs no call to anything.
    #[inline(always)]
    pub fn try_post(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) -> bool {
        let (peers, link) = (&self.inner.shared.peers, &self.lanes.link);
        (self.inner.tag.receiver).try_post(peers, link, pattern, from, block, token)
    }

    /// As [`Engine::receive`] for a block of bytes. Returns the message if the receive is done at
    /// once; any other end comes as a completion.
    #[inline(always)]
    pub fn receive_block(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) -> Option<Message> {
        let (receiver, shared) = (&mut self.inner.tag.receiver, &mut self.inner.shared);
        let Some(key) = receiver.unexpected.take(pattern) else {
            receiver.post_block(shared, pattern, from, block, token);
            self.expect(from);
            return None;
        };
        if let Some((message, sender)) = receiver.unexpected.take_whole(
            shared,
            key,
            block.len(),
            #[inline(always)]
            |bytes| block.write(bytes),
        ) {
            self.send_freed_credit(sender);
            return Some(message);
        }
        let status = self
            .receive_unexpected(key, block.into(), Some(token))
            .finished()?;
        self.inner.shared.operations.complete(token, status);
        None
    }

    pub fn receive(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        if let Some(key) = self.inner.tag.receiver.unexpected.take(pattern) {
            return self.receive_unexpected(key, buffer, token);
        }
        self.expect(from);
        (self.inner.tag.receiver).post(&mut self.inner.shared, pattern, from, buffer, token)
    }

    pub fn receive_matched(
        &mut self,
        matched: Matched,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        self.receive_unexpected(matched.0, buffer, token)
    }

    /// As [`Engine::receive_matched`], if the message is all here and fits the block.
    #[inline(always)]
    pub fn try_receive_matched(&mut self, matched: &Matched, block: BlockMut) -> Option<Message> {
        let (unexpected, shared) = (
            &mut self.inner.tag.receiver.unexpected,
            &mut self.inner.shared,
        );
        let (message, sender) =
            unexpected.take_whole(shared, matched.0, block.len(), |bytes| block.write(bytes))?;
        self.send_freed_credit(sender);
        Some(message)
    }

    /// Gives `take` the bytes of a matched message and drops it, if they are all here.
    #[inline(always)]
    pub fn try_read_matched(&mut self, matched: &Matched, take: impl FnOnce(&[u8])) -> bool {
        let (receiver, shared) = (&mut self.inner.tag.receiver, &mut self.inner.shared);
        let taken = (receiver.unexpected).take_whole(shared, matched.0, usize::MAX, take);
        taken
            .map(|(_, sender)| self.send_freed_credit(sender))
            .is_some()
    }

    /// Receives the oldest waiting message that `pattern` accepts, if it is all here and fits the block.
    #[inline(always)]
    pub fn try_receive(&mut self, pattern: Pattern, block: BlockMut) -> Option<Message> {
        let (unexpected, shared) = (
            &mut self.inner.tag.receiver.unexpected,
            &mut self.inner.shared,
        );
        let key = unexpected.take_if_whole(pattern, block.len())?;
        let (message, sender) =
            unexpected.take_whole(shared, key, block.len(), |bytes| block.write(bytes))?;
        self.send_freed_credit(sender);
        Some(message)
    }

    /// Whether it can still be received. Closing the worker declines it.
    pub fn holds_matched(&self, matched: &Matched) -> bool {
        self.inner.tag.receiver.unexpected.holds(matched)
    }

    /// Declines a matched message.
    pub fn discard_matched(&mut self, matched: Matched) {
        if let Some(sender) =
            (self.inner.tag.receiver.unexpected).discard(&mut self.inner.shared, matched)
        {
            self.send_freed_credit(sender);
        }
    }

    #[inline(always)]
    pub fn message_of(&self, matched: &Matched) -> Message {
        self.inner.tag.receiver.unexpected.message(matched.0)
    }

    #[inline(never)]
    fn receive_unexpected(
        &mut self,
        key: SlabKey,
        mut buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        let (receiver, shared) = (&mut self.inner.tag.receiver, &mut self.inner.shared);
        let unpack = |bytes: &[u8]| buffer.unpack(0, bytes);
        if let Some((message, sender)) =
            receiver
                .unexpected
                .take_whole(shared, key, usize::MAX, unpack)
        {
            self.send_freed_credit(sender);
            return Started::Finished(outcome(message, &buffer));
        }
        let (receive, sender) = receiver.join(shared, key, buffer);
        self.send_queued(sender);
        self.inner.shared.operations.hand_over(receive, token)
    }

    #[inline(always)]
    fn expect(&mut self, from: Option<Endpoint>) {
        if let Some(from) = from {
            self.lanes.link.expect(from);
        }
    }

    /// The oldest waiting message that `pattern` accepts.
    #[inline(always)]
    pub fn probe(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
    ) -> Result<Option<Message>, Error> {
        self.probe_with(pattern, from, UnexpectedMessages::peek)
    }

    /// As [`Engine::probe`], but takes the message out of matching.
    #[inline(always)]
    pub fn probe_and_match(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
    ) -> Result<Option<Matched>, Error> {
        self.probe_with(pattern, from, UnexpectedMessages::reserve)
    }

    #[inline(always)]
    fn probe_with<T>(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
        search: impl FnOnce(&mut UnexpectedMessages, Pattern) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        self.expect(from);
        (self.inner.tag.receiver).probe(&self.inner.shared.peers, pattern, from, search)
    }

    /// Ends a receive or a send that has not matched. Anything else goes on.
    pub fn cancel(&mut self, Request(key): Request) {
        let Dispatcher { shared, tag, .. } = &mut self.inner;
        tag.receiver.cancel(&mut shared.operations, key);
        if let Some(to) = tag.sender.retract(shared, key) {
            self.gather_queued(to);
        }
    }

    /// Cancels the receive that was started with `token`, unless it has matched.
    pub fn cancel_receive(&mut self, token: Token) {
        (self.inner.tag.receiver).cancel_by_token(&mut self.inner.shared.operations, token);
    }

    /// Drops the waiting messages of a context that is gone.
    pub fn drop_context(&mut self, context: u64) {
        if (self.inner.tag.receiver.unexpected).drop_context(&mut self.inner.shared, context) {
            self.serve_busy_peers();
        }
    }

    /// Replaces the context's revocation. It applies to the messages that wait already, too.
    pub fn set_revocation(&mut self, context: u64, revocation: Option<Revocation>) {
        if (self.inner.tag.receiver.unexpected).revoke(&mut self.inner.shared, context, revocation)
        {
            self.serve_busy_peers();
        }
    }

    /// The messages of one context that wait for a receive, the oldest first.
    pub fn unmatched_in(&mut self, context: u64) -> Vec<UnexpectedInfo> {
        (self.inner.tag.receiver.unexpected).describe_context(&self.inner.shared.peers, context)
    }

    /// The payload that waits for receives.
    #[cfg(test)]
    pub fn unexpected_bytes(&self) -> usize {
        self.inner.tag.receiver.unexpected.bytes()
    }
}
