//! Which sockets a poll reads: the busy ones directly, and the others when the kernel names them.

use std::time::Duration;

use super::peers::Peers;
use super::poller::{RailId, Role, Source};
use super::route::lane;
use super::socket;
use crate::link::Inbox;
use crate::link::bootstrap::Events;
use crate::link::stream::Turn;
use crate::types::endpoint::Endpoint;

/// This few busy sockets cost less to read than to ask the kernel about.
const MAX_READ_DIRECTLY: usize = 2;
/// Polls between two questions to the kernel about the idle sockets.
const POLLS_PER_LOOK: u32 = 32;
/// A look at the sockets takes as long as a message on a faster link. Beside one, it comes once in
/// this many polls: while a socket is busy, and while none is.
const POLLS_BESIDE_FASTER: [u32; 2] = [4, 16];

/// A socket is idle once it has carried nothing for between one and two of these.
const IDLE_AFTER: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Receiver {
    /// Lanes that have carried frames lately, each with its traffic at the last review.
    recent: Vec<(RailId, u64)>,
    /// Busy lanes that are out of the poller, since its bookkeeping delays every arrival.
    unreported: Vec<RailId>,
    polls_until_look: u32,
    polls_to_skip: u32,
    next_review: Duration,
    /// Present if the link is the bootstrap of another.
    pub bootstrap: Option<Events>,
}

impl Receiver {
    #[inline(never)]
    pub fn read_ready(&mut self, peers: &mut Peers, inbox: &mut impl Inbox) -> usize {
        if self.recent.len() > MAX_READ_DIRECTLY {
            self.polls_until_look = 0;
        } else {
            for index in 0..self.recent.len() {
                peers.mark_ready(self.recent[index].0, false);
            }
        }
        for index in 0..self.unreported.len() {
            peers.mark_ready(self.unreported[index], false);
        }
        if peers.open_lanes() > self.recent.len() || self.recent.len() > MAX_READ_DIRECTLY {
            self.polls_until_look = self.polls_until_look.checked_sub(1).unwrap_or_else(|| {
                peers.collect_events();
                POLLS_PER_LOOK
            });
        }
        let mut events = 0;
        // A lane with more to read goes to the back, so that it starves no other.
        for _ in 0..peers.ready.len() {
            let Some(id) = peers.ready.pop_front() else {
                break;
            };
            let turn = self.read(peers, id, inbox);
            events += turn.events;
            if turn.has_more {
                peers.ready.push_back(id);
            } else if let Some(rail) = peers.rail(id) {
                rail.is_ready = false;
            }
            if turn.is_stopped {
                return events.max(1);
            }
        }
        events
    }

    /// Reads what is ready, but only now and then if a faster link is polled too.
    #[inline]
    pub fn poll_beside(
        &mut self,
        peers: &mut Peers,
        inbox: &mut impl Inbox,
        has_faster_link: bool,
    ) -> usize {
        if self.polls_to_skip > 0 || peers.open_lanes() == 0 {
            self.polls_to_skip = self.polls_to_skip.saturating_sub(1);
            return 0;
        }
        let events = self.read_ready(peers, inbox);
        if has_faster_link && events == 0 {
            self.polls_to_skip =
                POLLS_BESIDE_FASTER[usize::from(self.recent.is_empty() && peers.ready.is_empty())];
        }
        events
    }

    #[inline]
    pub fn mark_recent(&mut self, peers: &mut Peers, id: RailId) {
        if peers
            .rail(id)
            .is_some_and(|rail| !std::mem::replace(&mut rail.is_recent, true))
        {
            self.recent.push((id, u64::MAX));
        }
    }

    #[inline]
    pub fn read(&mut self, peers: &mut Peers, id: RailId, inbox: &mut impl Inbox) -> Turn {
        let connection = peers.connection_mut(id);
        let intercept = |frame: &[u8]| {
            (self.bootstrap.as_mut()).is_some_and(|events| events.intercept(id.peer, frame))
        };
        let Some(connection) =
            connection.filter(|connection| connection.stop.is_none() && !connection.is_at_end)
        else {
            return Turn::default();
        };
        let (data, mut has_read) = (&connection.data, false);
        connection.outbound.end_burst();
        let outcome = connection.inbound.read(
            (id.peer, lane(id.rail)),
            inbox,
            intercept,
            |first, second| {
                socket::receive_in_place(data, first, second).inspect(|_| has_read = true)
            },
        );
        connection.heard += u64::from(has_read);
        match outcome {
            Ok(mut turn) => {
                // A short read says nothing of an end that has no event of its own any more.
                turn.has_more |= connection.is_closing && has_read;
                connection.is_closing &= turn.has_more;
                if has_read {
                    self.mark_recent(peers, id);
                }
                turn
            }
            Err(stop) => {
                connection.stop = Some(stop);
                peers.news.push(Source::Rail(id, Role::Data));
                Turn {
                    events: 1,
                    ..Turn::default()
                }
            }
        }
    }

    /// Returns false if the kernel has no room for some lane, which polls then go on reading.
    fn report_all(&mut self, peers: &mut Peers) -> bool {
        let mut unreported = std::mem::take(&mut self.unreported);
        unreported.retain(|&id| !peers.set_reported(id, true));
        self.unreported = unreported;
        self.unreported.is_empty()
    }

    pub fn review_recent(&mut self, peers: &mut Peers) {
        if peers.now() < self.next_review {
            return;
        }
        self.next_review = peers.now() + IDLE_AFTER;
        let mut recent = std::mem::take(&mut self.recent);
        recent.retain_mut(|(id, reviewed)| {
            let Some(rail) = peers.rail(*id) else {
                return false;
            };
            let traffic = rail
                .connection
                .as_ref()
                .map(|connection| connection.heard + connection.outbound.accepted);
            rail.is_recent =
                traffic.is_some_and(|traffic| std::mem::replace(reviewed, traffic) != traffic);
            rail.is_recent
        });
        let is_few = recent.len() <= MAX_READ_DIRECTLY;
        let is_busy = |id: &RailId| is_few && recent.iter().any(|(busy, _)| busy == id);
        if !self.unreported.iter().all(is_busy) {
            self.report_all(peers);
        }
        for &(id, _) in recent.iter().filter(|_| is_few) {
            if !self.unreported.contains(&id) && peers.set_reported(id, false) {
                self.unreported.push(id);
            }
        }
        self.recent = recent;
    }

    /// Returns false if there is work already.
    pub fn request_wakeup(&mut self, peers: &mut Peers) -> bool {
        let has_messages = |events: &Events| !events.messages.is_empty();
        if self.bootstrap.as_ref().is_some_and(has_messages) || !self.report_all(peers) {
            return false;
        }
        peers.collect_events();
        // With no lane open, nothing polls, and what is listed as ready has no connection.
        (peers.ready.is_empty() || peers.open_lanes() == 0) && peers.news.is_empty()
    }

    pub fn forget(&mut self, peer: Endpoint) {
        self.recent.retain(|(id, _)| id.peer != peer);
        self.unreported.retain(|id| id.peer != peer);
        if let Some(events) = &mut self.bootstrap {
            events.messages.retain(|&(from, _)| from != peer);
            events.changed.retain(|&changed| changed != peer);
        }
    }

    pub fn cancel_wakeup(&mut self) {
        (self.polls_until_look, self.polls_to_skip) = (0, 0);
    }
}
