//! What happens when a peer goes away. No request is left to hang.

use std::time::{Duration, Instant};

use super::frame::Frame;
use super::operation::{Operation, Stage};
use super::peer::{Path, Peer};
use super::receive::Receiver;
use super::{Engine, State};
use crate::datatype::Buffer;
use crate::link::Links;
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

const WATCH_AFTER: Duration = Duration::from_millis(250);

/// Whether a message from `from`, or from anyone, may need a new connection.
pub(super) fn may_be_new(peers: &[Peer], from: Option<Endpoint>) -> bool {
    from.is_none_or(|from| (peers[from.index()].orders.iter()).all(|order| order.next == 0))
}

impl State {
    pub(super) fn fail_where(&mut self, error: &Error, affected: impl Fn(&Operation) -> bool) {
        self.end_where(&Status::failed(error), affected);
    }

    pub(super) fn end_where(&mut self, status: &Status, affected: impl Fn(&Operation) -> bool) {
        let all = self.operations.table.iter();
        let keys: Vec<_> = all
            .filter(|(_, operation)| affected(operation))
            .map(|(key, _)| key)
            .collect();
        for key in keys {
            self.operations.end(key, status.clone());
        }
    }

    /// Fails the posted receives for whose named peer, if any, `affected` holds.
    fn fail_posted(&mut self, error: &Error, affected: impl Fn(&[Peer], Option<Endpoint>) -> bool) {
        let named = |receiver: &Receiver| match *receiver {
            Receiver::Block { from, .. } => from,
            Receiver::Operation(receive) => self.operations.table[receive].peer,
        };
        for receiver in self
            .posted
            .take_all(|receiver| affected(&self.peers, named(receiver)))
        {
            let receive = self.operation_of(receiver);
            self.operations.end(receive, Status::failed(error));
        }
    }

    /// Ends whatever needs a frame to reach the peer. Its eager messages can still be received:
    /// it may have sent them and ended.
    pub(super) fn close_path(&mut self, to: Endpoint, error: Error) {
        let peer = &mut self.peers[to.index()];
        if peer.failure().is_none() {
            self.newly_failed.push_back(to);
        }
        peer.path = Path::Closed(error.clone());
        peer.short_limit = 0;
        (peer.sends, peer.pushes, peer.pulls, peer.target) = Default::default();
        if let Some(stream) = &mut peer.stream {
            stream.abandon_writes();
        }
        let departing = std::mem::take(&mut peer.departing);
        for notice in std::mem::take(&mut peer.notices) {
            // Bytes that were read are in place, whether or not the peer hears of it.
            if let (Frame::Matched { .. } | Frame::ReadDone { .. }, Some((receive, amount))) =
                (notice.frame, notice.settles)
            {
                self.operations.settle(receive, amount);
            }
        }
        self.abandon_accesses(to, &error);
        self.fail_where(&error, |operation| {
            let needs_path = matches!(
                operation.stage,
                Stage::Sending(_)
                    | Stage::Offered(..)
                    | Stage::Pulling(..)
                    | Stage::Accessing
                    | Stage::Writing
                    | Stage::Watching
            );
            operation.peer == Some(to) && needs_path
        });
        departing
            .into_iter()
            .for_each(|(_, receive)| self.operations.let_go(receive));
        self.severed.push(to);
        self.mark_busy(to);
    }

    /// Ends whatever involves the peer. Its whole eager messages and stream bytes that wait here stay.
    pub(super) fn lose(&mut self, from: Endpoint, error: Error) {
        let peer = &mut self.peers[from.index()];
        if std::mem::replace(&mut peer.is_lost, true) {
            return;
        }
        (peer.assembly, peer.orders) = Default::default();
        // With no credit left, none of its frames takes the short path.
        self.budget.close(&mut peer.account);
        self.close_path(from, error.clone());
        self.fail_posted(&error, |_, named| named == Some(from));
        self.fail_where(&error, |operation| {
            operation.peer == Some(from) && matches!(operation.stage, Stage::Filling)
        });
        self.stream_lost(from);
        self.lost.push(from);
    }

    /// While a link cannot take new peers, a receive may be waiting in vain, unless its peer has been heard.
    pub(super) fn set_fault(&mut self, fault: Option<Error>) {
        if let Some(error) = &fault {
            self.fail_posted(error, may_be_new);
        }
        self.fault = fault;
    }
}

impl<L: Links> Engine<L> {
    /// Takes back from the link the buffers of operations that have failed. It must come before the
    /// link's next write after the caller has learnt of the failure.
    #[inline]
    pub(super) fn sever(&mut self) {
        while let Some(peer) = self.state.severed.pop() {
            self.lanes.disconnect(peer);
        }
    }

    /// Makes sure that the peer's loss is noticed, even if no frame passes. Most peers are soon
    /// sent to or heard from, so this opens a way only after a while.
    pub fn watch(&mut self, peer: Endpoint) {
        if matches!(self.state.peers[peer.index()].path, Path::Unopened) {
            self.state.unwatched.push_back((peer, None));
        }
    }

    /// An operation that fails when the peer can no longer be reached, and otherwise never ends.
    pub fn await_failure(&mut self, peer: Endpoint, token: Token) -> Started {
        if let Some(error) = self.state.peers[peer.index()].failure() {
            return Started::Finished(Status::failed(error));
        }
        let watch = Operation::new(Stage::Watching, Buffer::empty(), Some(peer));
        let watch = self.state.operations.insert(watch);
        self.state.operations.hand_over(watch, Some(token))
    }

    pub(super) fn open_watches(&mut self, now: Instant) {
        let fresh = self
            .state
            .unwatched
            .iter_mut()
            .rev()
            .take_while(|(_, due)| due.is_none());
        fresh.for_each(|(_, due)| *due = Some(now + WATCH_AFTER));
        while let Some(&(peer, Some(due))) = self.state.unwatched.front()
            && due <= now
        {
            self.state.unwatched.pop_front();
            if !self.lanes.link.watches(peer) && self.state.closing.is_none() {
                self.open_path(peer);
            }
        }
    }

    /// Why the first peer was lost whose name `matters`.
    pub fn first_loss(&self, matters: impl Fn(u64) -> bool) -> Option<&Error> {
        let mut lost = self
            .state
            .lost
            .iter()
            .map(|peer| &self.state.peers[peer.index()]);
        lost.find(|peer| matters(peer.address.name))?.failure()
    }

    /// Takes the peer for lost, on someone else's word.
    pub fn give_up(&mut self, endpoint: Endpoint, cause: &str) {
        let peer = &self.state.peers[endpoint.index()];
        let error = peer
            .failure()
            .cloned()
            .unwrap_or_else(|| Error::Unreachable {
                peer: peer.address.label.clone(),
                cause: cause.to_owned(),
            });
        self.state.lose(endpoint, error);
        self.sever();
    }

    /// The name of a peer that can no longer be reached, and why. Each is given once.
    pub fn next_failed_peer(&mut self) -> Option<(u64, Error)> {
        let peer = &self.state.peers[self.state.newly_failed.pop_front()?.index()];
        Some((peer.address.name, peer.failure()?.clone()))
    }
}
