//! Cancelling receives and sends that have not matched.
//!
//! Only its receiver knows whether a message has a receive. So a retraction follows it in the
//! sequence, and the receiver declines the message if that is in matching and its sender waits.

use super::frame::Frame;
use super::operation::{Operations, Stage};
use super::outbox::Step;
use super::receive::Receiver;
use super::{Engine, State};
use crate::link::{Class, Links};
use crate::types::completion::{Request, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::slab::SlabKey;

/// What tells a posted receive from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ReceiveId {
    Token(Token),
    /// The bits of an operation that has no token.
    Operation(u64),
}

impl ReceiveId {
    fn of(receiver: &Receiver, operations: &Operations) -> Self {
        match *receiver {
            Receiver::Block { token, .. } => Self::Token(token),
            Receiver::Operation(key) => {
                (operations.table[key].token).map_or(Self::Operation(key.to_bits()), Self::Token)
            }
        }
    }
}

impl State {
    fn cancel_posted(&mut self, id: ReceiveId) {
        let id_of = |receiver: &Receiver| ReceiveId::of(receiver, &self.operations);
        if let Some(receiver) = self.posted.remove(id, id_of) {
            let receive = self.operation_of(receiver);
            self.operations.end(receive, Status::Cancelled);
        }
    }

    pub(super) fn retracted(&mut self, from: Endpoint, send: SlabKey) {
        if let Some(&held) = self.retractable.get(&(from, send.to_bits())) {
            self.unexpected.remove(held);
            self.decline(held);
        }
    }
}

impl<L: Links> Engine<L> {
    /// Ends a receive or a send that has not matched. Anything else goes on.
    pub fn cancel(&mut self, Request(key): Request) {
        let operations = &mut self.state.operations;
        let Some(operation) = operations.active(key) else {
            return;
        };
        match operation.stage {
            Stage::Posted => {
                let id = ReceiveId::of(&Receiver::Operation(key), operations);
                self.state.cancel_posted(id);
            }
            Stage::Sending(_) | Stage::Offered(..)
                if !operation.is_answered && !operation.is_retracted =>
            {
                operation.is_retracted = true;
                let to = operation.peer.expect("a send has a peer");
                let peer = &mut self.state.peers[to.index()];
                peer.sends.push_back(key);
                peer.short_limit = 0;
                self.state.mark_busy(to);
                self.feed(to);
            }
            _ => {}
        }
    }

    /// Cancels the receive that was started with `token`, unless it has matched.
    pub fn cancel_receive(&mut self, token: Token) {
        self.state.cancel_posted(ReceiveId::Token(token));
    }

    /// Takes the oldest queued send, which has left already and is queued again for its retraction.
    pub(super) fn send_retraction(&mut self, to: Endpoint, send: SlabKey) -> Step {
        let operation = self.state.operations.active(send);
        if operation.is_some_and(|operation| !operation.is_answered) {
            let sequence = self.state.peers[to.index()].next_sent;
            if !self.send_bare(to, Class::Data, &Frame::Retract { send }, sequence) {
                return Step::NoRoom;
            }
            self.state.peers[to.index()].next_sent = sequence.wrapping_add(1);
        }
        self.state.peers[to.index()].sends.pop_front();
        Step::Moved
    }
}
