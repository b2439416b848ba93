//! An origin's queue of accesses on one channel, and the frames that it makes of them.

use std::collections::VecDeque;

use rucx_params::LinkKind;
use rustc_hash::FxHashMap;

use super::bytes::ByteQueue;
use super::frame::{
    Action, Body, Command, Flags, Frame, MOST_FETCHING, MOST_UNGRANTED, PARKING_COST, PLAN_SLOTS,
    Signal, WindowId,
};
use super::results::{Fetch, Results};
use crate::datatype::{BlockMut, Buffer, Plan};
use crate::link::{Class, Links, Local, Transfer};
use crate::memory::{Extent, LockMode, RemoteKey, Source, Update};
use crate::proto::frame::{Handled, WORD, kind, write_words};
use crate::proto::peer::{Operation, Operations, Stage, Step, Writer};
use crate::proto::select::{Data, LONGEST_BATCHED, Op};
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

/// An origin that holds more waits until that has left.
const MOST_QUEUED: usize = 1 << 20;

/// What an origin asks of some of a window's bytes.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub action: Action,
    /// Of an accumulate.
    pub update: Option<Update>,
    /// Where the first element is. For elements with gaps it may have wrapped round.
    pub offset: usize,
    /// The packed bytes, of which there are some.
    pub len: usize,
    pub plan: Option<&'a Plan>,
}

impl Access<'_> {
    #[inline(always)]
    fn command(self, slot: u8) -> Command {
        let (code, width) =
            (self.update).map_or((Update::REPLACE, 1), |update| (update.code, update.width));
        Command {
            action: self.action,
            slot,
            code,
            width,
            offset: self.offset,
            total: self.len,
            piece: 0..self.len,
        }
    }
}

/// What follows the accesses so far.
#[derive(Clone, Copy, Default)]
pub struct Closing {
    /// Whether they must be complete at the target. They always are at the origin.
    pub is_remote: bool,
    pub unlocks: bool,
    pub signal: Option<Signal>,
}

/// Commands that leave in one frame.
#[derive(Clone, Copy, Default)]
struct Batch {
    len: usize,
    /// How many of them fetch, and how many bytes.
    fetches: usize,
    fetched: usize,
    /// How many are accesses, and their bytes.
    accesses: usize,
    moved: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rdma {
    Untried,
    Asked,
    Ready(RemoteKey),
    Impossible,
}

/// An access whose buffers are lent until it has left.
pub(super) struct Long {
    /// Its piece is all that has yet to leave.
    command: Command,
    operand: Buffer,
    result: Option<Buffer>,
    operation: Option<SlabKey>,
    rdma: Rdma,
}

enum Item {
    Batch(Batch),
    Long(Box<Long>),
    Sync(SlabKey, Flags),
}

/// The accesses that adapters are moving, by the bits of their operations, each with its channel.
pub(super) type Transfers = FxHashMap<u64, (SlabKey, Box<Long>)>;

#[derive(Default)]
pub(in crate::proto) struct Origin {
    queue: VecDeque<Item>,
    /// It follows the queue.
    open: Batch,
    /// The bytes that it may yet take with no further step, such as listing the channel.
    room: usize,
    /// The commands of the batches, and where their results go.
    commands: ByteQueue,
    fetches: VecDeque<Fetch>,
    /// The bytes of all that is in the queue.
    unsent: usize,
    pub(super) results: Results,
    transfers: usize,
    /// The plans that the target will have by the end of the queue, by slot.
    defined: Vec<u64>,
    /// The next frame asks for it.
    lock: Option<LockMode>,
    /// What has left since then, until the target answers, and whether it has been asked to.
    ungranted: Option<(usize, bool)>,
    /// How many results had been asked for before.
    asked_before_lock: u64,
    /// The name of a worker that holds the lock, if the target has told.
    pub blocker: Option<u64>,
    /// Whether something has been queued that only the target can tell the end of, and whether a buffer has
    /// been lent, since the last synchronisation that covers it.
    is_dirty: bool,
    has_lent: bool,
    last_sync: Option<SlabKey>,
}

impl Origin {
    #[inline]
    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty() || self.open.len > 0
    }

    #[inline]
    pub fn unsent(&self) -> usize {
        self.unsent + self.open.len
    }

    /// Whether a fetch that left now would be the only one, and take no unlock's place in a frame.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.results.is_empty() && self.lock.is_none() && self.fetches.is_empty()
    }

    #[inline]
    pub fn is_backlogged(&self) -> bool {
        let entries = self.queue.len() + self.fetches.len() + self.results.len() + self.transfers;
        self.commands.len() + entries * size_of::<Long>() > MOST_QUEUED
    }

    pub fn lock(&mut self, mode: LockMode) {
        (self.lock, self.is_dirty) = (Some(mode), true);
        self.asked_before_lock =
            self.results.retired + (self.results.len() + self.fetches.len()) as u64;
    }

    /// Comes before an answer is taken. Any to a request that has followed the lock shows that to be granted.
    #[inline]
    pub fn note_answer(&mut self) {
        if self.results.retired >= self.asked_before_lock {
            (self.ungranted, self.blocker) = (None, None);
        }
    }

    #[inline]
    fn seal(&mut self) {
        self.room = 0;
        if self.open.len > 0 {
            self.unsent += self.open.len;
            self.queue
                .push_back(Item::Batch(std::mem::take(&mut self.open)));
        }
    }

    #[inline]
    fn enqueue(&mut self, item: Item) {
        self.seal();
        self.queue.push_back(item);
    }

    /// Adds `len` bytes to the open batch or to a new one. A batch takes up to `limit`.
    #[inline(always)]
    fn reserve(&mut self, len: usize, limit: usize) -> (&mut Batch, &mut [u8]) {
        if self.open.len + len > limit || self.open.fetched >= MOST_UNGRANTED {
            self.seal();
        }
        self.open.len += len;
        self.room = limit.saturating_sub(self.open.len);
        (&mut self.open, self.commands.push(len))
    }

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
        (out.operations.stats).count(
            out.peer.lane().kind,
            Protocol::Rma,
            Direction::Sent,
            access.len,
        );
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

    /// The slot in which the target will have the plan.
    fn define(&mut self, plan: &Plan, limit: usize) -> u8 {
        let index = plan.id() as usize % PLAN_SLOTS;
        self.defined.resize(PLAN_SLOTS, 0);
        let slot = index as u8 + 1;
        if std::mem::replace(&mut self.defined[index], plan.id()) != plan.id() {
            let total = plan.encoded().len();
            for (start, bytes) in (0..)
                .step_by(LONGEST_BATCHED)
                .zip(plan.encoded().chunks(LONGEST_BATCHED))
            {
                let (action, piece) = (Action::Define, start..start + bytes.len());
                let words = Command {
                    action,
                    slot,
                    code: 0,
                    width: 1,
                    offset: 0,
                    total,
                    piece,
                }
                .words_as_part();
                let room = self.reserve(size_of_val(&words) + bytes.len(), limit).1;
                write_words(&words, room);
                room[words.len() * WORD..].copy_from_slice(bytes);
            }
        }
        slot
    }

    #[inline(always)]
    fn command(&mut self, access: Access, limit: usize) -> Command {
        self.is_dirty |= !access.action.fetches();
        access.command(access.plan.map_or(0, |plan| self.define(plan, limit)))
    }

    /// Copies an access of up to [`LONGEST_BATCHED`] bytes into a batch.
    #[inline(always)]
    pub(super) fn add_short(
        &mut self,
        access: Access,
        operand: Source,
        result: Option<Fetch>,
        limit: usize,
    ) {
        let command = self.command(access, limit);
        let (batch, room) = self.reserve(
            Command::SHORTEST + access.action.operand_len(access.len),
            limit,
        );
        command.write_whole(room);
        Extent::from(&mut room[Command::SHORTEST..]).transfer(operand);
        if access.action != Action::Describe {
            (batch.accesses, batch.moved) = (batch.accesses + 1, batch.moved + access.len);
        }
        if let Some(fetch) = result {
            (batch.fetches, batch.fetched) = (batch.fetches + 1, batch.fetched + access.len);
            self.fetches.push_back(fetch);
        }
    }

    pub fn add_long(
        &mut self,
        access: Access,
        operand: Buffer,
        result: Option<Buffer>,
        operation: Option<SlabKey>,
        limit: usize,
    ) {
        let (command, rdma) = (self.command(access, limit), Rdma::Untried);
        (self.unsent, self.has_lent) = (self.unsent + access.len, true);
        self.enqueue(Item::Long(Box::new(Long {
            command,
            operand,
            result,
            operation,
            rdma,
        })));
    }

    /// Whether nothing stands in the way of such a synchronisation, which then needs no frame.
    #[inline]
    pub fn is_settled(&self, closing: Closing, operations: &mut Operations) -> bool {
        let needs_target =
            closing.unlocks || closing.signal.is_some() || closing.is_remote && self.is_dirty;
        !needs_target
            && !self.has_lent
            && self.fetches.is_empty()
            && self.results.is_empty()
            && self
                .last_sync
                .is_none_or(|last| operations.active(last).is_none())
    }

    /// The flags of such a synchronisation, which is about to be sent or queued.
    #[inline(always)]
    fn flags_of(
        &self,
        Closing {
            is_remote,
            unlocks,
            signal,
        }: Closing,
    ) -> Flags {
        Flags {
            lock: None,
            unlocks,
            wants_ack: unlocks || is_remote && self.is_dirty,
            signal,
        }
    }

    #[inline(always)]
    fn note_sync(&mut self, flags: Flags) {
        // The target carries out what comes before a signal, and then needs to tell nobody.
        self.is_dirty &= !flags.wants_ack && matches!(flags.signal, None | Some(Signal::Post));
        self.has_lent = false;
    }

    #[inline]
    pub fn add_sync(&mut self, closing: Closing, operation: SlabKey) {
        let flags = self.flags_of(closing);
        self.note_sync(flags);
        self.last_sync = Some(operation);
        self.enqueue(Item::Sync(operation, flags));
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

    /// Queues a frame that holds nothing.
    pub fn add_nudge(&mut self) {
        self.enqueue(Item::Batch(Batch::default()));
    }

    pub fn on_key(&mut self, key: Option<RemoteKey>) -> Handled {
        match self.queue.front_mut() {
            Some(Item::Long(long)) if long.rdma == Rdma::Asked => {
                long.rdma = key.map_or(Rdma::Impossible, Rdma::Ready)
            }
            _ => return Err("a key that was not asked for"),
        }
        Ok(())
    }

    pub(super) fn on_transfer(
        &mut self,
        operations: &mut Operations,
        mut long: Box<Long>,
        is_whole: bool,
    ) {
        self.transfers -= 1;
        if is_whole {
            (operations.stats).count(
                LinkKind::Verbs,
                Protocol::Rdma,
                Direction::Sent,
                long.command.total,
            );
            operations.settle(long.operation.expect("a transfer has one"), 1);
            return;
        }
        // It goes before any synchronisation, and after an access that has begun.
        let has_begun =
            matches!(self.queue.front(), Some(Item::Long(first)) if first.rdma != Rdma::Untried);
        (long.rdma, self.unsent) = (Rdma::Impossible, self.unsent + long.command.total);
        self.queue.insert(has_begun.into(), Item::Long(long));
    }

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
    fn flags(&self, sync: Option<(SlabKey, Flags)>) -> Flags {
        Flags {
            lock: self.lock,
            ..sync.map(|(_, flags)| flags).unwrap_or_default()
        }
    }

    /// Follows a request with `len` bytes of payload, and the `sync` that is now first in the queue.
    #[inline(always)]
    fn note_sent(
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
        transfers: &mut Transfers,
    ) -> Step {
        self.seal();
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
            _ => (self.try_rdma(out, (window, channel), transfers))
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
    fn note_batch_sent(&mut self, out: &mut Writer<impl Links>, batch: Batch) {
        self.commands.pop(batch.len);
        self.results.fetching += batch.fetched;
        for _ in 0..batch.fetches {
            self.results
                .expect_bytes(self.fetches.pop_front().expect("the batch has added it"));
        }
        let link = out.peer.lane().kind;
        (out.operations.stats).count_many(
            link,
            Protocol::Rma,
            Direction::Sent,
            batch.accesses,
            batch.moved,
        );
    }

    fn first_long(queue: &mut VecDeque<Item>) -> &mut Long {
        match &mut queue[0] {
            Item::Long(long) => long,
            _ => unreachable!("the caller has found it"),
        }
    }

    fn pop_long(&mut self) -> Box<Long> {
        match self.queue.pop_front() {
            Some(Item::Long(long)) => long,
            _ => unreachable!("the caller has found it"),
        }
    }

    /// Moves the first access on towards RDMA, unless it is to go by frames. The key is asked for each
    /// time: so the target has checked the range and the lock, and a region that is gone is never reached.
    fn try_rdma(
        &mut self,
        out: &mut Writer<impl Links>,
        (window, channel): (WindowId, SlabKey),
        transfers: &mut Transfers,
    ) -> Option<Step> {
        let (flags, long) = (self.flags(None), Self::first_long(&mut self.queue));
        let (len, buffer) = (
            long.command.total,
            long.result.as_ref().unwrap_or(&long.operand),
        );
        match long.rdma {
            Rdma::Asked => return Some(Step::Idle),
            Rdma::Untried
                if matches!(
                    long.command,
                    Command {
                        action: Action::Put | Action::Get,
                        slot: 0,
                        ..
                    }
                ) && out.peer.protocols().select(
                    Op::Window,
                    Data {
                        len,
                        ..Data::of(buffer)
                    },
                ) == Protocol::Rdma =>
            {
                let body = Body::Access(
                    flags,
                    Command {
                        action: Action::Pin,
                        ..long.command.clone()
                    },
                );
                if !out.send_bare(Class::Data, Frame { window, body }.header()) {
                    return Some(Step::NoRoom);
                }
                long.rdma = Rdma::Asked;
                self.note_sent(out, 0, None);
            }
            Rdma::Ready(remote) if out.lanes.link.can_transfer(out.to, remote) => {
                let local = match long.result {
                    Some(_) => buffer.block_mut(len).map(Local::Destination),
                    None => buffer.block(0..len).map(Local::Source),
                };
                let unobserved = || Operation {
                    outstanding: 1,
                    is_detached: true,
                    ..Operation::new(Stage::InWindow, Buffer::empty(), Some(out.to))
                };
                let id = long
                    .operation
                    .get_or_insert_with(|| out.operations.insert(unobserved()))
                    .to_bits();
                transfers.insert(id, (channel, self.pop_long()));
                (self.transfers, self.unsent) = (self.transfers + 1, self.unsent - len);
                out.lanes.link.transfer(
                    out.to,
                    Transfer {
                        id,
                        local: local.expect("it has no gaps"),
                        remote,
                    },
                );
            }
            _ => {
                long.rdma = Rdma::Impossible;
                return None;
            }
        }
        Some(Step::Moved)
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
        // Only a put is taken from a frame as that comes. Any other starts sooner from short ones.
        let most = protocols.bulk_fragment(
            is_zero_copy && action == Action::Put && command.slot == 0 && !is_ungranted,
        );
        if action != Action::Get && command.piece.len() > most {
            command.piece.end = command.piece.start + most - most % usize::from(width);
        }
        let (piece, is_last) = (command.piece.clone(), command.piece.end == total);
        let sync = self.sync_at(1, action.fetches()).filter(|_| is_last);
        let header = Frame {
            window,
            body: Body::Access(self.flags(sync), command),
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
        (out.operations.stats).count_many(
            link,
            Protocol::Rma,
            Direction::Sent,
            is_last.into(),
            piece.len(),
        );
        self.note_sent(out, len, sync);
        Step::Moved
    }

    /// The operations that it has yet to end.
    pub fn operations(&self) -> impl Iterator<Item = SlabKey> {
        let queued = self.queue.iter().filter_map(|item| match item {
            Item::Batch(_) => None,
            Item::Long(long) => long.operation,
            Item::Sync(operation, _) => Some(*operation),
        });
        queued
            .chain(self.fetches.iter().filter_map(|fetch| fetch.operation))
            .chain(self.results.operations())
    }
}
