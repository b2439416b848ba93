//! The windows of this worker, and their channels to all peers.

use std::time::{Duration, Instant};

use rucx_params::LinkKind;
use rustc_hash::FxHashMap;

use super::frame::{Body, Flags, Frame, Refusal, Signal, WindowId};
use super::origin::{Access, Closing, Origin, Transfers};
use super::ready::Ready;
use super::replies::Sent;
use super::results::Fetch;
use super::state::{Channel, ChannelId, Window};
use super::target::{Lock, Request, Target};
use crate::datatype::{BlockMut, Buffer, Destination};
use crate::link::Links;
use crate::memory::{Exposure, Source};
use crate::proto::frame::{Handled, Payload, kind};
use crate::proto::lanes::Lanes;
use crate::proto::peer::{Operation, Operations, Outbox, Shared, Stage, Step, Writer};
use crate::proto::select::LONGEST_BATCHED;
use crate::types::completion::Status;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::periodic::Periodic;
use crate::types::slab::{Slab, SlabKey};

/// How often the holders of a lock are looked for while others wait for it.
const REVIEW_INTERVAL: Duration = Duration::from_millis(20);

/// What queueing an access has come to.
pub(in crate::proto) struct Queued {
    pub peer: Endpoint,
    /// Present if its end has been asked for, and has yet to come.
    pub operation: Option<SlabKey>,
    /// Whether the queue should leave now, with no wait for further accesses.
    pub is_due: bool,
    pub is_backlogged: bool,
}

#[derive(Default)]
pub(in crate::proto) struct Windows {
    windows: Slab<Window>,
    by_id: FxHashMap<WindowId, SlabKey>,
    channels: Slab<Channel>,
    /// The last frame's. Most are followed by another of the same.
    latest: Option<(Endpoint, WindowId, SlabKey)>,
    ready: Ready,
    is_awaited: bool,
    transfers: Transfers,
    /// The windows for whose locks origins wait, and whether one of those locks may have been released.
    contended: Vec<SlabKey>,
    has_released: bool,
    review: Periodic,
    /// The peers whose requests have broken a rule once they had the lock.
    pub offenders: Vec<(Endpoint, &'static str)>,
    /// How many processes of this host may pin their windows, unless none may.
    pub pinners: Option<usize>,
}

fn new_operation(peer: Endpoint) -> Operation {
    Operation {
        outstanding: 1,
        ..Operation::new(Stage::InWindow, Buffer::empty(), Some(peer))
    }
}

impl Windows {
    /// # Panics
    /// If one with that id is open.
    pub fn open(&mut self, id: WindowId, exposure: Exposure) {
        let (channels, waiting, overtaking, seats_taken) = Default::default();
        let key = self.windows.insert(Window {
            id,
            exposure,
            channels,
            waiting,
            overtaking,
            seats_taken,
        });
        assert!(
            self.by_id.insert(id, key).is_none(),
            "a window's id is its own"
        );
    }

    /// Fails what is under way on its channels. Its memory is not touched again.
    pub fn close(&mut self, operations: &mut Operations, id: WindowId) {
        let key = self.by_id.remove(&id).expect("the window is open");
        self.contended.retain(|&other| other != key);
        self.latest = None;
        for (peer, key) in self
            .windows
            .remove(key)
            .expect("it has been found")
            .channels
        {
            let channel = self.channels.remove(key).expect("it is the window's");
            if channel.is_listed {
                self.ready.of(peer).retain(|&other| other != key);
            }
            for operation in channel.origin.operations().collect::<Vec<_>>() {
                if operations.active(operation).is_some() {
                    operations.end(operation, Status::Cancelled);
                }
            }
        }
    }

    pub fn exposure(&mut self, id: WindowId) -> &mut Exposure {
        &mut self.windows[self.by_id[&id]].exposure
    }

    /// `None` unless the window is open.
    #[inline(always)]
    pub fn channel(&mut self, id: WindowId, peer: Endpoint) -> Option<ChannelId> {
        match self.latest {
            Some((from, window, key)) if (from, window) == (peer, id) => Some(ChannelId(key)),
            _ => self.look_up(id, peer).map(ChannelId),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, id: WindowId, peer: Endpoint) -> Option<SlabKey> {
        let window = *self.by_id.get(&id)?;
        let key = *self.windows[window]
            .channels
            .entry(peer)
            .or_insert_with(|| {
                let (origin, target, is_listed) = (Origin::default(), Target::default(), false);
                self.channels.insert(Channel {
                    peer,
                    window,
                    origin,
                    target,
                    is_listed,
                })
            });
        self.latest = Some((peer, id, key));
        Some(key)
    }

    /// As [`Windows::on_frame`], in fewer steps for the usual kinds. `rest` follows the first word.
    #[inline(always)]
    pub fn on_bytes(
        &mut self,
        shared: &mut Shared,
        (from, link): (Endpoint, LinkKind),
        kind: u8,
        mut rest: &[u8],
    ) -> Handled {
        const MALFORMED: &str = "a malformed frame";
        if kind != kind::BATCH && kind != kind::ANSWER {
            let frame = Frame::decode(kind, &mut rest).ok_or(MALFORMED)?;
            return self.on_frame(shared, (from, link), frame, Payload::Bytes(rest));
        }
        let ((window, bits), payload) = (
            WindowId::take(&mut rest).ok_or(MALFORMED)?,
            Payload::Bytes(rest),
        );
        match self.channel(window, from) {
            None => Ok(()),
            Some(ChannelId(key)) if kind == kind::ANSWER => {
                self.on_answer(shared, key, |origin, operations| {
                    origin.results.on_answer(operations, payload, bits)
                })
            }
            Some(ChannelId(key)) => {
                let flags = Flags::decode(bits).ok_or(MALFORMED)?;
                self.on_request(
                    shared,
                    key,
                    Request {
                        link,
                        flags,
                        command: None,
                        payload,
                    },
                )
            }
        }
    }

    /// A frame for a window that has been closed is dropped: its sender needs no answer, or is about
    /// to lose this worker.
    #[inline(never)]
    pub fn on_frame(
        &mut self,
        shared: &mut Shared,
        (from, link): (Endpoint, LinkKind),
        frame: Frame,
        payload: Payload,
    ) -> Handled {
        let Some(ChannelId(key)) = self.channel(frame.window, from) else {
            return Ok(());
        };
        let (flags, command) = match frame.body {
            Body::Batch(flags) => (flags, None),
            Body::Access(flags, command) => (flags, Some(command)),
            Body::Answer { acks } => {
                return self.on_answer(shared, key, |origin, operations| {
                    origin.results.on_answer(operations, payload, acks)
                });
            }
            Body::Key(remote) => {
                return self.on_answer(shared, key, |origin, _| origin.on_key(remote));
            }
            Body::Refused { withheld, refusal } => {
                let peer = shared.peers[from].label();
                let error = match refusal {
                    Refusal::Outside { offset, len } => Error::OutsideWindow { peer, offset, len },
                    Refusal::HolderLost => Error::HolderLost {
                        peer,
                        holder: String::from_utf8_lossy(payload.unplaced()).into(),
                    },
                };
                return self.on_answer(shared, key, |origin, operations| {
                    origin.results.on_refusal(operations, withheld, error)
                });
            }
            Body::Blocked { holder } => {
                self.channels[key].origin.blocker = Some(holder);
                return Ok(());
            }
        };
        self.on_request(
            shared,
            key,
            Request {
                link,
                flags,
                command,
                payload,
            },
        )
    }

    /// Has `take` handle an answer, unless all that awaited one has been failed.
    #[inline(always)]
    fn on_answer(
        &mut self,
        shared: &mut Shared,
        key: SlabKey,
        take: impl FnOnce(&mut Origin, &mut Operations) -> Handled,
    ) -> Handled {
        let channel = &mut self.channels[key];
        if shared.peers[channel.peer].failure().is_some() {
            return Ok(());
        }
        channel.origin.note_answer();
        take(&mut channel.origin, &mut shared.operations)?;
        if channel.origin.has_queued() {
            self.ready.list(key, channel, shared);
        }
        self.is_awaited = channel.origin.results.is_empty();
        Ok(())
    }

    #[inline(always)]
    fn on_request(
        &mut self,
        shared: &mut Shared,
        key: SlabKey,
        request: Request<Payload>,
    ) -> Handled {
        let channel = &mut self.channels[key];
        let window = &mut self.windows[channel.window];
        if let Some(mode) = request.flags.lock {
            if !matches!(channel.target.lock, Lock::Free)
                || matches!(request.payload, Payload::InPlace(_))
            {
                return Err("a second lock");
            }
            window.request_lock(key, channel, mode);
        }
        if let Lock::Awaited(_) = channel.target.lock {
            channel.target.park(request)?;
            if !self.contended.contains(&channel.window) {
                self.contended.push(channel.window);
            }
        } else {
            self.is_awaited = request.flags.wants_ack || request.flags.signal.is_some();
            channel
                .target
                .serve(&mut window.serving(&mut shared.operations.stats), request)?;
            if !channel.target.replies.is_empty() {
                self.ready.list(key, channel, shared);
                self.is_awaited = true;
            }
        }
        if !window.waiting.is_empty() {
            let window = channel.window;
            self.pass_lock(shared, window, false);
        }
        Ok(())
    }

    /// Whether somebody is likely to be waiting for what the last frame has brought about.
    #[inline(always)]
    pub fn take_is_awaited(&mut self) -> bool {
        std::mem::take(&mut self.is_awaited)
    }

    /// Begins a round of sending: the answer to the last request goes ahead of everything else, if it is short and
    /// has a ring. Returns the peer if that channel has nothing left to send.
    #[inline(always)]
    pub fn answer_at_once(
        &mut self,
        shared: &mut Shared,
        lanes: &mut Lanes<impl Links>,
    ) -> Option<Endpoint> {
        let (peer, key) = self.ready.take_fresh()?;
        let Channel {
            origin,
            target,
            window,
            is_listed,
            ..
        } = &mut self.channels[key];
        let is_answered = target.replies.is_empty()
            || (target.replies)
                .try_send_only(&mut shared.writer(peer, lanes), self.windows[*window].id);
        *is_listed = !is_answered || origin.has_queued();
        if *is_listed {
            self.ready.enqueue(peer, key);
        }
        (!*is_listed).then_some(peer)
    }

    /// Grants a window's lock for as long as that is possible, and carries out what has waited for it.
    #[cold]
    fn pass_lock(&mut self, shared: &mut Shared, key: SlabKey, may_overtake: bool) {
        let window = &mut self.windows[key];
        while let Some(key) = window.grant_next(&mut self.channels, may_overtake) {
            let channel = &mut self.channels[key];
            let resumed = channel
                .target
                .resume(&mut window.serving(&mut shared.operations.stats));
            self.offenders
                .extend(resumed.err().map(|cause| (channel.peer, cause)));
            self.ready.list(key, channel, shared);
        }
        if window.waiting.is_empty() {
            self.contended.retain(|&other| other != key);
        }
    }

    /// Follows a turn to send, in which a lock may have been released.
    #[inline]
    pub fn after_turns(&mut self, shared: &mut Shared) {
        if std::mem::take(&mut self.has_released) {
            (self.contended.clone().into_iter())
                .for_each(|window| self.pass_lock(shared, window, false));
        }
    }

    pub fn run_timers(&mut self, shared: &mut Shared, now: Instant) {
        let reviews = !self.contended.is_empty() && self.review.is_due(now, REVIEW_INTERVAL);
        for window in self.contended.clone() {
            if reviews {
                for key in self.windows[window].review_waiting(&mut self.channels, &shared.peers) {
                    self.ready.list(key, &mut self.channels[key], shared);
                }
            }
            let may_overtake = self.windows[window].allows_overtaking(&self.channels, now);
            self.pass_lock(shared, window, may_overtake);
        }
    }

    #[inline]
    pub fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        if !self.ready.has_any(out.to) {
            return Step::Idle;
        }
        let ready = self.ready.of(out.to);
        while let Some(&key) = ready.front() {
            let Channel {
                origin,
                target,
                window,
                is_listed,
                ..
            } = &mut self.channels[key];
            let window = &mut self.windows[*window];
            // Replies go first, since the peer may be waiting for them and they are bounded.
            let step =
                match target
                    .replies
                    .poll_send(out, window.id, &mut window.exposure, self.pinners)
                {
                    Sent::Unlock => {
                        target.unlock(&window.exposure);
                        self.has_released = true;
                        Step::Moved
                    }
                    Sent::Step(Step::Idle) => {
                        origin.poll_send(out, (window.id, key), &mut self.transfers)
                    }
                    Sent::Step(step) => step,
                };
            if step == Step::Idle || !origin.has_queued() && target.replies.is_empty() {
                *is_listed = false;
                ready.pop_front();
            } else if step == Step::Moved {
                ready.rotate_left(1);
            }
            if step != Step::Idle {
                return step;
            }
        }
        Step::Idle
    }

    /// The operations have been failed. A lock that the peer holds stays held, since what it guards may
    /// be half written.
    pub fn on_peer_lost(&mut self, out: &mut Outbox, error: &Error) {
        let of_peer = self
            .channels
            .iter()
            .filter(|(_, channel)| channel.peer == out.to);
        for key in of_peer.map(|(key, _)| key).collect::<Vec<_>>() {
            let channel = &mut self.channels[key];
            (channel.origin, channel.is_listed) = (Origin::default(), false);
            channel.origin.results.fail(error);
            channel.target.abandon();
            self.transfers.retain(|_, (other, _)| *other != key);
        }
        self.ready.of(out.to).clear();
    }

    /// Where the `len` bytes of a frame's payload may be received in place.
    pub fn destination(
        &mut self,
        from: Endpoint,
        frame: &Frame,
        len: usize,
    ) -> Option<Destination<'_>> {
        let key = self.channel(frame.window, from)?.0;
        let channel = &mut self.channels[key];
        match &frame.body {
            Body::Access(flags, command) if flags.lock.is_none() => {
                channel
                    .target
                    .room(&self.windows[channel.window].exposure, command, len)
            }
            Body::Answer { .. } => channel.origin.results.room(len),
            _ => None,
        }
    }

    pub fn on_transfer(&mut self, shared: &mut Shared, operation: SlabKey, is_whole: bool) {
        let (key, long) = self
            .transfers
            .remove(&operation.to_bits())
            .expect("it was transferred");
        let Some(channel) = self.channels.get_mut(key) else {
            return shared.operations.end(operation, Status::Cancelled);
        };
        channel
            .origin
            .on_transfer(&mut shared.operations, long, is_whole);
        self.ready.list(key, channel, shared);
    }

    #[inline]
    pub fn has_queued(&self, to: Endpoint) -> bool {
        self.ready.has_any(to)
    }

    #[inline]
    pub fn has_work(&self, to: Endpoint) -> bool {
        let moves = |(key, _): &(SlabKey, _)| {
            self.channels
                .get(*key)
                .is_some_and(|channel| channel.peer == to)
        };
        self.has_queued(to) || !self.transfers.is_empty() && self.transfers.values().any(moves)
    }

    #[inline(always)]
    pub fn origin(&mut self, ChannelId(key): ChannelId) -> &mut Origin {
        &mut self.channels[key].origin
    }

    /// As [`Origin::try_append`]. If the channel holds nothing, it begins a batch only if it `may_list` that.
    #[inline(always)]
    pub fn try_append(
        &mut self,
        shared: &mut Shared,
        ChannelId(key): ChannelId,
        access: Access,
        operand: Source,
        may_list: bool,
    ) -> bool {
        let channel = &mut self.channels[key];
        if channel.origin.has_room() {
            return channel.origin.try_append(access, operand);
        }
        let peer = &shared.peers[channel.peer];
        if channel.origin.has_queued() || !peer.is_open() || !may_list {
            return false;
        }
        let is_begun =
            channel
                .origin
                .try_begin_batch(peer.protocols().window_batch(), access, operand);
        if is_begun {
            self.ready.list(key, channel, shared);
        }
        is_begun
    }

    /// As [`Origin::try_fetch`].
    #[inline(always)]
    pub fn try_fetch(
        &mut self,
        shared: &mut Shared,
        lanes: &mut Lanes<impl Links>,
        ChannelId(key): ChannelId,
        access: Access,
        (operand, result): (Source, BlockMut),
    ) -> bool {
        let Channel {
            origin,
            peer,
            window,
            ..
        } = &mut self.channels[key];
        let out = &mut shared.writer(*peer, lanes);
        out.peer.is_open()
            && origin.try_fetch(out, self.windows[*window].id, access, operand, result)
    }

    /// As [`Origin::try_send_open`].
    #[inline(always)]
    pub fn try_send_open(
        &mut self,
        shared: &mut Shared,
        lanes: &mut Lanes<impl Links>,
        ChannelId(key): ChannelId,
        closing: Closing,
    ) -> bool {
        let Channel {
            origin,
            peer,
            window,
            ..
        } = &mut self.channels[key];
        let out = &mut shared.writer(*peer, lanes);
        let is_sent =
            out.peer.is_open() && origin.try_send_open(out, self.windows[*window].id, closing);
        out.lanes.link.expect(*peer);
        is_sent
    }

    /// Queues an access of up to [`LONGEST_BATCHED`] bytes that fetches nothing.
    #[inline(always)]
    pub fn write_short(
        &mut self,
        shared: &mut Shared,
        ChannelId(key): ChannelId,
        access: Access,
        operand: Source,
    ) -> Result<Queued, Box<Error>> {
        let channel = &mut self.channels[key];
        let peer = &shared.peers[channel.peer];
        if let Some(error) = peer.failure() {
            return Err(error.clone().into());
        }
        let limit = peer.protocols().window_batch();
        channel.origin.add_short(access, operand, None, limit);
        self.ready.list(key, channel, shared);
        let is_due = channel.origin.unsent() >= limit;
        Ok(Queued {
            peer: channel.peer,
            operation: None,
            is_due,
            is_backlogged: is_due && channel.origin.is_backlogged(),
        })
    }

    /// Queues any access. One that `is_observed` gets an operation, unless its buffers are free at once.
    #[inline]
    pub fn start(
        &mut self,
        shared: &mut Shared,
        ChannelId(key): ChannelId,
        access: Access,
        (operand, result): (Buffer, Option<Buffer>),
        is_observed: bool,
    ) -> Result<Queued, Box<Error>> {
        assert!(access.action.fetches() == result.is_some() && access.len > 0);
        let channel = &mut self.channels[key];
        let (peer, origin) = (&shared.peers[channel.peer], &mut channel.origin);
        if let Some(error) = peer.failure() {
            return Err(error.clone().into());
        }
        let (limit, is_short) = (
            peer.protocols().window_batch(),
            access.len <= LONGEST_BATCHED,
        );
        let needs_operation = is_observed && (result.is_some() || !is_short);
        let is_awaited = needs_operation || result.is_some() && origin.is_idle();
        let operation =
            needs_operation.then(|| shared.operations.insert(new_operation(channel.peer)));
        if is_short {
            let fetch = result.map(|buffer| Fetch {
                buffer,
                len: access.len,
                done: 0,
                operation,
            });
            origin.add_short(access, (&operand).into(), fetch, limit);
        } else {
            origin.add_long(access, operand, result, operation, limit);
        }
        let (is_due, is_backlogged) = (
            is_awaited || origin.unsent() >= limit,
            origin.is_backlogged(),
        );
        self.ready.list(key, channel, shared);
        Ok(Queued {
            peer: channel.peer,
            operation,
            is_due,
            is_backlogged,
        })
    }

    /// Queues a synchronisation, and returns its peer and operation. If it needs none, the error is how it
    /// ends at once.
    #[inline]
    pub fn synchronise(
        &mut self,
        shared: &mut Shared,
        ChannelId(key): ChannelId,
        closing: Closing,
    ) -> Result<(Endpoint, SlabKey), Status> {
        let channel = &mut self.channels[key];
        if let Some(error) = shared.peers[channel.peer].failure() {
            return Err(Status::failed(error));
        } else if channel.origin.is_settled(closing, &mut shared.operations) {
            return Err(channel
                .origin
                .results
                .take_failure()
                .map_or(Status::Done(Message::NONE), Status::Failed));
        }
        let operation = shared.operations.insert(new_operation(channel.peer));
        channel.origin.add_sync(closing, operation);
        self.ready.list(key, channel, shared);
        Ok((channel.peer, operation))
    }

    /// Tells the target that its lock has been released. Returns the peer.
    pub fn nudge(&mut self, shared: &mut Shared, ChannelId(key): ChannelId) -> Endpoint {
        let channel = &mut self.channels[key];
        channel.origin.add_nudge();
        self.ready.list(key, channel, shared);
        channel.peer
    }

    /// Takes one of the peer's signals, if one has come. Otherwise it returns the peer.
    #[inline]
    pub fn take_signal(
        &mut self,
        ChannelId(key): ChannelId,
        signal: Signal,
    ) -> Result<(), Endpoint> {
        let Channel { target, peer, .. } = &mut self.channels[key];
        let count = &mut target.signals[signal as usize];
        *count = count.checked_sub(1).ok_or(*peer)?;
        Ok(())
    }
}
