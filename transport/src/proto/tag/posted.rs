//! Receives that wait for their message.

use super::matching::PostedQueue;
use crate::datatype::BlockMut;
use crate::proto::peer::{Operation, Operations, Stage};
use crate::types::completion::{Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message};
use crate::types::slab::SlabKey;

pub(super) type Posted = PostedQueue<Receive, ReceiveId>;

/// What a posted receive needs until its match.
#[derive(Clone, Copy)]
pub(super) enum Receive {
    /// The usual case, which a short message finishes without an operation ever being made.
    Block {
        block: BlockMut,
        token: Token,
        from: Option<Endpoint>,
    },
    Operation(SlabKey),
}

/// What tells a posted receive from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ReceiveId {
    Token(Token),
    /// The bits of an operation that has no token.
    Operation(u64),
}

impl Receive {
    pub fn id(&self, operations: &Operations) -> ReceiveId {
        match *self {
            Self::Block { token, .. } => ReceiveId::Token(token),
            Self::Operation(key) => (operations[key].token)
                .map_or(ReceiveId::Operation(key.to_bits()), ReceiveId::Token),
        }
    }

    /// The peer that it names, its room and its token.
    pub fn details(&self, operations: &Operations) -> (Option<Endpoint>, usize, Option<Token>) {
        match *self {
            Self::Block { block, token, from } => (from, block.len(), Some(token)),
            Self::Operation(key) => {
                let receive = &operations[key];
                (receive.peer, receive.buffer.len(), receive.token)
            }
        }
    }

    /// Whether it takes `len` bytes in one piece.
    pub fn has_block_for(&self, len: usize, operations: &Operations) -> bool {
        match *self {
            Self::Block { block, .. } => len <= block.len(),
            Self::Operation(key) => {
                operations[key].buffer.is_contiguous() && len <= operations[key].buffer.len()
            }
        }
    }

    /// The operation of a receive that has left the queue.
    pub fn into_operation(self, operations: &mut Operations) -> SlabKey {
        match self {
            Self::Operation(receive) => receive,
            Self::Block { block, token, from } => operations.insert(Operation {
                token: Some(token),
                ..Operation::new(Stage::Filling, block.into(), from)
            }),
        }
    }

    /// Ends a receive that has left the queue with no message.
    pub fn end(self, operations: &mut Operations, status: Status) {
        let receive = self.into_operation(operations);
        operations.end(receive, status);
    }
}

/// Ends a [`Receive::Block`] with a message that fits. `shortcut` may take the completion, and
/// returns whether it did.
#[inline(always)]
pub(super) fn fill(
    (block, token): (BlockMut, Token),
    envelope: Envelope,
    payload: &[u8],
    shortcut: &mut impl FnMut(Token, Message) -> bool,
    operations: &mut Operations,
) {
    let len = payload.len();
    block.write(payload);
    if !shortcut(token, Message { envelope, len }) {
        operations.complete_done(token, envelope.context, envelope.source_and_tag(), len);
    }
}
