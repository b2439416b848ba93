//! Which sockets a poll reads: the busy ones directly, and the others when the kernel names them.

use super::poller::{RailId, Role, Source};
use super::rail::Rail;
use super::{Tcp, lane, socket};
use crate::link::Inbox;
use crate::link::stream::Turn;

/// This few busy sockets cost less to read than to ask the kernel about.
const MAX_READ_DIRECTLY: usize = 2;
/// Polls between two questions to the kernel about the idle sockets.
const POLLS_PER_LOOK: u32 = 32;
/// A look at the sockets takes as long as a message on a faster link. Beside one, it comes once in
/// this many polls: while a socket is busy, and while none is.
const POLLS_BESIDE_FASTER: [u32; 2] = [4, 16];

impl Tcp {
    #[inline(never)]
    pub(super) fn read_ready(&mut self, inbox: &mut impl Inbox) -> usize {
        if self.recent.len() > MAX_READ_DIRECTLY {
            self.polls_until_look = 0;
        } else {
            for index in 0..self.recent.len() {
                self.mark_ready(self.recent[index].0, false);
            }
        }
        for index in 0..self.unreported.len() {
            self.mark_ready(self.unreported[index], false);
        }
        if self.open_lanes > self.recent.len() || self.recent.len() > MAX_READ_DIRECTLY {
            self.polls_until_look = self.polls_until_look.checked_sub(1).unwrap_or_else(|| {
                self.collect_events();
                POLLS_PER_LOOK
            });
        }
        let mut events = 0;
        // A lane with more to read goes to the back, so that it starves no other.
        for _ in 0..self.ready.len() {
            let Some(id) = self.ready.pop_front() else {
                break;
            };
            let turn = self.read(id, inbox);
            events += turn.events;
            if turn.has_more {
                self.ready.push_back(id);
            } else if let Some(rail) = self.rail(id) {
                rail.is_ready = false;
            }
            if turn.is_stopped {
                return events.max(1);
            }
        }
        events
    }

    /// As `poll`, but only now and then if a faster link is polled too.
    #[inline]
    pub fn poll_beside(&mut self, inbox: &mut impl Inbox, has_faster_link: bool) -> usize {
        if self.polls_to_skip > 0 || !self.has_open_lanes() {
            self.polls_to_skip = self.polls_to_skip.saturating_sub(1);
            return 0;
        }
        let events = self.read_ready(inbox);
        if has_faster_link && events == 0 {
            self.polls_to_skip =
                POLLS_BESIDE_FASTER[usize::from(self.recent.is_empty() && self.ready.is_empty())];
        }
        events
    }

    #[inline]
    pub(super) fn mark_recent(&mut self, id: RailId) {
        if self
            .rail(id)
            .is_some_and(|rail| !std::mem::replace(&mut rail.is_recent, true))
        {
            self.recent.push((id, u64::MAX));
        }
    }

    pub(super) fn mark_ready(&mut self, id: RailId, may_have_ended: bool) {
        let Some(Rail {
            connection: Some(connection),
            is_ready,
            ..
        }) = self.rail(id)
        else {
            return;
        };
        connection.is_closing |= may_have_ended;
        if !std::mem::replace(is_ready, true) {
            self.ready.push_back(id);
        }
    }

    pub(super) fn collect_events(&mut self) {
        let Some(poller) = self.poller.take() else {
            return;
        };
        poller.take_events(|source, has_ended| {
            if let Source::Rail(id, Role::Data) = source {
                self.mark_ready(id, has_ended);
                if !self.rail(id).is_some_and(|rail| rail.has_calls()) {
                    return;
                }
            }
            if !matches!(source, Source::Listener(_)) || !self.news.contains(&source) {
                self.news.push(source);
            }
        });
        self.poller = Some(poller);
    }

    #[inline]
    pub(super) fn read(&mut self, id: RailId, inbox: &mut impl Inbox) -> Turn {
        let connection = (self.peers.get_mut(id.peer.index()))
            .and_then(|peer| peer.as_mut()?.rails.get_mut(usize::from(id.rail)))
            .and_then(|rail| rail.connection.as_deref_mut());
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
                    self.mark_recent(id);
                }
                turn
            }
            Err(stop) => {
                connection.stop = Some(stop);
                self.news.push(Source::Rail(id, Role::Data));
                Turn {
                    events: 1,
                    ..Turn::default()
                }
            }
        }
    }

    /// Takes a lane's data socket out of the poller, or puts it back. Returns whether it is so now.
    fn set_reported(&mut self, id: RailId, is_reported: bool) -> bool {
        let poller = self.poller.take();
        let connection = self
            .rail(id)
            .and_then(|rail| rail.connection.as_deref_mut());
        let is_set = poller
            .as_ref()
            .zip(connection)
            .is_none_or(|(poller, connection)| {
                let is_set = connection.is_reported == is_reported
                    || match is_reported {
                        true => poller
                            .watch(&connection.data, Source::Rail(id, Role::Data))
                            .is_ok(),
                        false => poller.forget(&connection.data).is_ok(),
                    };
                connection.is_reported = is_reported == is_set;
                is_set
            });
        self.poller = poller;
        is_set
    }

    /// Returns false if the kernel has no room for some lane, which polls then go on reading.
    pub(super) fn report_all(&mut self) -> bool {
        let mut unreported = std::mem::take(&mut self.unreported);
        unreported.retain(|&id| !self.set_reported(id, true));
        self.unreported = unreported;
        self.unreported.is_empty()
    }

    pub(super) fn review_recent(&mut self) {
        let mut recent = std::mem::take(&mut self.recent);
        recent.retain_mut(|(id, reviewed)| {
            let Some(rail) = self.rail(*id) else {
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
            self.report_all();
        }
        for &(id, _) in recent.iter().filter(|_| is_few) {
            if !self.unreported.contains(&id) && self.set_reported(id, false) {
                self.unreported.push(id);
            }
        }
        self.recent = recent;
    }
}
