//! The samples of backlog and lanes that an observer gets.

use std::time::{Duration, Instant};

use super::progress::Engine;
use crate::link::Links;
use crate::proto::tag;
use crate::types::endpoint::Endpoint;
use crate::types::observer::{Backlog, Observer};

/// The time to the next sample grows with what the last has looked at, which keeps their cost below 1%.
const PERIOD: Duration = Duration::from_millis(10);
const PERIOD_PER_MESSAGE: Duration = Duration::from_micros(1);
const PERIOD_PER_LANE: Duration = Duration::from_micros(250);

impl<L: Links> Engine<L> {
    pub fn set_observer(&mut self, mut observer: Box<dyn Observer>) {
        let shared = &mut self.inner.shared;
        for peer in shared.peers.endpoints() {
            observer.met(peer, shared.peers[peer].address().name);
        }
        shared.operations.observer = Some(observer);
    }

    /// Tells the observer of a message that [`Engine::try_send_tiny`] has sent.
    #[inline]
    pub fn observe_tiny(&mut self, to: Endpoint, len: usize) {
        tag::observe_short(&mut self.inner.shared, to, len);
    }

    pub fn unexpected_backlog(&self) -> Option<Backlog> {
        self.inner.tag.receiver.unexpected.backlog()
    }

    #[inline]
    pub(super) fn sample_if_due(&mut self, now: Instant) {
        let is_observed = self.inner.shared.operations.observer.is_some();
        if is_observed && self.next_sample.is_none_or(|due| now >= due) {
            self.sample(now);
        }
    }

    #[cold]
    pub fn sample(&mut self, now: Instant) {
        let Some(observer) = &mut self.inner.shared.operations.observer else {
            return;
        };
        let backlog = self.inner.tag.receiver.unexpected.backlog();
        let lanes = self.lanes.samples();
        observer.sampled(now, backlog, &lanes);
        let messages = backlog.map_or(0, |backlog| backlog.messages as u32);
        let pause = PERIOD + PERIOD_PER_MESSAGE * messages + PERIOD_PER_LANE * lanes.len() as u32;
        self.next_sample = Some(now + pause);
    }
}
