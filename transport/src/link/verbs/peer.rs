//! A peer's lanes, and when one that has failed is tried again.

use std::time::Duration;

use super::adapter::Adapter;
use super::channel::Channel;
use super::message::{Says, WireupMessage};
use super::port::Port;
use super::queue_pair::QpInfo;
use super::transfer::Transfers;
use crate::link::LaneState;
use crate::link::stream::{Inbound, Outbound};
use crate::memory::RemoteKey;

pub(super) struct Connection {
    pub channel: Channel,
    pub outbound: Outbound,
    pub inbound: Inbound,
    pub own: QpInfo,
    pub is_connected: bool,
    pub max_message: usize,
    /// A poll was stopped with frames left.
    pub has_more: bool,
}

impl Connection {
    pub fn shrink(&mut self) {
        if self.channel.is_idle() {
            self.inbound.shrink();
            self.outbound.shrink();
        }
    }
}

#[derive(Default)]
pub(super) struct Rail {
    /// Indices into this end's ports and the peer's.
    pub port: usize,
    pub their_port: usize,
    pub name: String,
    pub generation: u32,
    pub connection: Option<Box<Connection>>,
    pub state: LaneState,
    pub was_up: bool,
    pub backoff: Backoff,
    /// A write of a connection that has failed may still be in the fabric, and would undo later ones.
    /// So transfers wait until this time, or until the peer has taken its end down.
    pub late_writes_until: Duration,
    pub unsent: Option<WireupMessage>,
    pub last_message: Option<WireupMessage>,
}

impl Rail {
    pub fn is_up(&self) -> bool {
        matches!(self.state, LaneState::Up(_)) && self.connection.is_some()
    }

    pub fn channel(&self) -> Option<&Channel> {
        Some(&self.connection.as_ref()?.channel)
    }

    pub fn connection_and_port<'a>(
        &'a mut self,
        adapters: &'a mut [Adapter],
    ) -> Option<(&'a mut Connection, &'a mut Port)> {
        self.connection
            .as_deref_mut()
            .zip(adapters[self.port].port.as_mut())
    }

    pub fn tell(&mut self, index: usize, says: Says) {
        self.last_message = Some(WireupMessage {
            rail: index as u8,
            generation: self.generation,
            says,
        });
        self.unsent = self.last_message;
    }
}

#[derive(Default)]
pub(super) struct Peer {
    /// Before the transfers, so that the adapter has stopped when their registrations go.
    pub rails: Vec<Rail>,
    pub transfers: Transfers,
    pub leads: bool,
    pub has_tcp: bool,
    /// The lanes' states as they were last made known.
    pub reported: Vec<LaneState>,
    pub last_up: Option<Duration>,
    pub next_probe: Duration,
    pub is_active: bool,
}

impl Peer {
    pub fn has_spare_lane(&self) -> bool {
        self.has_tcp || self.rails.len() > 1
    }

    /// The lanes that work and have a key, with that key. The first offer may follow the peer's
    /// greeting at once, before this end counts the lane as up.
    pub fn ways(&self, remote: RemoteKey) -> impl Iterator<Item = (usize, u32)> {
        let up = self.rails.iter().enumerate().filter(|(_, rail)| {
            rail.is_up() || rail.channel().is_some_and(|channel| channel.is_greeted)
        });
        up.filter_map(move |(index, rail)| Some((index, remote.key(rail.their_port)?)))
    }
}

/// When the leader offers a lane again. Each try may cost both ends a second or two, so tries become
/// rare while they fail, or give a lane that does not last.
#[derive(Default)]
pub(super) struct Backoff {
    next_offer: Duration,
    delay: Duration,
    up_since: Option<Duration>,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_secs(1);
    /// The longest delay of a lane that has worked, and the shortest of one that has not.
    const LONG: Duration = Duration::from_secs(30);

    pub fn is_over(&self, now: Duration) -> bool {
        now >= self.next_offer
    }

    pub fn note_up(&mut self, now: Duration) {
        self.up_since.get_or_insert(now);
    }

    /// `is_needed` says that nothing else reaches the peer.
    pub fn note_failure(&mut self, now: Duration, was_up: bool, is_needed: bool) {
        let has_lasted = self
            .up_since
            .take()
            .is_some_and(|since| now >= since + Self::LONG);
        self.delay = match was_up {
            true if has_lasted || is_needed => Self::SHORTEST,
            true => (2 * self.delay).clamp(Self::SHORTEST, Self::LONG),
            false => (2 * self.delay).max(Self::LONG),
        };
        self.next_offer = now + self.delay;
    }

    pub fn start_afresh(&mut self) {
        (self.next_offer, self.delay) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delays in seconds of a lane that comes up for so long each time, if at all.
    fn delays(lifetimes: &[Option<u64>], is_needed: bool) -> Vec<u64> {
        let (mut backoff, mut was_up) = (Backoff::default(), false);
        let fail = |lifetime: &Option<u64>| {
            let start = backoff.next_offer;
            if lifetime.is_some() {
                was_up = true;
                backoff.note_up(start);
            }
            backoff.note_failure(
                start + Duration::from_secs(lifetime.unwrap_or(0)),
                was_up,
                is_needed,
            );
            backoff.delay.as_secs()
        };
        lifetimes.iter().map(fail).collect()
    }

    #[test]
    fn a_lane_that_keeps_failing_is_tried_ever_more_rarely_unless_it_is_needed() {
        assert_eq!(delays(&[None; 3], false), [30, 60, 120]);
        let flapping = [Some(2), Some(2), None, None, None, None, Some(2), Some(40)];
        assert_eq!(delays(&flapping, false), [1, 2, 4, 8, 16, 30, 30, 1]);
        assert_eq!(delays(&flapping, true), [1; 8]);
    }
}
