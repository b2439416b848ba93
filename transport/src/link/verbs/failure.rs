//! How a lane ends: the adapters' events, taking a queue pair down, and when to try again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll;

use super::device::Event;
use super::message::Says;
use super::{Rail, Verbs};
use crate::link::{Inbox, LaneState};
use crate::types::endpoint::Endpoint;

/// How long a lane's adapter is waited for if there is another lane to use.
pub(super) const STALL: Duration = Duration::from_millis(1500);
/// Soft-RoCE, and an adapter that has failed, may never say that a queue pair is drained.
const LONGEST_DRAIN: Duration = Duration::from_millis(10);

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
    fn note_failure(&mut self, now: Duration, was_up: bool, is_needed: bool) {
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

    fn start_afresh(&mut self) {
        (self.next_offer, self.delay) = Default::default();
    }
}

impl Verbs {
    /// Stops the lane's queue pair, and takes its last completions. Destroying it drops those that
    /// are left, and with them receive buffers that all the port's lanes need.
    pub(super) fn drain(&mut self, endpoint: Endpoint, index: usize) {
        let Some(channel) = self.rail(endpoint, index).channel() else {
            return;
        };
        channel.pair.stop();
        let deadline = Instant::now() + LONGEST_DRAIN;
        while self
            .rail(endpoint, index)
            .channel()
            .is_some_and(|channel| !channel.is_drained)
            && Instant::now() < deadline
        {
            self.take_events();
        }
        while self.collect() {}
    }

    /// Destroys the lane's queue pair, after delivering what had come through it.
    pub(super) fn close(&mut self, endpoint: Endpoint, index: usize, inbox: &mut impl Inbox) {
        if self.rail(endpoint, index).connection.is_some() {
            self.drain(endpoint, index);
            while self.read(endpoint, index, inbox).has_more {}
            self.destroy(endpoint, index);
            // Its pieces wait for the next poll. A frame just now may have cost the peer its
            // standing, and the transfers their buffers.
            self.activate(endpoint);
        }
    }

    /// After [`Verbs::drain`].
    pub(super) fn destroy(&mut self, endpoint: Endpoint, index: usize) {
        let peer = self.peers[endpoint.index()]
            .as_mut()
            .expect("the peer is planned");
        let rail = &mut peer.rails[index];
        let adapter = &mut self.adapters[rail.port];
        if let (Some(connection), Some(port)) = (rail.connection.take(), &mut adapter.port) {
            adapter.owners.remove(&connection.own.number);
            if peer.transfers.take_back(connection.channel.close(port)) {
                rail.late_writes_until = self.clock.now() + STALL;
            }
            self.channels -= 1;
        }
    }

    pub(super) fn fail(
        &mut self,
        endpoint: Endpoint,
        index: usize,
        cause: String,
        inbox: &mut impl Inbox,
    ) {
        self.close(endpoint, index, inbox);
        let peer = self.peers[endpoint.index()]
            .as_mut()
            .expect("the peer is planned");
        let is_needed = !peer.has_tcp && !peer.rails.iter().any(Rail::is_up);
        let rail = &mut peer.rails[index];
        let warning = format!(
            "cannot open lane verbs {}: {cause}; going on over TCP",
            rail.name
        );
        rail.state = LaneState::Absent(cause);
        rail.backoff
            .note_failure(self.clock.now(), rail.was_up, is_needed);
        rail.tell(index, Says::Withdrawn);
        // The engine reports only lanes that have worked. A port that cannot open has said why.
        let has_never_worked =
            |rail: &Rail| !rail.was_up && matches!(rail.state, LaneState::Absent(_));
        if peer.has_tcp && peer.rails.iter().all(has_never_worked) {
            self.warnings.note("a port", warning);
        }
    }

    /// Marks the channels that the adapters' events concern. It takes none down.
    pub(super) fn take_events(&mut self) {
        for index in 0..self.adapters.len() {
            let context = self.adapters[index].found.context.clone();
            while let Some(event) = context.next_event() {
                for at in 0..self.adapters.len() {
                    if Arc::ptr_eq(&self.adapters[at].found.context, &context) {
                        self.handle_event(at, event);
                    }
                }
            }
        }
    }

    fn handle_event(&mut self, port: usize, event: Event) {
        let adapter = &mut self.adapters[port];
        match event {
            Event::Fatal => {
                adapter
                    .port
                    .iter_mut()
                    .for_each(|port| port.has_failed = true);
                // The descriptor of an adapter that is gone stays ready, and would wake every sleeper.
                if let Ok(events) = adapter.found.context.events() {
                    let _ = epoll::delete(&*self.poller, events);
                }
            }
            Event::PortChanged(number) if number == adapter.found.number => {
                adapter.unresolved.clear();
                let failure = match adapter.found.query() {
                    Ok(now) if now == adapter.found.attachment => None,
                    Ok(_) => Some(format!("port {} has a new address", adapter.found.name())),
                    Err(cause) => Some(cause),
                };
                self.affect_port(port, failure, false);
            }
            Event::PortChanged(_) => {}
            Event::PairFailed(number) | Event::PairDrained(number) => {
                let Some(&(endpoint, index)) = adapter.owners.get(&number) else {
                    return;
                };
                let connection = self.rail(endpoint, index).connection.as_mut();
                let channel = &mut connection.expect("it owns a queue pair").channel;
                if let Event::PairFailed(_) = event {
                    channel
                        .failure
                        .get_or_insert("the adapter has refused one of its requests".to_owned());
                    self.due.push(endpoint);
                } else {
                    channel.is_drained = true;
                }
            }
        }
    }

    /// No completion will come from a port whose queues have failed.
    pub(super) fn give_up_failed_ports(&mut self) {
        for index in 0..self.adapters.len() {
            let adapter = &self.adapters[index];
            if adapter
                .port
                .as_ref()
                .is_some_and(|port| port.has_failed && port.channels > 0)
            {
                let cause = format!("adapter {} has failed", adapter.found.device);
                self.affect_port(index, Some(cause), true);
            }
        }
    }

    /// Fails the lanes of a port that has gone down or moved, and retries those of one that is back.
    fn affect_port(&mut self, port: usize, failure: Option<String>, is_for_good: bool) {
        for &endpoint in &self.known {
            let peer = self.peers[endpoint.index()]
                .as_mut()
                .expect("the peer is planned");
            // A lane that nothing can replace is left to the adapter's retries: the port may return.
            let gives_up = is_for_good || peer.has_spare_lane();
            for rail in peer.rails.iter_mut().filter(|rail| rail.port == port) {
                rail.backoff.start_afresh();
                if let (Some(connection), Some(cause), true) =
                    (&mut rail.connection, &failure, gives_up)
                {
                    connection.channel.failure.get_or_insert(cause.clone());
                }
            }
            self.due.push(endpoint);
        }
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
