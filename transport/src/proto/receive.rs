//! Starting receives and probes, and joining a receive to a message that came first.

use smallvec::SmallVec;

use super::frame::Frame;
use super::loss::may_be_new;
use super::operation::{Operation, Stage, outcome};
use super::peer::Target;
use super::pull::Rts;
use super::{Engine, State, credit};
use crate::datatype::{BlockMut, Buffer, copy_bytes};
use crate::link::Links;
use crate::types::completion::{Matched, Request, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message, Pattern};
use crate::types::error::Error;
use crate::types::slab::{Slab, SlabKey};

/// Payload of up to this length waits without an allocation.
pub(super) const INLINE_PAYLOAD: usize = 32;
pub(super) type Payload = SmallVec<[u8; INLINE_PAYLOAD]>;

/// What a posted receive needs until its match.
#[derive(Clone, Copy)]
pub(super) enum Receiver {
    /// The usual case, which a short message finishes without an operation ever being made.
    Block {
        block: BlockMut,
        token: Token,
        from: Option<Endpoint>,
    },
    Operation(SlabKey),
}

pub(super) enum Body {
    /// The bytes so far. A synchronous send names itself in `acknowledge`.
    Eager {
        bytes: Payload,
        acknowledge: Option<SlabKey>,
    },
    Rts(Rts),
}

/// A message that came before its receive.
pub(super) struct Unexpected {
    pub message: Message,
    pub from: Endpoint,
    pub body: Body,
}

impl Unexpected {
    /// Keeps a whole message of at most [`INLINE_PAYLOAD`] bytes. They are copied last, straight to
    /// their place: moving them there just after a copy would stall the processor.
    #[inline(always)]
    pub fn keep_inline(
        table: &mut Slab<Self>,
        from: Endpoint,
        envelope: Envelope,
        payload: &[u8],
    ) -> SlabKey {
        let len = payload.len();
        let (key, held) = table.insert_and_get(Self {
            message: Message { envelope, len },
            from,
            body: Body::Eager {
                bytes: Payload::from_buf_and_len([0; INLINE_PAYLOAD], len),
                acknowledge: None,
            },
        });
        if let Body::Eager { bytes, .. } = &mut held.body {
            copy_bytes(payload, bytes);
        }
        key
    }

    /// Its bytes, if they are all here and its sender waits for nothing.
    #[inline(always)]
    fn whole(&self) -> Option<&Payload> {
        match &self.body {
            Body::Eager {
                bytes,
                acknowledge: None,
            } if bytes.len() >= self.message.len => Some(bytes),
            _ => None,
        }
    }

    /// Its sender and the bits of the send, if that ends only with a receive.
    #[inline(always)]
    pub fn waiting_send(&self) -> Option<(Endpoint, u64)> {
        let send = match &self.body {
            Body::Eager { acknowledge, .. } => (*acknowledge)?,
            Body::Rts(offer) => offer.send,
        };
        Some((self.from, send.to_bits()))
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Eager { bytes, .. } => bytes.len(),
            Body::Rts(_) => 0,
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

    /// Comes whenever a held message leaves matching, unless it is [whole](Held::whole).
    pub(super) fn forbid_retraction(&mut self, held: SlabKey) {
        if let Some(send) = self.held[held].waiting_send() {
            self.retractable.remove(&send);
        }
    }

    /// The operation of a receive that has left the queue.
    pub(super) fn operation_of(&mut self, receiver: Receiver) -> SlabKey {
        match receiver {
            Receiver::Operation(receive) => receive,
            Receiver::Block { block, token, from } => self.operations.insert(Operation {
                token: Some(token),
                ..Operation::new(Stage::Filling, block.into(), from)
            }),
        }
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

impl<L: Links> Engine<L> {
    /// Posts a receive, if no message waits and that needs no call to anything.
    #[inline(always)]
    pub fn try_post(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) -> bool {
        let state = &mut self.state;
        let is_simple = state.unexpected.is_empty()
            && (state.lost.is_empty() || state.obstacle(from).is_none())
            && !state.posted.is_full()
            && from.is_none_or(|from| self.lanes.link.expects(from));
        if is_simple {
            (state.posted).push(pattern, Receiver::Block { block, token, from });
        }
        is_simple
    }

    /// As [`Engine::receive`] for a block of bytes. Returns the message if the receive is done at
    /// once; any other end is reported.
    #[inline(always)]
    pub fn receive_block(
        &mut self,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) -> Option<Message> {
        // Without the first test the search's hash would be computed for an empty queue too.
        let status = if !self.state.unexpected.is_empty()
            && let Some(held) = self.state.unexpected.take(pattern)
        {
            if self.state.held[held].message.len <= block.len()
                && let Some(message) = self.take_whole(
                    held,
                    #[inline(always)]
                    |bytes| block.write(bytes),
                )
            {
                return Some(message);
            }
            self.receive_held(held, block.into(), Some(token))
                .finished()?
        } else if let Some(error) = self.state.obstacle(from) {
            Status::failed(error)
        } else {
            self.post(pattern, from, Receiver::Block { block, token, from });
            return None;
        };
        self.state.operations.reports.push_back((token, status));
        None
    }

    #[inline(always)]
    fn post(&mut self, pattern: Pattern, from: Option<Endpoint>, receiver: Receiver) {
        self.state.posted.push(pattern, receiver);
        if let Some(from) = from {
            self.lanes.link.expect(from);
        }
    }

    /// `from` is the peer that `pattern` names, if it names one.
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
        let operation = Operation::new(Stage::Posted, buffer, from);
        let receive = self
            .state
            .operations
            .insert(Operation { token, ..operation });
        self.post(pattern, from, Receiver::Operation(receive));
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
    fn receive_held(&mut self, held: SlabKey, mut buffer: Buffer, token: Option<Token>) -> Started {
        match self.take_whole(held, |bytes| buffer.unpack(0, bytes)) {
            Some(message) => Started::Finished(outcome(message, &buffer)),
            None => self.join(held, buffer, token),
        }
    }

    /// Gives a held message to `take` if it is [whole](Held::whole).
    #[inline(always)]
    fn take_whole(&mut self, held: SlabKey, take: impl FnOnce(&[u8])) -> Option<Message> {
        let waiting @ &Unexpected { message, from, .. } = &self.state.held[held];
        take(waiting.whole()?);
        self.state.held.discard(held);
        self.state.release_credit(from, message.len);
        if !self.state.peers[from.index()].notices.is_empty() {
            self.send_queued(from);
        }
        Some(message)
    }

    #[inline(never)]
    fn join(&mut self, held: SlabKey, buffer: Buffer, token: Option<Token>) -> Started {
        let from = self.state.held[held].from;
        let receive = self.state.join(held, buffer);
        self.send_queued(from);
        self.state.operations.hand_over(receive, token)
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
            Some(held) => {
                self.state.forbid_retraction(held);
                let message = self.state.held[held].message;
                Ok(Some(Matched { held, message }))
            }
            None => self.missed(from).map(|()| None),
        }
    }

    fn missed(&mut self, from: Option<Endpoint>) -> Result<(), Error> {
        if let Some(from) = from {
            self.lanes.link.expect(from);
        }
        let fault = (self.state.fault.as_ref()).filter(|_| may_be_new(&self.state.peers, from));
        match self.state.obstacle(from).or(fault) {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }
}

impl State {
    /// Starts a receive for a held message that still needs frames to arrive or leave.
    fn join(&mut self, key: SlabKey, buffer: Buffer) -> SlabKey {
        self.forbid_retraction(key);
        let Unexpected {
            message,
            from,
            body,
        } = self.held.remove(key).expect("a held message");
        let operation = Operation::new(Stage::Filling, buffer, Some(from));
        let receive = self.operations.insert(operation);
        let (bytes, acknowledge) = match body {
            Body::Eager { bytes, acknowledge } => (bytes, acknowledge),
            Body::Rts(offer) => {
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
