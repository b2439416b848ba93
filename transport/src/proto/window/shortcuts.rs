//! An origin's ways past its queue, for short accesses.

use super::frame::{Body, Command, Flags, Frame, MOST_FETCHING, WindowId};
use super::results::Fetch;
use crate::datatype::BlockMut;
use crate::link::{Class, Links};
use crate::memory::{Extent, Source};
use crate::proto::frame::kind;
use crate::proto::peer::Writer;
use crate::types::statistics::Protocol;

use super::origin::{Access, Batch, Closing, Origin};

impl Origin {
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.room > 0
    }

    /// As [`Origin::try_append`], for the first access of a batch of up to `limit` bytes.
    #[inline(always)]
    pub fn try_begin_batch(&mut self, limit: usize, access: Access, operand: Source) -> bool {
        self.room = limit;
        let is_begun = self.try_append(access, operand);
        self.room *= usize::from(is_begun);
        is_begun
    }

    /// Puts a short access that fetches straight into a ring, if nothing else is queued or awaited.
    #[inline(always)]
    pub fn try_fetch(
        &mut self,
        out: &mut Writer<impl Links>,
        window: WindowId,
        access: Access,
        operand: Source,
        result: BlockMut,
    ) -> bool {
        let len = Command::SHORTEST + access.action.operand_len(access.len);
        let fill = |room: &mut [u8]| {
            access.command(0).write_whole(room);
            Extent::from(&mut room[Command::SHORTEST..]).transfer(operand);
        };
        if self.has_queued()
            || !self.is_idle()
            || self.ungranted.is_some()
            || !out.send_to_ring_with(kind::BATCH, window.words(0), len, fill)
        {
            return false;
        }
        self.results.fetching += access.len;
        self.results.expect_bytes(Fetch {
            buffer: result.into(),
            len: access.len,
            done: 0,
            operation: None,
        });
        (out.operations).count_sent(out.to, (out.peer.lane().kind, Protocol::Rma), 1, access.len);
        true
    }

    /// As [`Origin::add_short`] for an access with no plan or result, if it can simply join the open batch.
    #[inline(always)]
    pub fn try_append(&mut self, access: Access, operand: Source) -> bool {
        let len = Command::SHORTEST + access.len;
        let Some(room) = self.room.checked_sub(len) else {
            return false;
        };
        let Some(bytes) = self.commands.try_push(len) else {
            return false;
        };
        access.command(0).write_whole(bytes);
        Extent::from(&mut bytes[Command::SHORTEST..]).transfer(operand);
        let Batch {
            len: all,
            accesses,
            moved,
            ..
        } = &mut self.open;
        (*all, *accesses, *moved) = (*all + len, *accesses + 1, *moved + access.len);
        (self.room, self.is_dirty) = (room, true);
        true
    }

    /// Whether the target has answered all that has left, and has refused none of it.
    #[inline(always)]
    pub fn is_answered(&self) -> bool {
        self.results.is_empty() && !self.results.has_failure()
    }

    /// Puts the open batch and a synchronisation into a ring, if nothing else is queued and they are short. That
    /// synchronisation has no operation, and has ended once the channel [is answered](Origin::is_answered).
    #[inline(always)]
    pub fn try_send_open(
        &mut self,
        out: &mut Writer<impl Links>,
        window: WindowId,
        closing: Closing,
    ) -> bool {
        let (flags, batch) = (
            Flags {
                lock: self.lock,
                ..self.flags_of(closing)
            },
            self.open,
        );
        let is_early = flags.signal.is_some() && (batch.fetches > 0 || !self.results.is_empty());
        let is_held = self.ungranted.is_some() || self.results.fetching >= MOST_FETCHING;
        if !self.queue.is_empty() || !out.peer.lane().is_immediate() || is_early || is_held {
            return false;
        } else if batch.len == 0 && flags == Flags::default() {
            self.has_lent = false;
            return true;
        } else if !out.send_to_ring(
            kind::BATCH,
            window.words(flags.bits()),
            self.commands.front(batch.len),
        ) && !self.send_open(out, window, flags)
        {
            return false;
        }
        (self.open, self.room) = (Batch::default(), 0);
        self.note_batch_sent(out, batch);
        self.note_sent(out, batch.len, None);
        self.note_sync(flags);
        if flags.wants_ack {
            self.results.expect_ack(None);
        }
        true
    }

    /// For a ring that has refused the shortcut.
    #[inline(never)]
    fn send_open(&mut self, out: &mut Writer<impl Links>, window: WindowId, flags: Flags) -> bool {
        let (header, commands) = (
            Frame {
                window,
                body: Body::Batch(flags),
            }
            .header(),
            self.commands.front(self.open.len),
        );
        out.send_block(
            Class::Data,
            header,
            Source::from(commands).block().expect("it has no gaps"),
        )
    }
}
