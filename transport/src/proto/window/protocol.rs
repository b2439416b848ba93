//! The windows of this worker, and their channels to all peers.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::direct::Copies;
use super::frame::WindowId;
use super::origin::Origin;
use super::ready::Ready;
use super::replies::Sent;
use super::state::{Channel, ChannelId, Window};
use super::target::Target;
use crate::link::Links;
use crate::memory::Exposure;
use crate::proto::lanes::Lanes;
use crate::proto::peer::{Outbox, Shared, Step, Writer};
use crate::types::completion::Status;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::periodic::Periodic;
use crate::types::slab::{Slab, SlabKey};

/// How often the holders of a lock are looked for while others wait for it.
const REVIEW_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(in crate::proto) struct Windows {
    pub(super) windows: Slab<Window>,
    pub(super) by_id: FxHashMap<WindowId, SlabKey>,
    pub(super) channels: Slab<Channel>,
    /// The last frame's. Most are followed by another of the same.
    pub(super) latest: Option<(Endpoint, WindowId, SlabKey)>,
    pub(super) ready: Ready,
    pub(super) is_awaited: bool,
    pub(super) copies: Copies,
    /// The windows for whose locks origins wait, and whether one of those locks may have been released.
    pub(super) contended: Vec<SlabKey>,
    pub(super) has_released: bool,
    pub(super) review: Periodic,
    /// The peers whose requests have broken a rule once they had the lock.
    pub offenders: Vec<(Endpoint, &'static str)>,
    /// How many processes of this host may pin their windows, unless none may.
    pub pinners: Option<usize>,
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

    /// Returns the operations of its channels, for the caller to cancel. Its memory is not touched again.
    pub fn close(&mut self, id: WindowId) -> Vec<(Endpoint, SlabKey)> {
        let mut operations = Vec::new();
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
            operations.extend(channel.origin.operations().map(|key| (peer, key)));
        }
        operations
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
    pub(super) fn pass_lock(&mut self, shared: &mut Shared, key: SlabKey, may_overtake: bool) {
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
                        origin.poll_send(out, (window.id, key), &mut self.copies)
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
            self.copies.transfers.retain(|_, (other, _)| *other != key);
        }
        self.ready.of(out.to).clear();
    }

    pub fn on_transfer(&mut self, shared: &mut Shared, operation: SlabKey, is_whole: bool) {
        let (key, long) = self
            .copies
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
        self.has_queued(to)
            || !self.copies.transfers.is_empty() && self.copies.transfers.values().any(moves)
    }
}
