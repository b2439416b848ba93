//! An origin's queue of accesses on one channel.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::bytes::ByteQueue;
use super::frame::Key;
use super::frame::{Action, Command, Flags, MOST_UNGRANTED, PLAN_SLOTS, Signal};
use super::results::{Fetch, Results};
use crate::datatype::{Buffer, Plan};
use crate::memory::{Extent, LockMode, Source, Update};
use crate::proto::frame::{WORD, write_words};
use crate::proto::peer::{Operation, Operations, Stage};
use crate::proto::select::LONGEST_BATCHED;
use crate::types::endpoint::Endpoint;
use crate::types::slab::SlabKey;
use std::time::Duration;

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
    pub(super) fn command(self, slot: u8) -> Command {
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
pub(super) struct Batch {
    pub(super) len: usize,
    /// How many of them fetch, and how many bytes.
    pub(super) fetches: usize,
    pub(super) fetched: usize,
    /// How many are accesses, and their bytes.
    pub(super) accesses: usize,
    pub(super) moved: usize,
}

/// How far an access has come on its way past the frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direct {
    Untried,
    Asked,
    Ready(Key),
    /// This side has tried its half of a shared put.
    Halved {
        is_copied: bool,
    },
    Impossible,
}

/// The target's half of a shared put.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Help {
    Awaited,
    Given,
    Denied,
}

/// An access whose buffers are lent until it has left.
pub(super) struct Long {
    /// Its piece is all that has yet to leave.
    pub(super) command: Command,
    pub(super) operand: Buffer,
    pub(super) result: Option<Buffer>,
    pub(super) operation: Option<SlabKey>,
    pub(super) direct: Direct,
    pub(super) help: Option<Help>,
}

pub(super) enum Item {
    Batch(Batch),
    Long(Box<Long>),
    Sync(SlabKey, Flags),
}

/// A long access that is being timed.
pub(super) struct Timed {
    pub class: usize,
    pub len: usize,
    pub since: Duration,
    /// Present once it has left: it ends when so many results have come.
    pub until: Option<u64>,
}

/// The accesses that adapters are moving, by the bits of their operations, each with its channel.
pub(super) type Transfers = FxHashMap<u64, (SlabKey, Box<Long>)>;

#[derive(Default)]
pub(in crate::proto) struct Origin {
    pub(super) queue: VecDeque<Item>,
    /// It follows the queue.
    pub(super) open: Batch,
    /// The bytes that it may yet take with no further step, such as listing the channel.
    pub(super) room: usize,
    /// The commands of the batches, and where their results go.
    pub(super) commands: ByteQueue,
    pub(super) fetches: VecDeque<Fetch>,
    /// The bytes of all that is in the queue.
    pub(super) unsent: usize,
    pub(super) results: Results,
    pub(super) transfers: usize,
    pub(super) timed: Option<Box<Timed>>,
    /// The plans that the target will have by the end of the queue, by slot.
    pub(super) defined: Vec<u64>,
    /// The next frame asks for it.
    pub(super) lock: Option<LockMode>,
    /// What has left since then, until the target answers, and whether it has been asked to.
    pub(super) ungranted: Option<(usize, bool)>,
    /// How many results had been asked for before.
    pub(super) asked_before_lock: u64,
    /// The name of a worker that holds the lock, if the target has told.
    pub blocker: Option<u64>,
    /// Whether something has been queued that only the target can tell the end of, and whether a buffer has
    /// been lent, since the last synchronisation that covers it.
    pub(super) is_dirty: bool,
    pub(super) has_lent: bool,
    pub(super) last_sync: Option<SlabKey>,
}

/// One that is settled once.
pub(super) fn new_operation(peer: Endpoint) -> Operation {
    Operation {
        outstanding: 1,
        ..Operation::new(Stage::InWindow, Buffer::empty(), Some(peer))
    }
}

impl Origin {
    #[inline]
    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty() || self.open.len > 0 || self.timed.is_some()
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
    pub(super) fn seal(&mut self) {
        self.room = 0;
        if self.open.len > 0 {
            self.unsent += self.open.len;
            self.queue
                .push_back(Item::Batch(std::mem::take(&mut self.open)));
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, item: Item) {
        self.seal();
        self.queue.push_back(item);
    }

    /// Adds `len` bytes to the open batch or to a new one. A batch takes up to `limit`.
    #[inline(always)]
    pub(super) fn reserve(&mut self, len: usize, limit: usize) -> (&mut Batch, &mut [u8]) {
        if self.open.len + len > limit || self.open.fetched >= MOST_UNGRANTED {
            self.seal();
        }
        self.open.len += len;
        self.room = limit.saturating_sub(self.open.len);
        (&mut self.open, self.commands.push(len))
    }

    /// The slot in which the target will have the plan.
    pub(super) fn define(&mut self, plan: &Plan, limit: usize) -> u8 {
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
    pub(super) fn command(&mut self, access: Access, limit: usize) -> Command {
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
        let (command, direct) = (self.command(access, limit), Direct::Untried);
        (self.unsent, self.has_lent) = (self.unsent + access.len, true);
        self.enqueue(Item::Long(Box::new(Long {
            help: None,
            command,
            operand,
            result,
            operation,
            direct,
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
    pub(super) fn flags_of(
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
    pub(super) fn note_sync(&mut self, flags: Flags) {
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

    /// Queues a frame that holds nothing.
    pub fn add_nudge(&mut self) {
        self.enqueue(Item::Batch(Batch::default()));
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
