//! The frames that an origin makes of its queue.

use std::collections::VecDeque;

use super::frame::{
    Action, Body, Command, Flags, Frame, MOST_FETCHING, MOST_UNGRANTED, PARKING_COST, WindowId,
};
use super::results::Fetch;
use crate::link::{Class, Links};
use crate::memory::{Extent, Source};
use crate::proto::peer::{Step, Writer};
use crate::types::slab::SlabKey;
use crate::types::statistics::Protocol;

use super::direct::Copies;
use super::origin::{Batch, Item, Long, Origin};

impl Origin {
    /// The synchronisation at that place in the queue, if it may leave with a frame that `fetches` or not. A
    /// target that has had a signal may overwrite what it has yet to send.
    #[inline]
    fn sync_at(&self, index: usize, fetches: bool) -> Option<(SlabKey, Flags)> {
        let &Item::Sync(operation, flags) = self.queue.get(index)? else {
            return None;
        };
        let is_early =
            self.transfers > 0 || flags.signal.is_some() && (fetches || !self.results.is_empty());
        (!is_early).then_some((operation, flags))
    }

    #[inline]
    pub(super) fn flags(&self, sync: Option<(SlabKey, Flags)>) -> Flags {
        Flags {
            lock: self.lock,
            ..sync.map(|(_, flags)| flags).unwrap_or_default()
        }
    }

    /// Follows a request with `len` bytes of payload, and the `sync` that is now first in the queue.
    #[inline(always)]
    pub(super) fn note_sent(
        &mut self,
        out: &mut Writer<impl Links>,
        len: usize,
        sync: Option<(SlabKey, Flags)>,
    ) {
        if self.lock.take().is_some() {
            self.ungranted = Some((0, false));
        }
        if let Some((sent, _)) = &mut self.ungranted {
            *sent += len + PARKING_COST;
        }
        if let Some(sync) = sync {
            self.pass_sync(out, sync);
        }
    }

    #[inline]
    fn pass_sync(&mut self, out: &mut Writer<impl Links>, (operation, flags): (SlabKey, Flags)) {
        self.queue.pop_front();
        self.commands.shrink();
        out.hold_until_departure(operation);
        match flags.wants_ack {
            true => self.results.expect_ack(Some(operation)),
            false => self.results.mark(out.operations, operation),
        }
    }

    /// Sends one frame, or does what needs none. `channel` is this one's key.
    pub(super) fn poll_send(
        &mut self,
        out: &mut Writer<impl Links>,
        (window, channel): (WindowId, SlabKey),
        copies: &mut Copies,
    ) -> Step {
        self.seal();
        if self.timed.is_some() {
            self.end_timing(out, copies);
        }
        let fetches = match self.queue.front() {
            None => return Step::Idle,
            Some(Item::Sync(..)) => return self.send_sync(out, window),
            Some(Item::Batch(batch)) => batch.fetches > 0,
            Some(Item::Long(long)) => long.command.action.fetches(),
        };
        if let Some((MOST_UNGRANTED.., is_asked)) = self.ungranted {
            return if is_asked {
                Step::Idle
            } else {
                self.ask_for_grant(out, window)
            };
        } else if fetches && self.results.fetching >= MOST_FETCHING {
            return Step::Idle;
        }
        match self.queue[0] {
            Item::Batch(batch) => self.send_batch(out, window, batch),
            _ => (self.try_direct(out, (window, channel), copies))
                .unwrap_or_else(|| self.send_piece(out, window)),
        }
    }

    fn send_sync(&mut self, out: &mut Writer<impl Links>, window: WindowId) -> Step {
        let Some(sync) = self.sync_at(0, false) else {
            return Step::Idle;
        };
        let body = Body::Batch(self.flags(Some(sync)));
        if sync.1 == Flags::default() {
            self.pass_sync(out, sync);
        } else if out.send_bare(Class::Data, Frame { window, body }.header()) {
            self.note_sent(out, 0, Some(sync));
        } else {
            return Step::NoRoom;
        }
        Step::Moved
    }

    /// A fetch that has begun to leave will be answered anyway, and its results must not be interrupted.
    #[cold]
    fn ask_for_grant(&mut self, out: &mut Writer<impl Links>, window: WindowId) -> Step {
        if !matches!(&self.queue[0], Item::Long(long) if long.command.action.fetches() && long.command.piece.start > 0)
        {
            let body = Body::Batch(Flags {
                wants_ack: true,
                ..Flags::default()
            });
            if !out.send_bare(Class::Data, Frame { window, body }.header()) {
                return Step::NoRoom;
            }
            self.results.expect_ack(None);
        }
        self.ungranted = Some((MOST_UNGRANTED, true));
        Step::Moved
    }

    #[inline]
    fn send_batch(&mut self, out: &mut Writer<impl Links>, window: WindowId, batch: Batch) -> Step {
        let sync = self.sync_at(1, batch.fetches > 0);
        let (header, commands) = (
            Frame {
                window,
                body: Body::Batch(self.flags(sync)),
            }
            .header(),
            self.commands.front(batch.len),
        );
        if !out.send_with(Class::Data, header, batch.len, |room| {
            crate::datatype::copy_bytes(commands, room)
        }) {
            return Step::NoRoom;
        }
        self.queue.pop_front();
        self.unsent -= batch.len;
        self.note_batch_sent(out, batch);
        self.note_sent(out, batch.len, sync);
        Step::Moved
    }

    #[inline(always)]
    pub(super) fn note_batch_sent(&mut self, out: &mut Writer<impl Links>, batch: Batch) {
        self.commands.pop(batch.len);
        self.results.fetching += batch.fetched;
        for _ in 0..batch.fetches {
            self.results
                .expect_bytes(self.fetches.pop_front().expect("the batch has added it"));
        }
        let link = out.peer.lane().kind;
        (out.operations).count_sent(out.to, (link, Protocol::Rma), batch.accesses, batch.moved);
    }

    pub(super) fn first_long(queue: &mut VecDeque<Item>) -> &mut Long {
        match &mut queue[0] {
            Item::Long(long) => long,
            _ => unreachable!("the caller has found it"),
        }
    }

    pub(super) fn pop_long(&mut self) -> Box<Long> {
        match self.queue.pop_front() {
            Some(Item::Long(long)) => long,
            _ => unreachable!("the caller has found it"),
        }
    }

    fn send_piece(&mut self, out: &mut Writer<impl Links>, window: WindowId) -> Step {
        let is_ungranted = self.lock.is_some() || self.ungranted.is_some();
        let long = Self::first_long(&mut self.queue);
        let (mut command, protocols) = (long.command.clone(), *out.peer.protocols());
        let Command {
            action,
            total,
            width,
            ..
        } = command;
        let is_zero_copy = long.operand.is_contiguous() && !out.lanes.stripes(out.to);
        let most = match action {
            Action::Put => {
                protocols.bulk_fragment(is_zero_copy && command.slot == 0 && !is_ungranted)
            }
            _ => protocols.accumulate_fragment(total),
        };
        if action != Action::Get && command.piece.len() > most {
            command.piece.end = command.piece.start + most - most % usize::from(width);
        }
        let (piece, is_last) = (command.piece.clone(), command.piece.end == total);
        let sync = self.sync_at(1, action.fetches()).filter(|_| is_last);
        let (mut flags, is_timed) = (
            self.flags(sync),
            is_last
                && self
                    .timed
                    .as_ref()
                    .is_some_and(|timed| timed.until.is_none()),
        );
        // Only the target can tell when a put has ended.
        let adds_ack =
            is_timed && action == Action::Put && !std::mem::replace(&mut flags.wants_ack, true);
        let header = Frame {
            window,
            body: Body::Access(flags, command),
        }
        .header();
        let long = Self::first_long(&mut self.queue);
        let len = action.operand_len(piece.len());
        let operand = Source::from(&long.operand).part(if len > 0 { piece.clone() } else { 0..0 });
        let class = if total > protocols.fragment() && len > 0 {
            Class::Bulk
        } else {
            Class::Data
        };
        let is_sent = match operand.block().filter(|_| len > 0) {
            Some(block) => out.send_block(class, header, block),
            None => out.send_with(class, header, len, |room| {
                Extent::from(room).transfer(operand)
            }),
        };
        if !is_sent {
            return Step::NoRoom;
        }
        if let Some(operation) = long.operation.filter(|_| is_last) {
            out.hold_until_departure(operation);
            if !action.fetches() {
                out.operations.settle(operation, 1);
            }
        }
        if let Some(buffer) = long.result.take() {
            self.results.expect_bytes(Fetch {
                buffer,
                len: total,
                done: 0,
                operation: long.operation,
            });
        }
        self.results.fetching += usize::from(action.fetches()) * piece.len();
        (long.command.piece.start, self.unsent) = (piece.end, self.unsent - piece.len());
        if is_last {
            self.queue.pop_front();
        }
        let link = out.peer.lane().kind;
        (out.operations).count_sent(out.to, (link, Protocol::Rma), is_last.into(), piece.len());
        if adds_ack {
            self.results.expect_ack(None);
        }
        self.note_sent(out, len, sync);
        if let Some(timed) = self.timed.as_mut().filter(|_| is_timed) {
            timed.until = Some(self.results.retired + self.results.len() as u64);
        }
        Step::Moved
    }
}
