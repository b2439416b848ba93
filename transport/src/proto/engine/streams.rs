//! The calls on streams.

use super::progress::Engine;
use crate::datatype::{Block, BlockMut, Buffer};
use crate::link::Links;
use crate::proto::peer::Outbox;
use crate::proto::stream::{Chunk, LoneRead, ReadEnd};
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;

impl<L: Links> Engine<L> {
    /// Writes a block if that can be done at once, with no request.
    #[inline(always)]
    pub fn try_write(&mut self, to: Endpoint, block: Block) -> bool {
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        self.inner.stream.try_write(out, block) || self.retry_write(to, block)
    }

    /// As [`Engine::look_for_credit`].
    #[inline(never)]
    fn retry_write(&mut self, to: Endpoint, block: Block) -> bool {
        let peer = &self.inner.shared.peers[to];
        let lacks_credit = !self.inner.stream.write_end(to).covers(block.len());
        (lacks_credit
            && peer.is_clear()
            && peer.lane().is_immediate()
            && self.progress(|_, _| false) > 0)
            && (self.inner.stream)
                .try_write(&mut self.inner.shared.writer(to, &mut self.lanes), block)
    }

    /// Ends once the buffer may be reused.
    pub fn write(&mut self, to: Endpoint, buffer: Buffer, token: Option<Token>) -> Started {
        let write =
            (self.inner.stream.write_end(to)).start(&mut self.inner.shared.outbox(to), buffer);
        self.launch(to, write, token)
    }

    /// Ends the stream after the earlier writes.
    pub fn finish_stream(&mut self, to: Endpoint, token: Option<Token>) -> Started {
        let end = (self.inner.stream.write_end(to)).finish(&mut self.inner.shared.outbox(to));
        self.launch(to, end, token)
    }

    /// Reads whole elements of `element` bytes. A read that is done with no bytes has found the
    /// end, unless it had no room.
    #[inline(never)]
    pub fn read(
        &mut self,
        from: Endpoint,
        buffer: Buffer,
        element: usize,
        waits_for_all: bool,
        token: Option<Token>,
    ) -> Started {
        let read = self.with_read_end(from, |end, out| {
            end.start(out, buffer, element, waits_for_all)
        });
        self.inner.shared.operations.hand_over(read, token)
    }

    /// As [`Engine::read`], quicker for a block of bytes.
    #[inline(always)]
    pub fn read_block(
        &mut self,
        from: Endpoint,
        block: BlockMut,
        waits_for_all: bool,
        token: Token,
    ) -> Option<Status> {
        let read = LoneRead {
            block,
            token,
            waits_for_all,
        };
        let Some(len) = (self.inner.stream).try_read(&mut self.inner.shared.outbox(from), read)
        else {
            return self
                .read(from, block.into(), 1, waits_for_all, Some(token))
                .finished();
        };
        self.lanes.link.expect(from);
        self.send_freed_credit(from);
        len.map(|len| {
            Status::Done(Message {
                len,
                ..Message::NONE
            })
        })
    }

    /// The oldest unread bytes, as they lie; none at the stream's end.
    pub fn take_chunk(&mut self, from: Endpoint) -> Result<Option<Chunk>, Error> {
        self.with_read_end(from, ReadEnd::take_chunk)
    }

    /// Ends the read that was started with `token`. One that holds bytes is done with those.
    pub fn cancel_read(&mut self, from: Endpoint, token: Token) {
        // The endpoint may have been freed since, and must leave its next peer nothing.
        if self.inner.stream.is_in_use(from) {
            self.with_read_end(from, |end, out| end.cancel(out, token));
        }
    }

    fn with_read_end<R>(
        &mut self,
        from: Endpoint,
        call: impl FnOnce(&mut ReadEnd, &mut Outbox) -> R,
    ) -> R {
        let result = (self.inner.stream).read(&mut self.inner.shared.outbox(from), call);
        self.lanes.link.expect(from);
        self.send_freed_credit(from);
        result
    }

    /// The peers whose streams have unread bytes, or an end or failure that no read has met.
    pub fn readable(&mut self) -> &[Endpoint] {
        self.inner.stream.readable(&self.inner.shared.peers)
    }

    /// Whether a stream has become readable since the last such call.
    pub fn take_newly_readable(&mut self) -> bool {
        self.inner.stream.take_newly_readable()
    }

    #[cfg(test)]
    pub fn backlog(&mut self, from: Endpoint) -> usize {
        self.inner.stream.backlog(from)
    }
}
