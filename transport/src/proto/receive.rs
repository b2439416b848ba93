//! Starting receives and probes, and joining a receive to a message that came first.

use smallvec::SmallVec;

use super::frame::Frame;
use super::operation::{Operation, Stage, outcome};
use super::peer::Target;
use super::pull::Offer;
use super::{Engine, State, credit};
use crate::address::Endpoint;
use crate::error::Error;
use crate::layout::Buffer;
use crate::link::Link;
use crate::message::{Message, Pattern};
use crate::request::{Matched, Request, Started, Status, Token};
use crate::slab::SlabKey;

/// Payload of up to this length waits without an allocation.
pub(super) const INLINE_PAYLOAD: usize = 32;
pub(super) type Payload = SmallVec<[u8; INLINE_PAYLOAD]>;

pub(super) enum Body {
    /// The bytes so far. A synchronous send names itself in `acknowledge`.
    Eager {
        bytes: Payload,
        acknowledge: Option<SlabKey>,
    },
    Offer(Offer),
}

/// A message that came before its receive.
pub(super) struct Held {
    pub message: Message,
    pub from: Endpoint,
    pub body: Body,
}

impl Held {
    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Eager { bytes, .. } => bytes.len(),
            Body::Offer(_) => 0,
        }
    }
}

impl State {
    /// Why a message from `from`, or from anyone, may never come.
    #[inline(always)]
    fn obstacle(&self, from: Option<Endpoint>) -> Option<&Error> {
        let peer = &self.peers[from?.index()];
        peer.is_lost.then(|| peer.failure()).flatten()
    }

    /// Makes a receive the destination of an eager message. It ends when all the bytes are
    /// settled, and the acknowledgement if there is one.
    pub(super) fn begin_filling(
        &mut self,
        receive: SlabKey,
        from: Endpoint,
        message: Message,
        acknowledge: Option<SlabKey>,
    ) {
        let operation = &mut self.operations.table[receive];
        operation.stage = Stage::Filling;
        operation.peer = Some(from);
        operation.message = message;
        operation.outstanding = message.len + usize::from(acknowledge.is_some());
        if let Some(send) = acknowledge {
            self.notify(from, Frame::Matched { send }, Some((receive, 1)));
        }
    }

    /// Gives back the credit of an eager message that waits no longer.
    #[inline]
    pub(super) fn release_credit(&mut self, from: Endpoint, len: usize) {
        let account = &mut self.peers[from.index()].account;
        account.release(credit::cost(len));
        if account.needs_review() {
            self.review_credit(from, 0);
        }
    }

    #[inline(never)]
    pub(super) fn review_credit(&mut self, from: Endpoint, wanted: usize) {
        let peer = &mut self.peers[from.index()];
        if peer.is_lost {
            return self.budget.close(&mut peer.account);
        }
        let bytes = self.budget.review(&mut peer.account, wanted);
        if bytes > 0 {
            self.notify(from, Frame::Grant { bytes }, None);
        }
    }
}

impl<L: Link> Engine<L> {
    /// `from` is the peer that `pattern` names, if it names one.
    #[inline(always)]
    pub fn receive(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        if !self.state.unexpected.is_empty()
            && let Some(held) = self.state.unexpected.take(pattern)
        {
            return self.receive_held(held, buffer, token);
        }
        if let Some(error) = self.state.obstacle(from) {
            return Started::Finished(Status::failed(error));
        }
        let operation = Operation::new(Stage::Posted(pattern), buffer, from);
        let receive = self
            .state
            .operations
            .table
            .insert(Operation { token, ..operation });
        self.state.posted.push(pattern, receive);
        if let Some(from) = from {
            self.link.expect(from);
        }
        Started::Pending(Request(receive))
    }

    pub fn receive_matched(
        &mut self,
        matched: Matched,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        self.receive_held(matched.held, buffer, token)
    }

    #[inline(never)]
    fn receive_held(&mut self, key: SlabKey, mut buffer: Buffer, token: Option<Token>) -> Started {
        let Held {
            message,
            from,
            ref body,
        } = self.state.held[key];
        let started = match body {
            Body::Eager {
                bytes,
                acknowledge: None,
            } if bytes.len() == message.len => {
                buffer.unpack(0, bytes);
                self.state.held.discard(key);
                self.state.release_credit(from, message.len);
                Started::Finished(outcome(message, &buffer))
            }
            _ => {
                let receive = self.state.join(key, buffer);
                self.flush(from);
                return self.state.operations.hand_over(receive, token);
            }
        };
        if !self.state.peers[from.index()].notices.is_empty() {
            self.flush(from);
        }
        started
    }

    /// The oldest waiting message that `pattern` accepts.
    pub fn probe(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
    ) -> Result<Option<Message>, Error> {
        match self.state.unexpected.peek(pattern) {
            Some(held) => Ok(Some(self.state.held[held].message)),
            None => self.missed(from).map(|()| None),
        }
    }

    /// As [`Engine::probe`], but takes the message out of matching.
    pub fn probe_and_match(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
    ) -> Result<Option<Matched>, Error> {
        match self.state.unexpected.take(pattern) {
            Some(held) => Ok(Some(Matched {
                held,
                message: self.state.held[held].message,
            })),
            None => self.missed(from).map(|()| None),
        }
    }

    fn missed(&mut self, from: Option<Endpoint>) -> Result<(), Error> {
        if let Some(from) = from {
            self.link.expect(from);
        }
        match self.state.obstacle(from).or(self.state.fault.as_ref()) {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// Ends a receive that has not matched. Anything else goes on.
    pub fn cancel(&mut self, request: Request) {
        if let Some(&Operation {
            stage: Stage::Posted(pattern),
            ..
        }) = self.state.operations.table.get(request.0)
        {
            self.state.posted.remove(pattern, request.0);
            self.state.operations.end(request.0, Status::Cancelled);
        }
    }
}

impl State {
    /// Starts a receive for a held message that still needs frames to arrive or leave.
    fn join(&mut self, key: SlabKey, buffer: Buffer) -> SlabKey {
        let Held {
            message,
            from,
            body,
        } = self.held.remove(key).expect("a held message");
        let operation = Operation::new(Stage::Filling, buffer, Some(from));
        let receive = self.operations.table.insert(operation);
        let (bytes, acknowledge) = match body {
            Body::Eager { bytes, acknowledge } => (bytes, acknowledge),
            Body::Offer(offer) => {
                self.begin_pulling(receive, from, message, offer);
                return receive;
            }
        };
        self.release_credit(from, message.len);
        if bytes.len() < message.len {
            if let Some(error) = self.obstacle(Some(from)) {
                self.operations.end(receive, Status::failed(error));
                return receive;
            }
            let assembly = self.peers[from.index()].assembly.as_mut();
            assembly.expect("the rest is on its way").target = Target::Receive(receive);
        }
        self.operations.table[receive].buffer.unpack(0, &bytes);
        self.begin_filling(receive, from, message, acknowledge);
        self.operations.settle(receive, bytes.len());
        receive
    }
}
