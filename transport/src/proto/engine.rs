//! The worker's calls. Each goes to its protocol, and the protocols then take turns on the link.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rucx_params::{Config, LinkKind};

use super::dispatch::{Arrivals, Dispatcher, RmaArrivals};
use super::lanes::{Failover, Lanes};
use super::peer::{Operation, Outbox, Shared, Stage, Step, outcome};
use super::rma::{Access, Observer, Place, ScopeId, ScopedAccess};
use super::select::{Data, ProtocolTable, Tuning};
use super::snapshot::{Snapshot, UnexpectedInfo};
use super::stream::{Chunk, ReadEnd};
use super::tag::{self, Options, UnexpectedMessages};
use crate::datatype::{Block, BlockMut, Buffer};
use crate::link::{FULL_ROUND, Links, Purpose};
use crate::memory::{MappedRange, MemoryHandle};
use crate::types::address::Address;
use crate::types::completion::{Matched, Request, SendMode, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message, Pattern, Revocation};
use crate::types::error::Error;
use crate::types::periodic::Periodic;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Choice, Stats};

/// How often the link's slow work is done. It bounds how late a new peer is noticed.
const LINK_INTERVAL: Duration = Duration::from_micros(250);
/// A peer that leaves a transfer untouched this long is taken to be computing.
const PATIENCE: Duration = Duration::from_micros(50);
/// Data frames for one peer before the other peers, and arriving frames, get their turn.
const BURST: usize = 64;

/// Which protocols get a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turns {
    All,
    /// No operation of another protocol is touched, so no custom layout is called or dropped.
    RmaOnly,
}

pub(crate) struct Engine<L> {
    lanes: Lanes<L>,
    inner: Dispatcher,
    tuning: Tuning,
    may_pin: bool,
    /// The least room of a receive that was left to the progress thread and may not have ended.
    aided_room: Option<usize>,
    /// The request to close, once made.
    closing: Option<SlabKey>,
    link_timers: Periodic,
    stall_check: Periodic,
}

// Progress.
impl<L: Links> Engine<L> {
    pub fn new(link: L, config: &Config, tuning: Tuning, options: Options) -> Self {
        Self {
            lanes: Lanes::new(link),
            inner: Dispatcher::new(config, options),
            tuning,
            may_pin: config.single_copy,
            aided_room: None,
            closing: None,
            link_timers: Periodic::default(),
            stall_check: Periodic::default(),
        }
    }

    pub fn link(&mut self) -> &mut L {
        &mut self.lanes.link
    }

    /// Handles what has arrived and sends what can leave. Returns how much happened. `shortcut`
    /// may take the completion of a receive that is done, and returns whether it did.
    #[inline(always)]
    pub fn progress(&mut self, shortcut: impl FnMut(Token, Message) -> bool) -> usize {
        let frames = if self.lanes.link.has_only_rings() {
            (self.lanes.link).poll_rings(&mut Arrivals(&mut self.inner, shortcut))
        } else {
            self.poll_all_links(shortcut)
        };
        if self.inner.shared.peers.busy().is_empty() {
            return frames;
        }
        frames + self.serve_busy_peers()
    }

    /// Whether a few loads show that [`Engine::progress`] would do nothing, and no completion waits.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        self.inner.shared.peers.busy().is_empty()
            && !self.has_completions()
            && self.lanes.link.is_idle()
    }

    /// Whether many receives of a few lines each await one peer.
    pub fn awaits_run(&self) -> bool {
        (self.inner.tag.receiver).awaits_run(&self.inner.shared.operations)
    }

    /// Whether a message waits for a receive.
    #[inline(always)]
    pub fn has_unexpected(&self) -> bool {
        !self.inner.tag.receiver.unexpected.is_empty()
    }

    /// Whether some probe would find a message or an error.
    pub fn may_answer_probes(&self) -> bool {
        self.has_unexpected()
            || self.inner.shared.peers.has_lost_any()
            || self.inner.tag.receiver.has_fault()
    }

    /// Out of line, so that a job on one host keeps its poll in registers.
    #[inline(never)]
    fn poll_all_links(&mut self, shortcut: impl FnMut(Token, Message) -> bool) -> usize {
        self.lanes.poll(&mut Arrivals(&mut self.inner, shortcut))
    }

    /// Does whatever is due at `now`. Call it every few microseconds while waiting.
    pub fn run_timers(&mut self, now: Instant) {
        self.inner.catch_up();
        if self.link_timers.is_due(now, LINK_INTERVAL) {
            let fault = (self.lanes).run_timers(now, &mut Arrivals(&mut self.inner, |_, _| false));
            (self.inner.tag.receiver).set_fault(&mut self.inner.shared, fault.err());
            while let Some(peer) = self.inner.shared.peers.next_unwatched(now) {
                if !self.lanes.link.watches(peer) && self.closing.is_none() {
                    self.open_path(peer, Turns::All);
                }
            }
        }
        if self.stall_check.is_due(now, PATIENCE) {
            for &busy in self.inner.shared.peers.busy() {
                self.inner.tag.check_for_stalls(busy);
            }
        }
        self.sever();
        self.finish_closing();
    }

    /// Tells whether other threads take turns with this one on its core.
    pub fn set_core_shared(&mut self, is_shared: bool) {
        self.inner.tag.receiver.pulls.is_core_shared = is_shared;
    }

    /// Makes the next [`Engine::run_timers`] reach the link, which has reported work.
    pub fn hasten_link(&mut self) {
        self.link_timers = Periodic::default();
    }

    /// Runs the timers and makes progress on the progress thread, which must not call the program's
    /// code. While a custom layout might, it serves remote memory access alone.
    pub fn progress_in_background(&mut self, now: Instant) -> usize {
        let operations = &self.inner.shared.operations;
        let suits = |operation: &Operation| operation.buffer.suits_progress_thread();
        if !Buffer::any_is_custom() || operations.iter().all(suits) {
            self.run_timers(now);
            return self.progress(|_, _| false);
        }
        // The program's own next call meets a fault again, and reports it.
        let _ = (self.lanes).run_timers(now, &mut RmaArrivals(&mut self.inner));
        let mut events = self.lanes.poll(&mut RmaArrivals(&mut self.inner));
        for index in 0..self.inner.shared.peers.busy().len() {
            let to = self.inner.shared.peers.busy()[index];
            events += self.take_turns(to, Turns::RmaOnly);
            events += usize::from(self.inner.shared.writer(to, &mut self.lanes).transmit());
        }
        events
    }

    #[inline(never)]
    fn serve_busy_peers(&mut self) -> usize {
        self.sever();
        let (mut steps, mut index) = (0, 0);
        while let Some(&to) = self.inner.shared.peers.busy().get(index) {
            steps += self.send_queued(to);
            let out = &mut self.inner.shared.writer(to, &mut self.lanes);
            if self.inner.tag.receiver.pulls.poll_read(out) {
                steps += 1 + out.send_control();
            }
            match self.has_work_for(to) {
                true => index += 1,
                false => self.inner.shared.peers.retire_busy(index),
            }
        }
        steps
    }

    /// Sends what is queued for a peer, as far as the link has room. Returns how much happened.
    fn send_queued(&mut self, to: Endpoint) -> usize {
        let steps = self.take_turns(to, Turns::All);
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        steps + usize::from(out.transmit()) + out.let_departed_go()
    }

    /// As [`Engine::send_queued`], but lets the link gather the frames with those of the next calls.
    fn gather_queued(&mut self, to: Endpoint) {
        self.take_turns(to, Turns::All);
        (self.inner.shared.writer(to, &mut self.lanes)).let_departed_go();
    }

    /// Sends the credit that a receive or read may have freed.
    #[inline(always)]
    fn send_freed_credit(&mut self, to: Endpoint) {
        if self.inner.shared.peers[to].has_control() {
            self.send_queued(to);
        }
    }

    /// Sends the peer's control frames, and has the protocols take turns with their data frames.
    fn take_turns(&mut self, to: Endpoint, turns: Turns) -> usize {
        if !self.open_path(to, turns) {
            return 0;
        }
        let (tag, rma, stream) = (
            &mut self.inner.tag,
            &mut self.inner.rma,
            &mut self.inner.stream,
        );
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        out.follow_failover();
        if turns == Turns::RmaOnly {
            let moved = |_: &usize| rma.poll_send(out) == Step::Moved;
            return (0..BURST).take_while(moved).count();
        }
        tag.receiver.pulls.queue_cts(out);
        let mut steps = out.send_control();
        for frames in 0.. {
            if !(tag.sender.has_queued(to) || rma.has_queued(to) || stream.has_queued(to)) {
                out.mark_drained();
                break;
            } else if frames == BURST {
                break;
            }
            let mut turn = out.peer.turn;
            let step = turn.take(3, |protocol| match protocol {
                0 => tag.poll_send(out),
                1 => rma.poll_send(out),
                _ => stream.poll_send(out),
            });
            out.peer.turn = turn;
            if step == Step::NoRoom {
                steps += usize::from(tag.sender.pushes.bypass_full_lane(out));
            }
            if step != Step::Moved {
                break;
            }
            steps += 1;
            if tag.sender.pushes.take_end_of_turn() {
                steps += FULL_ROUND;
                break;
            }
        }
        steps + out.send_control()
    }

    fn open_path(&mut self, to: Endpoint, turns: Turns) -> bool {
        let peer = &mut self.inner.shared.peers[to];
        if peer.is_unopened() {
            match self.lanes.connect(to, peer.address()) {
                Ok(route) => peer.open(route.lane, ProtocolTable::new(&self.tuning, &route)),
                // Closing would end messages too. The program's next call gets the same answer.
                Err(_) if turns == Turns::RmaOnly => {}
                Err(cause) => {
                    let peer = peer.label();
                    self.inner
                        .close_path(to, &Error::Unreachable { peer, cause });
                }
            }
        }
        self.inner.shared.peers[to].is_open()
    }

    /// Takes back from the link the buffers of operations that have failed. It must come before the
    /// link's next write after the caller has learnt of the failure.
    #[inline]
    fn sever(&mut self) {
        while let Some(peer) = self.inner.shared.peers.next_severed() {
            self.lanes.disconnect(peer);
        }
    }

    /// Lets the first frames of a new operation leave, and gives it to its caller.
    fn launch(
        &mut self,
        to: Endpoint,
        queued: Result<SlabKey, Error>,
        token: Option<Token>,
    ) -> Started {
        let operation = match queued {
            Ok(operation) => operation,
            Err(error) => return Started::Finished(Status::Failed(Box::new(error))),
        };
        self.lanes.link.expect(to);
        self.gather_queued(to);
        self.inner.shared.operations.hand_over(operation, token)
    }

    fn has_work_for(&mut self, to: Endpoint) -> bool {
        self.inner.shared.peers[to].has_control()
            || self.inner.tag.has_work(to)
            || self.inner.rma.has_work(to)
            || self.inner.stream.has_queued(to)
            || (self.inner.shared.writer(to, &mut self.lanes)).is_gathering()
    }

    /// Whether something waits for a later call to send it.
    #[inline]
    pub fn has_work(&mut self) -> bool {
        (0..self.inner.shared.peers.busy().len())
            .any(|index| self.has_work_for(self.inner.shared.peers.busy()[index]))
    }

    /// Whether something that has been started would wait for a later call here.
    #[inline]
    pub fn needs_progress(&mut self) -> bool {
        self.inner.shared.operations.rendezvous_needs_sender()
            || self.has_work()
            || self.lanes.link.is_connecting()
            || self.aided_room.is_some() && self.aids_receive()
    }

    /// Has [`Engine::needs_progress`] count a receive with so much `room`, unless its message will arrive
    /// without. `from` is the peer that it names, if it names one.
    pub fn aid_receive(&mut self, from: Option<Endpoint>, room: usize) {
        let peer = from.map(|from| &self.inner.shared.peers[from]);
        let open = peer.filter(|peer| peer.is_open());
        if open.is_none_or(|peer| room >= peer.protocols().least_aided()) {
            self.aided_room = Some(self.aided_room.map_or(room, |least| least.min(room)));
        }
    }

    /// Receives are not told apart here, so any operation, or any receive as long, passes for that one.
    fn aids_receive(&mut self) -> bool {
        let (operations, receiver) = (&self.inner.shared.operations, &self.inner.tag.receiver);
        let may_last = |room| operations.under_way() > 0 || receiver.may_await(operations, room);
        self.aided_room = self.aided_room.filter(|&room| may_last(room));
        // The progress thread might have to keep every frame for the program.
        self.aided_room.is_some() && !Buffer::any_is_custom()
    }

    /// Whether a receive is posted, and the progress thread would not have to keep every frame for the program.
    pub fn can_fill_receives(&self) -> bool {
        self.inner.tag.receiver.posted_count() > 0 && !Buffer::any_is_custom()
    }

    /// How many requests have yet to end, watches aside.
    pub fn awaited(&self) -> usize {
        self.inner.tag.receiver.posted_count() + self.inner.shared.operations.under_way()
    }
}

// Tagged messages. `from` is the peer that a pattern names, if it names one.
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

// Streams.
impl<L: Links> Engine<L> {
    /// Writes a few bytes if that can be done at once, with no request.
    #[inline]
    pub fn try_write(&mut self, to: Endpoint, block: Block) -> bool {
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        self.inner.stream.write_end(to).try_write(out, block)
    }

    /// Ends once the buffer may be reused.
    pub fn write(&mut self, to: Endpoint, buffer: Buffer, token: Option<Token>) -> Started {
        let write =
            (self.inner.stream.write_end(to)).start(&mut self.inner.shared.outbox(to), buffer);
        self.launch(to, write, token)
    }

    /// Ends the stream after the earlier writes.
    pub fn finish_stream(&mut self, to: Endpoint, token: Option<Token>) -> Started {
        let end = (self.inner.stream.write_end(to)).finish(&mut self.inner.shared.outbox(to));
        self.launch(to, end, token)
    }

    /// Reads whole elements of `element` bytes. A read that is done with no bytes has found the
    /// end, unless it had no room.
    pub fn read(
        &mut self,
        from: Endpoint,
        buffer: Buffer,
        element: usize,
        waits_for_all: bool,
        token: Option<Token>,
    ) -> Started {
        let read = self.with_read_end(from, |end, out| {
            end.start(out, buffer, element, waits_for_all)
        });
        self.inner.shared.operations.hand_over(read, token)
    }

    /// The oldest unread bytes, as they lie; none at the stream's end.
    pub fn take_chunk(&mut self, from: Endpoint) -> Result<Option<Chunk>, Error> {
        self.with_read_end(from, ReadEnd::take_chunk)
    }

    /// Ends the read that was started with `token`. One that holds bytes is done with those.
    pub fn cancel_read(&mut self, from: Endpoint, token: Token) {
        self.with_read_end(from, |end, out| end.cancel(out, token));
    }

    fn with_read_end<R>(
        &mut self,
        from: Endpoint,
        call: impl FnOnce(&mut ReadEnd, &mut Outbox) -> R,
    ) -> R {
        let result = (self.inner.stream).read(&mut self.inner.shared.outbox(from), call);
        self.lanes.link.expect(from);
        self.send_freed_credit(from);
        result
    }

    /// The peers whose streams have unread bytes, or an end or failure that no read has met.
    pub fn readable(&mut self) -> &[Endpoint] {
        self.inner.stream.readable(&self.inner.shared.peers)
    }

    /// Whether a stream has become readable since the last such call.
    pub fn take_newly_readable(&mut self) -> bool {
        self.inner.stream.take_newly_readable()
    }

    #[cfg(test)]
    pub fn backlog(&mut self, from: Endpoint) -> usize {
        self.inner.stream.backlog(from)
    }
}

// Remote memory access.
impl<L: Links> Engine<L> {
    pub fn register(&mut self, range: MappedRange) -> SlabKey {
        self.inner.rma.register(range)
    }

    /// The engine touches the region's memory no more. Returns whether it was registered.
    pub fn deregister(&mut self, region: SlabKey) -> bool {
        self.inner.rma.deregister(region)
    }

    /// Lets peers' adapters reach memory, if the parameters allow that and the link can.
    pub fn pin(&mut self, purpose: Purpose) -> Option<MemoryHandle> {
        self.may_pin.then(|| self.lanes.link.pin(purpose))?
    }

    pub fn open_scope(&mut self) -> ScopeId {
        self.inner.rma.open_scope()
    }

    /// Its accesses go on, but no flush hears of their failure.
    pub fn close_scope(&mut self, scope: ScopeId) {
        self.inner.rma.close_scope(scope);
    }

    /// Sends a short put by a frame, if that can be done at once.
    #[inline]
    pub fn try_put(&mut self, to: Endpoint, scope: ScopeId, place: Place, from: Block) -> bool {
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        self.inner.rma.try_put(out, scope, place, from)
    }

    /// As [`Engine::access`] for a put, which often needs no request.
    pub fn put(
        &mut self,
        to: Endpoint,
        put: ScopedAccess,
        from: Buffer,
        token: Option<Token>,
    ) -> Started {
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        match (
            put.may_transfer(out, Data::of(&from)),
            put.access,
            from.block(0..from.len()),
        ) {
            (false, Access::Put(place), Some(block))
                if self.try_put(to, put.scope, place, block) => {}
            (true, ..) if self.inner.rma.copies_put(to, from.len()) => {
                match self.access(to, put, from.packed(), None) {
                    Started::Pending(request) => self.detach(request),
                    finished => return finished,
                }
            }
            _ => return self.access(to, put, from, token),
        }
        Started::Finished(Status::Done(Message::default()))
    }

    /// `local` holds a put's bytes, or takes what is fetched. An access that fetches nothing ends
    /// once it has left.
    pub fn access(
        &mut self,
        to: Endpoint,
        scoped: ScopedAccess,
        local: Buffer,
        token: Option<Token>,
    ) -> Started {
        let queued = (self.inner.rma).start(&mut self.inner.shared.outbox(to), scoped, local);
        // Another PE may be waiting for an atomic, as for a lock.
        if matches!(scoped.access, Access::Atomic { .. }) {
            self.send_queued(to);
        }
        self.launch(to, queued, token)
    }

    /// How many of a scope's failures some flush has told of.
    pub fn reported_access_failures(&self, scope: ScopeId) -> u64 {
        self.inner.rma.reported_failures(scope)
    }

    /// Ends when the scope's earlier accesses, or `only` those to one peer, are complete at both ends
    /// or have failed. It fails if any of the scope's has, unless that had a request to say so or
    /// `observer` has heard of it.
    pub fn flush(
        &mut self,
        scope: ScopeId,
        only: Option<Endpoint>,
        observer: &Arc<Observer>,
        token: Option<Token>,
    ) -> Started {
        let (flush, targets) =
            match (self.inner.rma).start_flush(&mut self.inner.shared, scope, only, observer) {
                Ok(queued) => queued,
                Err(status) => return Started::Finished(status),
            };
        for to in targets {
            self.lanes.link.expect(to);
            self.send_queued(to);
        }
        self.inner.shared.operations.hand_over(flush, token)
    }
}

// Requests.
impl<L: Links> Engine<L> {
    /// `None` once the request has been released or its completion queued.
    #[cfg(test)]
    pub fn status(&self, request: Request) -> Option<Status> {
        self.inner.shared.operations.status(request.0)
    }

    /// Forgets a request that has ended, and returns how it ended.
    #[cfg(any(test, fuzzing))]
    pub fn release(&mut self, request: Request) -> Option<Status> {
        self.inner.shared.operations.release(request.0)
    }

    pub fn detach(&mut self, request: Request) {
        self.inner.shared.operations.detach(request.0);
    }

    #[inline(always)]
    pub fn has_completions(&self) -> bool {
        self.inner.shared.operations.completion_count() > 0
    }

    /// The next request with a token that has ended.
    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<(Token, Status)> {
        self.inner.shared.operations.next_completion()
    }

    /// Queues the completion of something that is none of the engine's operations.
    pub fn complete(&mut self, token: Token, status: Status) {
        self.inner.shared.operations.complete(token, status);
    }

    pub fn completion_count(&self) -> usize {
        self.inner.shared.operations.completion_count()
    }

    pub fn stats(&self) -> &Stats {
        &self.inner.shared.operations.stats
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        self.inner.tag.receiver.pulls.choices()
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let (mut snapshot, inner) = (Snapshot::default(), &mut self.inner);
        inner.tag.snapshot(&inner.shared, &mut snapshot);
        for to in inner.shared.peers.endpoints() {
            let (peer, is_delivered) = (&inner.shared.peers[to], self.lanes.is_delivered_to(to));
            let is_owed = peer.is_busy() || inner.rma.awaits_target(to) || !is_delivered;
            if is_owed && peer.failure().is_none() {
                snapshot.lagging.push(peer.address().name);
            }
        }
        snapshot
    }
}

// Peers.
impl<L: Links> Engine<L> {
    /// Makes a peer known. Nothing is opened until the first frame.
    pub fn add_endpoint(&mut self, address: Address) -> Endpoint {
        self.inner.shared.peers.add(address)
    }

    pub fn find_endpoint(&self, name: u64) -> Option<Endpoint> {
        self.inner.shared.peers.find(name)
    }

    /// `None` if the endpoint is not this engine's.
    pub fn address_of(&self, peer: Endpoint) -> Option<&Address> {
        Some(self.inner.shared.peers.get(peer)?.address())
    }

    pub fn peer_count(&self) -> usize {
        self.inner.shared.peers.endpoints().len()
    }

    /// The link of the open path to a peer.
    pub fn link_to(&self, to: Endpoint) -> Option<LinkKind> {
        let peer = &self.inner.shared.peers[to];
        peer.is_open().then_some(peer.lane().kind)
    }

    /// One line for each peer that a path was opened to.
    pub fn describe_routes(&self) -> Vec<String> {
        let peers = &self.inner.shared.peers;
        let describe = |to| {
            let lanes = (self.lanes.describe(to))
                .map_or(peers[to].lane().kind.to_string(), |lanes| lanes.join(", "));
            format!("reached {} over {lanes}", peers[to].label())
        };
        let open = peers.endpoints().filter(|&to| peers[to].is_open());
        open.map(describe).collect()
    }

    /// Something that the user should know, although nothing has failed.
    pub fn next_warning(&mut self) -> Option<String> {
        let Some(Failover { peer, lane, cause }) = self.lanes.next_failover() else {
            return self.lanes.link.next_warning();
        };
        let peer = self.inner.shared.peers[peer].label();
        Some(format!(
            "lane {lane} to {peer} failed: {cause}; going on over the other lanes"
        ))
    }

    /// Makes sure that the peer's loss is noticed, even if no frame passes.
    pub fn watch(&mut self, peer: Endpoint) {
        self.inner.shared.peers.watch(peer);
    }

    /// An operation that fails when the peer can no longer be reached, and otherwise never ends.
    pub fn await_failure(&mut self, peer: Endpoint, token: Token) -> Started {
        let Shared { peers, operations } = &mut self.inner.shared;
        if let Some(error) = peers[peer].failure() {
            return Started::Finished(Status::failed(error));
        }
        let watch = operations.insert(Operation::new(Stage::Watching, Buffer::empty(), Some(peer)));
        operations.hand_over(watch, Some(token))
    }

    /// Why no further frame will come from the peer.
    pub fn loss_of(&self, peer: Endpoint) -> Option<&Error> {
        self.inner.shared.peers[peer].loss()
    }

    /// The name of a peer that can no longer be reached, and why. Each is given once.
    pub fn next_failed_peer(&mut self) -> Option<(u64, Error)> {
        self.inner.shared.peers.next_failed()
    }

    /// Takes the peer for lost, on someone else's word.
    pub fn give_up(&mut self, endpoint: Endpoint, cause: &str) {
        let known = &self.inner.shared.peers[endpoint];
        let (peer, cause) = (known.label(), cause.to_owned());
        let error = (known.failure().cloned()).unwrap_or(Error::Unreachable { peer, cause });
        self.inner.lose(endpoint, &error);
        self.sever();
    }
}

// The end of a worker: in order, or at once.
impl<L: Links> Engine<L> {
    /// Declines every message that has no receive, now or later. The request ends when all sends
    /// and matched receives have; since a peer that closes declines too, two cannot deadlock.
    pub fn close(&mut self, token: Option<Token>) -> Started {
        assert!(self.closing.is_none(), "a worker closes once");
        let close = Operation::new(Stage::Closing, Buffer::empty(), None);
        let close = *(self.closing).insert(self.inner.shared.operations.insert(close));
        (self.inner.tag.receiver.unexpected).close(&mut self.inner.shared);
        self.inner.stream.close(&mut self.inner.shared);
        self.serve_busy_peers();
        self.finish_closing();
        self.inner.shared.operations.hand_over(close, token)
    }

    fn finish_closing(&mut self) {
        let Shared { peers, operations } = &mut self.inner.shared;
        if let Some(close) = self.closing
            && operations.active(close).is_some()
            && (peers.busy().iter()).all(|&peer| self.lanes.has_hung_up(peer))
            && !(operations.iter()).any(|operation| operation.stage.is_moving())
            && self.lanes.is_delivered()
        {
            operations.end(close, Status::Done(Message::default()));
        }
    }

    /// Whether the request to close has ended.
    pub fn has_closed(&mut self) -> bool {
        (self.closing).is_some_and(|close| self.inner.shared.operations.active(close).is_none())
    }

    /// Cancels the watches on peers, and all receives that have no message.
    pub fn cancel_waiting(&mut self) {
        let operations = &mut self.inner.shared.operations;
        (self.inner.tag.receiver).end_posted(operations, &Status::Cancelled, |_| true);
        operations.end_where(&Status::Cancelled, |operation| {
            matches!(operation.stage, Stage::Watching)
        });
    }

    /// Fails whatever is left, and takes its buffers back from the links.
    pub fn abandon(&mut self) {
        let is_left = |operation: &Operation| !matches!(operation.stage, Stage::Ended(_));
        if self.inner.shared.operations.iter().any(is_left) {
            for peer in self.inner.shared.peers.endpoints() {
                self.inner.lose(peer, &Error::WorkerClosed);
            }
            (self.inner.shared.operations)
                .end_where(&Status::failed(&Error::WorkerClosed), is_left);
            self.sever();
        }
    }
}
