//! What happens when a peer, a context or the worker itself goes away. No request is left to hang.

use std::time::{Duration, Instant};

use super::frame::Frame;
use super::operation::{Operation, Stage};
use super::peer::Path;
use super::receive::{Body, Held, Receiver};
use super::{Engine, State};
use crate::address::Endpoint;
use crate::error::Error;
use crate::layout::Buffer;
use crate::link::Link;
use crate::message::{Bar, Envelope, Message};
use crate::request::{Started, Status, Token};
use crate::slab::SlabKey;

const WATCH_AFTER: Duration = Duration::from_millis(250);

impl State {
    fn fail_where(&mut self, error: &Error, affected: impl Fn(&Operation) -> bool) {
        self.end_where(&Status::failed(error), affected);
    }

    fn end_where(&mut self, status: &Status, affected: impl Fn(&Operation) -> bool) {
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
    fn fail_posted(&mut self, error: &Error, affected: impl Fn(Option<Endpoint>) -> bool) {
        let named = |receiver: &Receiver| match *receiver {
            Receiver::Block { from, .. } => from,
            Receiver::Operation(receive) => self.operations.table[receive].peer,
        };
        for receiver in self.posted.take_all(|receiver| affected(named(receiver))) {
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
        let (accesses, departing) = (peer.origin.abandon(), std::mem::take(&mut peer.departing));
        for notice in std::mem::take(&mut peer.notices) {
            // Bytes that were read are in place, whether or not the peer hears of it.
            if let (Frame::Matched { .. } | Frame::Taken { .. }, Some((receive, amount))) =
                (notice.frame, notice.settles)
            {
                self.operations.settle(receive, amount);
            }
        }
        for access in accesses {
            if self.operations.active(access).is_some() {
                self.operations.end(access, Status::failed(&error));
            }
        }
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
        self.fail_posted(&error, |named| named == Some(from));
        self.fail_where(&error, |operation| {
            operation.peer == Some(from) && matches!(operation.stage, Stage::Filling)
        });
        self.stream_lost(from);
        self.lost.push(from);
    }

    /// While a link cannot take new peers, any waiting receive may be waiting in vain.
    pub(super) fn set_fault(&mut self, fault: Option<Error>) {
        if let Some(error) = &fault {
            self.fail_posted(error, |_| true);
        }
        self.fault = fault;
    }

    fn bar_against(&self, envelope: Envelope) -> Option<&Bar> {
        self.bars
            .get(&envelope.context)
            .filter(|bar| (bar.covers)(envelope.tag))
    }

    #[cold]
    pub(super) fn is_unwanted(&self, held: SlabKey) -> bool {
        self.closing.is_some() || self.bar_against(self.held[held].message.envelope).is_some()
    }

    /// Drops a held message that is out of matching, and tells its sender if that one waits.
    #[cold]
    pub(super) fn decline(&mut self, key: SlabKey) {
        let Held {
            message,
            from,
            body,
        } = self.held.remove(key).expect("a held message");
        let waiting = match body {
            Body::Offer(offer) => Some(offer.send),
            Body::Eager { acknowledge, .. } => {
                self.release_credit(from, message.len);
                acknowledge
            }
        };
        if let Some(send) = waiting {
            let code = self.bar_against(message.envelope).map_or(0, |bar| bar.code);
            self.notify(from, Frame::Declined { send, code }, None);
        }
    }
}

impl<L: Link> Engine<L> {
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
        let watch = self.state.operations.table.insert(watch);
        self.state.operations.hand_over(watch, Some(token))
    }

    /// Cancels those operations, and all receives that have no message.
    pub fn cancel_waiting(&mut self) {
        for receiver in self.state.posted.take_all(|_| true) {
            let receive = self.state.operation_of(receiver);
            self.state.operations.end(receive, Status::Cancelled);
        }
        let is_watching = |operation: &Operation| matches!(operation.stage, Stage::Watching);
        self.state.end_where(&Status::Cancelled, is_watching);
    }

    /// Fails whatever is left, and takes its buffers back from the links.
    pub fn abandon(&mut self) {
        let is_left = |operation: &Operation| !matches!(operation.stage, Stage::Ended(_));
        if self
            .state
            .operations
            .table
            .iter()
            .any(|(_, operation)| is_left(operation))
        {
            for peer in 0..self.state.peers.len() as u32 {
                self.state.lose(Endpoint(peer), Error::WorkerClosed);
            }
            self.state.fail_where(&Error::WorkerClosed, is_left);
            self.sever();
        }
    }

    /// Whether the request to close has ended.
    pub fn has_closed(&mut self) -> bool {
        let State {
            closing,
            operations,
            ..
        } = &mut self.state;
        closing.is_some_and(|close| operations.active(close).is_none())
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

    pub(super) fn finish_closing(&mut self) {
        let State {
            closing: Some(close),
            operations,
            busy,
            ..
        } = &mut self.state
        else {
            return;
        };
        let is_moving = |operation: &Operation| {
            !matches!(
                operation.stage,
                Stage::Posted(_) | Stage::Watching | Stage::Closing | Stage::Ended(_)
            )
        };
        if operations.active(*close).is_some()
            && busy.iter().all(|&peer| self.lanes.has_hung_up(peer))
            && !operations
                .table
                .iter()
                .any(|(_, operation)| is_moving(operation))
            && self.lanes.is_delivered()
        {
            operations.end(*close, Status::Done(Message::default()));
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

    /// Drops the waiting messages of a context that is gone, so that they cannot match in the
    /// next context with that number.
    pub fn drop_context(&mut self, context: u64) {
        self.decline_waiting(|envelope| envelope.context == context);
    }

    fn decline_waiting(&mut self, unwanted: impl Fn(Envelope) -> bool) {
        if !self.state.unexpected.is_empty() {
            let orphans = self.state.unexpected.take_all(unwanted);
            orphans
                .into_iter()
                .for_each(|held| self.state.decline(held));
            self.serve_busy_peers();
        }
    }

    /// Replaces the context's bar. It applies to the messages that wait already, too.
    pub fn set_bar(&mut self, context: u64, bar: Option<Bar>) {
        let Some(bar) = bar else {
            self.state.bars.remove(&context);
            return;
        };
        self.state.bars.insert(context, bar);
        self.decline_waiting(|envelope| envelope.context == context && (bar.covers)(envelope.tag));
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

    /// Declines every message that has no receive, now or later. The request ends when all sends
    /// and matched receives have; since a peer that closes declines too, two cannot deadlock.
    pub fn close(&mut self, token: Option<Token>) -> Started {
        let close = Operation::new(Stage::Closing, Buffer::empty(), None);
        let close = self.state.operations.table.insert(close);
        assert!(
            self.state.closing.replace(close).is_none(),
            "a worker closes once"
        );
        self.state.unexpected = Default::default();
        let orphans: Vec<_> = self.state.held.iter().map(|(held, _)| held).collect();
        orphans
            .into_iter()
            .for_each(|held| self.state.decline(held));
        (0..self.state.peers.len() as u32)
            .for_each(|peer| self.state.review_stream(Endpoint(peer)));
        self.serve_busy_peers();
        self.finish_closing();
        self.state.operations.hand_over(close, token)
    }
}
