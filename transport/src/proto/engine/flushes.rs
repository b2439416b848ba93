//! Flushing and closing one endpoint. Neither needs an answer that the earlier operations do not.

use std::sync::Arc;

use rucx_params::LinkKind;

use super::progress::{Engine, Turns};
use super::state::{Flush, Goal};
use crate::datatype::Buffer;
use crate::link::Links;
use crate::proto::peer::{Farewell, Operation, Settles, Stage};
use crate::proto::rma::{Observer, ScopeId};
use crate::types::completion::{Request, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;

fn is_outgoing(stage: &Stage) -> bool {
    matches!(
        stage,
        Stage::Sending(_) | Stage::Pushing(..) | Stage::Accessing | Stage::Writing
    )
}

/// Or is a receive that has matched.
fn is_transfer(stage: &Stage) -> bool {
    is_outgoing(stage) || matches!(stage, Stage::Filling | Stage::Pulling(..))
}

impl<L: Links> Engine<L> {
    /// Ends, at a later turn of the timers, when the earlier sends to the peer have, and the scope's accesses to it
    /// are complete. It fails if one of those does, or if the peer is lost.
    pub fn flush_endpoint(&mut self, peer: Endpoint, scope: ScopeId, token: Token) -> Started {
        match self.inner.shared.peers[peer].is_shut() {
            true => Started::Finished(Status::failed(&Error::EndpointClosed)),
            false => self.start_flush(peer, Goal::Flush, scope, token),
        }
    }

    /// Flushes, tells the peer, and ends the connection.
    pub fn close_endpoint(&mut self, peer: Endpoint, scope: ScopeId, token: Token) -> Started {
        let record = &self.inner.shared.peers[peer];
        if record.failure() == Some(&Error::Forgotten) {
            return Started::Finished(Status::Done(Message::NONE));
        } else if record.is_shut() {
            return Started::Finished(Status::failed(&Error::EndpointClosed));
        }
        self.shut(peer);
        self.start_flush(peer, Goal::Close, scope, token)
    }

    /// Ends the connection at once, and fails whatever is under way on it.
    pub fn abort_endpoint(&mut self, peer: Endpoint) {
        self.shut(peer);
        self.bid_farewell_at_once(peer, Farewell::Closed);
        self.end_connection(peer);
    }

    /// Tells the peers that this worker is about to end, as far as that can be done without waiting.
    pub fn bid_farewell_to_all(&mut self) {
        for peer in self.inner.shared.peers.endpoints() {
            let record = &self.inner.shared.peers[peer];
            if record.is_open() || record.has_been_heard() {
                self.bid_farewell_at_once(peer, Farewell::WorkerEnded);
            }
        }
    }

    fn bid_farewell_at_once(&mut self, peer: Endpoint, farewell: Farewell) {
        if self.open_path(peer, Turns::All) && self.lanes.is_settled(peer) {
            let out = &mut self.inner.shared.writer(peer, &mut self.lanes);
            out.queue_control(farewell.header(), Settles::Nothing);
            out.send_control();
            out.transmit();
        }
    }

    /// Refuses new operations, cancels those that only wait, and drops what has arrived unread.
    fn shut(&mut self, peer: Endpoint) {
        let out = &mut self.inner.shared.outbox(peer);
        out.peer.shut();
        let (receiver, cancelled) = (&mut self.inner.tag.receiver, &Status::Cancelled);
        receiver.end_posted(out.operations, cancelled, |from| from == Some(peer));
        (out.operations).end_where(cancelled, |it| {
            it.peer == Some(peer) && matches!(it.stage, Stage::Watching)
        });
        receiver.unexpected.decline_peer(out);
        self.inner.stream.review(out);
    }

    fn end_connection(&mut self, peer: Endpoint) {
        self.inner.lose(peer, &Error::EndpointClosed);
        (self.inner.tag.receiver.unexpected).decline_peer(&mut self.inner.shared.outbox(peer));
        // Over verbs only a hang-up tells at once. Over TCP a reset does so sooner.
        if self.inner.shared.peers[peer].lane().kind == LinkKind::Verbs {
            self.lanes.forget(peer);
        }
        self.sever();
    }

    fn start_flush(&mut self, peer: Endpoint, goal: Goal, scope: ScopeId, token: Token) -> Started {
        // What has failed earlier in the scope may concern other peers.
        let accesses = self.flush(scope, Some(peer), &Arc::new(Observer::new(u64::MAX)), None);
        let operations = &mut self.inner.shared.operations;
        let mut earlier = operations.of_peer(peer, is_outgoing);
        if let Started::Pending(Request(accesses)) = accesses {
            operations.detach(accesses);
            earlier.push(accesses);
        }
        operations.failed.get_or_insert_default();
        let request = operations.insert(Operation::new(Stage::Closing, Buffer::empty(), None));
        self.connections.flushes.push(Flush {
            peer,
            goal: match goal {
                Goal::Flush if !earlier.is_empty() => Goal::Drain,
                _ => goal,
            },
            request: Some(request),
            earlier,
            failure: None,
        });
        operations.hand_over(request, Some(token))
    }

    /// Closes the connection of a peer that has connected in vain.
    pub(super) fn turn_away(&mut self, peer: Endpoint) {
        // A farewell through a ring would be a new connection, which the peer might turn away too.
        if self.lanes.link.lanes(peer).is_empty() {
            return self.end_connection(peer);
        }
        self.connections.flushes.push(Flush {
            peer,
            goal: Goal::Close,
            request: None,
            earlier: Vec::new(),
            failure: None,
        });
    }

    pub(super) fn advance_flushes(&mut self) {
        let mut flushes = std::mem::take(&mut self.connections.flushes);
        for (key, status) in self
            .inner
            .shared
            .operations
            .failed
            .iter_mut()
            .flat_map(std::mem::take)
        {
            let is_hit =
                |flush: &&mut Flush| flush.failure.is_none() && flush.earlier.contains(&key);
            for flush in flushes.iter_mut().filter(is_hit) {
                flush.failure = Some(status.clone());
            }
        }
        flushes.retain_mut(|flush| {
            let Some(status) = self.advance_flush(flush) else {
                return true;
            };
            if flush.goal.closes() {
                self.end_connection(flush.peer);
            }
            let operations = &mut self.inner.shared.operations;
            if let Some(request) = flush.request.filter(|&it| operations.active(it).is_some()) {
                operations.end(request, flush.failure.take().unwrap_or(status));
            }
            false
        });
        self.inner
            .shared
            .operations
            .failed
            .take_if(|_| flushes.is_empty());
        self.connections.flushes = flushes;
    }

    /// Returns how it ends, unless one of its operations has failed.
    fn advance_flush(&mut self, flush: &mut Flush) -> Option<Status> {
        let (to, done) = (flush.peer, Status::Done(Message::NONE));
        let out = &mut self.inner.shared.outbox(to);
        if let Some(error) = out.peer.failure() {
            let is_orderly = match flush.goal {
                Goal::Flush => false,
                Goal::Drain | Goal::Close => out.peer.farewell().is_some(),
                Goal::Leave => *error != Error::EndpointClosed,
            };
            return Some(if is_orderly {
                done
            } else {
                Status::failed(error)
            });
        }
        if flush.goal.closes() {
            // The peer may be closing too, and waiting for its sends.
            self.inner
                .tag
                .receiver
                .unexpected
                .decline_waiting_sends(out);
        }
        while (flush.earlier.last()).is_some_and(|&key| out.operations.active(key).is_none()) {
            flush.earlier.pop();
        }
        // Its loss, or its farewell, will soon tell how this ends.
        let is_going = out.peer.farewell().is_some()
            || self.lanes.link.has_hung_up(to)
            || self.lanes.has_hung_up(to);
        let is_waiting =
            !flush.earlier.is_empty() || out.peer.is_dialling() || out.peer.has_control();
        match flush.goal {
            Goal::Leave => {
                (is_going || !is_waiting && self.lanes.is_delivered_to(to)).then_some(done)
            }
            _ if is_going || is_waiting || !self.lanes.is_settled(to) => None,
            Goal::Flush | Goal::Drain => Some(done),
            Goal::Close => {
                flush.earlier = out.operations.of_peer(to, is_transfer);
                if !flush.earlier.is_empty() {
                    return None;
                }
                flush.goal = Goal::Leave;
                out.queue_control(Farewell::Closed.header(), Settles::Nothing);
                self.send_queued(to);
                self.advance_flush(flush)
            }
        }
    }
}
