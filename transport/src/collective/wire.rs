//! How an executor's messages reach an engine.

use crate::datatype::{Block, BlockMut, Buffer};
use crate::link::Links;
use crate::proto::Engine;
use crate::types::completion::{SendMode, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Pattern};
use crate::worker::Worker;

/// A worker, for a call of the program's, or the engine of whoever holds the lock.
pub trait Wire {
    /// Whether the caller may call the program and Open MPI.
    const IS_PROGRAM: bool;

    /// Sends a short message if that can be done at once.
    fn try_send(&mut self, to: Endpoint, envelope: Envelope, block: Block) -> bool;

    fn send(&mut self, to: Endpoint, envelope: Envelope, buffer: Buffer, token: Token) -> Started;

    /// Returns the status if the receive has ended at once.
    fn receive_block(
        &mut self,
        pattern: Pattern,
        from: Endpoint,
        block: BlockMut,
        token: Token,
    ) -> Option<Status>;

    fn receive(
        &mut self,
        pattern: Pattern,
        from: Endpoint,
        buffer: Buffer,
        token: Token,
    ) -> Option<Status>;
}

macro_rules! calls {
    () => {
        #[inline(always)]
        fn send(
            &mut self,
            to: Endpoint,
            envelope: Envelope,
            buffer: Buffer,
            token: Token,
        ) -> Started {
            (**self).send(to, envelope, buffer, SendMode::Standard, Some(token))
        }

        #[inline(always)]
        fn receive_block(
            &mut self,
            pattern: Pattern,
            from: Endpoint,
            block: BlockMut,
            token: Token,
        ) -> Option<Status> {
            (**self)
                .receive_block(pattern, Some(from), block, token)
                .map(Status::Done)
        }

        #[inline(always)]
        fn receive(
            &mut self,
            pattern: Pattern,
            from: Endpoint,
            buffer: Buffer,
            token: Token,
        ) -> Option<Status> {
            (**self)
                .receive(pattern, Some(from), buffer, Some(token))
                .finished()
        }
    };
}

impl Wire for &Worker {
    const IS_PROGRAM: bool = true;

    #[inline(always)]
    fn try_send(&mut self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        !self.is_observed() && self.try_send_tiny(to, envelope, block)
            || (**self).try_send(to, envelope, block)
    }

    calls!();
}

impl<L: Links> Wire for &mut Engine<L> {
    const IS_PROGRAM: bool = false;

    #[inline(always)]
    fn try_send(&mut self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        let is_sent = self.try_send_tiny(to, envelope, block);
        if is_sent {
            self.observe_tiny(to, block.len());
        }
        is_sent
    }

    calls!();
}
