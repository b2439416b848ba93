//! The table of sends and receives under way.

use std::collections::VecDeque;

use rucx_params::LinkKind;

use super::arrival::Handled;
use super::landing::Payload;
use super::select::LARGER_THAN_CACHE;
use crate::datatype::{Buffer, Destination, copy_past_cache};
use crate::memory::MemoryHandle;

use crate::types::completion::{Request, SendMode, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message};
use crate::types::error::Error;
use crate::types::slab::{Slab, SlabKey};
use crate::types::statistics::{Direction, Protocol, Stats};

/// A receiver can read this many offers while their sender is away: it has as many claim slots, and
/// the least ring has room for all that it says about them.
const UNAIDED_OFFERS: usize = 16;

pub(super) enum Stage {
    /// A receive that waits for its match.
    Posted,
    /// A receive that has matched an eager message.
    Filling,
    /// A receive that has matched an offer.
    Pulling(LinkKind, Protocol),
    /// A send that is queued or leaving eagerly.
    Sending(SendMode),
    /// A send whose offer has left.
    Offered(LinkKind, Protocol),
    /// A put, get, atomic or flush by frames.
    Accessing,
    /// A stream's send, or its end.
    Writing,
    /// A stream's receive.
    Reading,
    /// It ends only by its peer's failure.
    Watching,
    Closing,
    Ended(Status),
}

pub(super) struct Operation {
    pub stage: Stage,
    pub buffer: Buffer,
    pub message: Message,
    /// The peer whose loss ends the operation.
    pub peer: Option<Endpoint>,
    /// The bytes still to move, plus one until the frame that announces the match has left or
    /// arrived, where there is such a frame. Sums commute, so lanes may reorder the reports.
    pub outstanding: usize,
    /// Lets the receiver read a send's buffer.
    pub exposure: Option<Box<MemoryHandle>>,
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
            exposure: None,
            failure: None,
            token: None,
            is_detached: false,
            is_answered: false,
            is_announced: false,
            is_retracted: false,
        }
    }

    /// Notes that a send was matched, accepted or declined.
    pub fn take_answer(&mut self) -> Handled {
        let is_first = !std::mem::replace(&mut self.is_answered, true);
        is_first.then_some(()).ok_or("a second answer to one send")
    }

    /// Takes bytes at an offset that a peer has named.
    pub fn place(&mut self, offset: usize, bytes: Payload) -> Handled {
        let end = offset.saturating_add(bytes.len());
        if end > self.message.len || !self.buffer.admit(offset..end) {
            return Err("bytes that were not asked for");
        }
        let bytes = bytes.unplaced();
        if self.message.len >= LARGER_THAN_CACHE
            && let Some(room) = self.buffer.room(offset, bytes.len())
        {
            copy_past_cache(bytes, room);
        } else {
            self.buffer.unpack(offset, bytes);
        }
        Ok(())
    }

    /// Where such bytes may land.
    pub fn room(&mut self, offset: usize, len: usize) -> Option<Destination<'_>> {
        let fits = offset.saturating_add(len) <= self.message.len;
        Some(self.buffer.room(offset, len).filter(|_| fits)?.into())
    }

    /// Notes for the statistics that bytes went straight between the user buffers.
    pub fn note_single_copy(&mut self) {
        if let Stage::Pulling(_, protocol) | Stage::Offered(_, protocol) = &mut self.stage {
            *protocol = Protocol::SingleCopy;
        }
    }

    /// The same for a part that the sender wrote. It does not say which, but the rest will follow.
    pub fn note_placed(&mut self) {
        self.note_single_copy();
        self.buffer.mark_written(self.message.len);
    }
}

/// The status of an operation that has moved all that `buffer` can take of `message`.
#[inline(always)]
pub(super) fn outcome(message: Message, buffer: &Buffer) -> Status {
    if message.len <= buffer.len() {
        Status::Done(message)
    } else {
        Status::Truncated(message)
    }
}

#[derive(Default)]
pub(super) struct Operations {
    /// Operations enter by [`Operations::insert`].
    pub table: Slab<Operation>,
    /// Those that have not ended, watches aside.
    under_way: usize,
    /// Those of them that are [`Stage::Offered`].
    offers: usize,
    /// Whether, since there were none, an offer was made that its receiver cannot read itself.
    has_unreadable_offer: bool,
    /// Requests with tokens that have ended, oldest first.
    pub reports: VecDeque<(Token, Status)>,
    pub stats: Stats,
}

impl Operations {
    #[inline(always)]
    pub fn insert(&mut self, operation: Operation) -> SlabKey {
        self.under_way += usize::from(!matches!(operation.stage, Stage::Watching));
        self.table.insert(operation)
    }

    #[inline(always)]
    pub fn under_way(&self) -> usize {
        self.under_way
    }

    /// Notes that a send's offer has left. `is_readable` says that the receiver can fetch the bytes.
    pub fn note_offered(&mut self, send: SlabKey, link: LinkKind, is_readable: bool) {
        let operation = &mut self.table[send];
        operation.stage = Stage::Offered(link, Protocol::Rendezvous);
        operation.is_announced = true;
        (operation.outstanding, operation.holds) = (operation.message.len + 1, 0);
        self.has_unreadable_offer = !is_readable || self.has_unreadable_offer && self.offers > 0;
        self.offers += 1;
    }

    /// Whether a receiver may be unable to finish an offer by itself.
    #[inline(always)]
    pub fn offers_need_sender(&self) -> bool {
        self.offers > UNAIDED_OFFERS || self.offers > 0 && self.has_unreadable_offer
    }

    /// The operation, unless it has ended.
    #[inline]
    pub fn active(&mut self, key: SlabKey) -> Option<&mut Operation> {
        (self.table.get_mut(key)).filter(|operation| !matches!(operation.stage, Stage::Ended(_)))
    }

    /// Ends a receive that never had an operation. The envelope comes as two words, since as a
    /// struct it would go through memory.
    #[inline(never)]
    pub fn report_done(&mut self, token: Token, context: u64, source_and_tag: u64, len: usize) {
        let envelope = Envelope::from_words(context, source_and_tag);
        self.reports
            .push_back((token, Status::Done(Message { envelope, len })));
    }

    #[inline(always)]
    pub fn end(&mut self, key: SlabKey, status: Status) {
        let operation = &mut self.table[key];
        self.under_way -= usize::from(!matches!(
            operation.stage,
            Stage::Watching | Stage::Ended(_)
        ));
        self.offers -= usize::from(matches!(operation.stage, Stage::Offered(..)));
        if let Some(token) = operation.token {
            self.table.discard(key);
            self.reports.push_back((token, status));
        } else if operation.is_detached {
            self.table.discard(key);
        } else {
            operation.stage = Stage::Ended(status);
            (operation.exposure, operation.buffer) = (None, Buffer::empty());
        }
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
                Stage::Pulling(link, how) => self.stats.count(link, how, Direction::Received, len),
                Stage::Offered(link, how) => self.stats.count(link, how, Direction::Sent, len),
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
    /// the starting call is returned and not reported.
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
