//! The table of operations under way, and the queue of their completions.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use rucx_params::{CopyMethod, LinkKind};

use crate::datatype::{Buffer, Destination, copy_by};
use crate::memory::MemoryHandle;
use crate::proto::frame::{Handled, Payload};
use crate::types::completion::{Request, SendMode, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message};
use crate::types::error::Error;
use crate::types::observer::Observer;
use crate::types::slab::{Slab, SlabKey};
use crate::types::statistics::{Direction, Protocol, Stats};

/// A receiver can read this many messages while their sender is away: it has as many claim slots, and
/// the least ring has room for all that it says about them.
const UNAIDED_READS: usize = 16;

/// How the bytes of frames are stored in a receive buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::proto) enum Stores {
    Cached,
    Streaming,
}

pub(in crate::proto) enum Stage {
    /// A receive that waits for its match.
    Posted,
    /// A receive that has matched an eager message.
    Filling,
    /// A receive that has matched an RTS.
    Pulling(LinkKind, Protocol, Stores),
    /// A send that is queued or leaving eagerly.
    Sending(SendMode),
    /// A send whose RTS has left.
    Pushing(LinkKind, Protocol),
    /// A put, get, atomic or flush by frames.
    Accessing,
    /// An access to a window, or a synchronisation there.
    InWindow,
    /// A stream's send, or its end.
    Writing,
    /// A stream's receive.
    Reading,
    /// It ends only by its peer's failure.
    Watching,
    /// The end of the worker, or the flush or close of an endpoint.
    Closing,
    Ended(Status),
}

impl Stage {
    /// Whether it cannot end well unless a further frame reaches the peer.
    pub(super) fn needs_path(&self) -> bool {
        matches!(
            self,
            Self::Sending(_)
                | Self::Pushing(..)
                | Self::Pulling(..)
                | Self::Accessing
                | Self::InWindow
                | Self::Writing
                | Self::Watching
        )
    }

    /// Whether a worker that closes must wait for it.
    pub fn is_moving(&self) -> bool {
        !matches!(
            self,
            Self::Posted | Self::Watching | Self::Closing | Self::Ended(_)
        )
    }
}

pub(in crate::proto) struct Operation {
    pub stage: Stage,
    pub buffer: Buffer,
    pub message: Message,
    /// The peer whose loss ends the operation.
    pub peer: Option<Endpoint>,
    /// The bytes still to move, plus one until the frame that announces the match has left or
    /// arrived, where there is such a frame. Sums commute, so lanes may reorder the frames.
    pub outstanding: usize,
    /// Lets the receiver read a send's buffer.
    pub pinned: Option<Box<MemoryHandle>>,
    /// How many queues still need it or its buffer. No word of a peer ends it before they let go.
    pub holds: u32,
    /// Why it fails once nothing is outstanding.
    pub failure: Option<Box<Error>>,
    pub token: Option<Token>,
    /// Nobody will ask how it ended.
    pub is_detached: bool,
    /// A send has heard its receiver's one answer, or a receive has given it.
    pub is_answered: bool,
    /// A send's first frame has left.
    pub is_announced: bool,
    /// A send ends as cancelled if its receiver declines it.
    pub is_retracted: bool,
}

const _: () = assert!(size_of::<Operation>() <= 136);

impl Operation {
    #[inline(always)]
    pub fn new(stage: Stage, buffer: Buffer, peer: Option<Endpoint>) -> Self {
        Self {
            stage,
            buffer,
            message: Message::default(),
            peer,
            outstanding: 0,
            holds: 0,
            pinned: None,
            failure: None,
            token: None,
            is_detached: false,
            is_answered: false,
            is_announced: false,
            is_retracted: false,
        }
    }

    /// One that moves all of `buffer`, and is outstanding by one more until its last frame has left.
    #[inline(always)]
    pub fn moving(stage: Stage, buffer: Buffer, peer: Endpoint) -> Self {
        let (envelope, len) = (Envelope::default(), buffer.len());
        Self {
            message: Message { envelope, len },
            outstanding: len + 1,
            ..Self::new(stage, buffer, Some(peer))
        }
    }

    /// Notes that a send was matched, accepted or declined.
    pub fn take_answer(&mut self) -> Handled {
        let is_first = !std::mem::replace(&mut self.is_answered, true);
        is_first.then_some(()).ok_or("a second answer to one send")
    }

    pub fn is_streamed(&self) -> bool {
        matches!(self.stage, Stage::Pulling(_, _, Stores::Streaming))
    }

    /// Takes bytes at an offset that a peer has named.
    pub fn place(&mut self, offset: usize, bytes: Payload) -> Handled {
        let end = offset.saturating_add(bytes.len());
        if end > self.message.len || !self.buffer.admit(offset..end) {
            return Err("bytes that were not asked for");
        }
        let bytes = bytes.unplaced();
        if self.is_streamed()
            && let Some(room) = self.buffer.room(offset, bytes.len())
        {
            copy_by(CopyMethod::Streaming, bytes, room);
        } else {
            self.buffer.unpack(offset, bytes);
        }
        Ok(())
    }

    /// Where such bytes may be received in place.
    pub fn room(&mut self, offset: usize, len: usize) -> Option<Destination<'_>> {
        let fits = offset.saturating_add(len) <= self.message.len;
        Some(self.buffer.room(offset, len).filter(|_| fits)?.into())
    }

    /// Notes for the statistics that bytes went straight between the user buffers.
    pub fn note_single_copy(&mut self) {
        if let Stage::Pulling(_, protocol, _) | Stage::Pushing(_, protocol) = &mut self.stage {
            *protocol = Protocol::SingleCopy;
        }
    }
}

/// The status of an operation that has moved all that `buffer` can take of `message`.
#[inline(always)]
pub(in crate::proto) fn outcome(message: Message, buffer: &Buffer) -> Status {
    if message.len <= buffer.len() {
        Status::Done(message)
    } else {
        Status::Truncated(message)
    }
}

#[derive(Default)]
pub(in crate::proto) struct Operations {
    table: Slab<Operation>,
    /// Those that have not ended, watches aside.
    under_way: usize,
    /// Those of them that are [`Stage::Pushing`].
    pushing: usize,
    /// Whether, since there were none, an RTS has left whose receiver cannot read the bytes itself.
    has_unreadable: bool,
    /// Requests with tokens that have ended, oldest first.
    completions: VecDeque<(Token, Status)>,
    /// Those that have failed lately. Present while a flush of an endpoint may share their fate.
    pub failed: Option<Vec<(SlabKey, Status)>>,
    pub stats: Stats,
    pub observer: Option<Box<dyn Observer>>,
}

impl Operations {
    #[inline(always)]
    pub fn count_sent(
        &mut self,
        to: Endpoint,
        way: (LinkKind, Protocol),
        messages: usize,
        bytes: usize,
    ) {
        (self.stats).count_many(way.0, way.1, Direction::Sent, messages, bytes);
        self.observe(|observer| observer.sent(to, way, messages, bytes));
    }

    #[inline(always)]
    pub fn observe(&mut self, tell: impl FnOnce(&mut dyn Observer)) {
        if let Some(observer) = &mut self.observer {
            tell(&mut **observer);
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, operation: Operation) -> SlabKey {
        self.under_way += usize::from(!matches!(operation.stage, Stage::Watching));
        self.table.insert(operation)
    }

    #[inline(always)]
    pub fn under_way(&self) -> usize {
        self.under_way
    }

    /// Notes that a send's RTS has left. `is_readable` says that the receiver can fetch the bytes.
    pub fn note_rts(&mut self, send: SlabKey, link: LinkKind, is_readable: bool) {
        let operation = &mut self.table[send];
        operation.stage = Stage::Pushing(link, Protocol::Rendezvous);
        operation.is_announced = true;
        (operation.outstanding, operation.holds) = (operation.message.len + 1, 0);
        self.has_unreadable = !is_readable || self.has_unreadable && self.pushing > 0;
        self.pushing += 1;
    }

    /// Whether a receiver may be unable to finish a rendezvous by itself.
    #[inline(always)]
    pub fn rendezvous_needs_sender(&self) -> bool {
        self.pushing > UNAIDED_READS || self.pushing > 0 && self.has_unreadable
    }

    pub fn get(&self, key: SlabKey) -> Option<&Operation> {
        self.table.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Operation> {
        self.table.iter().map(|(_, operation)| operation)
    }

    /// The operation that a frame names, which must be its sender's and at a fitting stage.
    pub fn named(
        &mut self,
        from: Endpoint,
        key: SlabKey,
        fits: impl FnOnce(&Stage) -> bool,
    ) -> Handled<&mut Operation> {
        (self.table.get_mut(key))
            .filter(|operation| operation.peer == Some(from) && fits(&operation.stage))
            .ok_or("a frame for no transfer of its own")
    }

    /// The operation, unless it has ended.
    #[inline]
    pub fn active(&mut self, key: SlabKey) -> Option<&mut Operation> {
        (self.table.get_mut(key)).filter(|operation| !matches!(operation.stage, Stage::Ended(_)))
    }

    #[inline(always)]
    pub fn completion_count(&self) -> usize {
        self.completions.len()
    }

    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<(Token, Status)> {
        self.completions.pop_front()
    }

    /// Ends a request that has no operation.
    #[inline(always)]
    pub fn complete(&mut self, token: Token, status: Status) {
        self.completions.push_back((token, status));
    }

    /// Ends a receive that has no operation as done. The envelope comes as two words, since as a
    /// struct it would go through memory.
    #[inline(never)]
    pub fn complete_done(&mut self, token: Token, context: u64, source_and_tag: u64, len: usize) {
        let envelope = Envelope::from_words(context, source_and_tag);
        self.complete(token, Status::Done(Message { envelope, len }));
    }

    #[inline(always)]
    pub fn end(&mut self, key: SlabKey, status: Status) {
        let operation = &mut self.table[key];
        self.under_way -= usize::from(!matches!(
            operation.stage,
            Stage::Watching | Stage::Ended(_)
        ));
        self.pushing -= usize::from(matches!(operation.stage, Stage::Pushing(..)));
        if let (Status::Failed(_), Some(failed)) = (&status, &mut self.failed) {
            failed.push((key, status.clone()));
        }
        if let Some(token) = operation.token {
            self.table.discard(key);
            self.completions.push_back((token, status));
        } else if operation.is_detached {
            self.table.discard(key);
        } else {
            operation.stage = Stage::Ended(status);
            (operation.pinned, operation.buffer) = (None, Buffer::empty());
        }
    }

    /// The peer's operations at a `fitting` stage.
    pub fn of_peer(&self, peer: Endpoint, fitting: impl Fn(&Stage) -> bool) -> Vec<SlabKey> {
        let found =
            (self.table.iter()).filter(|(_, it)| it.peer == Some(peer) && fitting(&it.stage));
        found.map(|(key, _)| key).collect()
    }

    pub fn end_where(&mut self, status: &Status, affected: impl Fn(&Operation) -> bool) {
        let found = (self.table.iter()).filter(|(_, operation)| affected(operation));
        for key in found.map(|(key, _)| key).collect::<Vec<_>>() {
            self.end(key, status.clone());
        }
    }

    /// As [`Operations::settle`], for an amount that a peer has named.
    pub fn settle_reported(&mut self, key: SlabKey, amount: usize) -> Handled {
        (self.settle(key, amount).then_some(())).ok_or("more bytes than were agreed")
    }

    /// Counts `amount` as done, and ends the operation if that was all. False if it is more than
    /// was outstanding.
    pub fn settle(&mut self, key: SlabKey, amount: usize) -> bool {
        let Some(operation) = self.active(key) else {
            return true;
        };
        let Some(left) = operation.outstanding.checked_sub(amount) else {
            return false;
        };
        operation.outstanding = left;
        if left == 0 && operation.holds == 0 {
            if let Some(error) = operation.failure.take() {
                let status = match operation.is_retracted {
                    true => Status::Cancelled,
                    false => Status::Failed(error),
                };
                self.end(key, status);
                return true;
            }
            let (len, status) = (
                operation.message.len,
                outcome(operation.message, &operation.buffer),
            );
            match operation.stage {
                Stage::Pulling(link, how, _) => {
                    self.stats.count(link, how, Direction::Received, len)
                }
                Stage::Pushing(link, how) => {
                    let to = operation.peer.expect("a send has one");
                    self.count_sent(to, (link, how), 1, len)
                }
                _ => {}
            }
            self.end(key, status);
        }
        true
    }

    /// Undoes one of an operation's holds.
    pub fn let_go(&mut self, key: SlabKey) {
        if let Some(operation) = self.active(key) {
            operation.holds -= 1;
            self.settle(key, 0);
        }
    }

    /// Gives a new operation to its caller. It gets its token only now, so that an end within
    /// the starting call is returned, and has no completion.
    pub fn hand_over(&mut self, key: SlabKey, token: Option<Token>) -> Started {
        if let Some(status) = self.release(key) {
            return Started::Finished(status);
        }
        self.table[key].token = token;
        Started::Pending(Request(key))
    }

    pub fn detach(&mut self, key: SlabKey) {
        match self.active(key) {
            Some(operation) => operation.is_detached = true,
            None => drop(self.release(key)),
        }
    }

    #[cfg(test)]
    pub fn status(&self, key: SlabKey) -> Option<Status> {
        Some(match &self.table.get(key)?.stage {
            Stage::Ended(status) => status.clone(),
            _ => Status::InProgress,
        })
    }

    pub fn release(&mut self, key: SlabKey) -> Option<Status> {
        let Stage::Ended(status) = &mut self.table.get_mut(key)?.stage else {
            return None;
        };
        let status = std::mem::replace(status, Status::Cancelled);
        self.table.discard(key);
        Some(status)
    }
}

impl Index<SlabKey> for Operations {
    type Output = Operation;

    #[inline(always)]
    fn index(&self, key: SlabKey) -> &Operation {
        &self.table[key]
    }
}

impl IndexMut<SlabKey> for Operations {
    #[inline(always)]
    fn index_mut(&mut self, key: SlabKey) -> &mut Operation {
        &mut self.table[key]
    }
}
