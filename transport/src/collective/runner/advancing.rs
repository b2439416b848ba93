//! A call's steps, up to its end or to what it waits for.

use crate::collective::executor::{Blocker, Executor, Halt, Work};
use crate::collective::party::Party;
use crate::collective::schedule::Step;
use crate::collective::transfers::Channel;
use crate::collective::wire::Wire;

use super::state::{OWN_LINES, Poll, Runner, Trouble};

/// From so many bytes on, members that share a core take turns as long as those of a process that computes.
const LONG_TURNS: usize = 32 << 10;
const OWN_TRANSFERS: usize = 64;
/// The clock is read only after so many fruitless polls. After a context switch its pages are cold.
const UNTIMED_POLLS: u32 = 8;

impl Runner {
    /// Does all that it can without a poll.
    ///
    /// # Safety
    /// A call has begun and not ended.
    #[inline(always)]
    pub unsafe fn advance<W: Wire>(&mut self, party: &Party, wire: &mut W) -> Poll {
        let mut has_moved = false;
        while self.trouble.is_none() {
            let (first, call) = (
                self.executor.next,
                Self::subject(&self.prelude, self.call()),
            );
            let channel = Channel {
                members: &*party.members,
                envelope: self.envelope,
            };
            let board = self
                .shared
                .as_mut()
                .and_then(|shared| shared.board.as_mut());
            // SAFETY: as `begin` demands, and a failed call ends only when its transfers have drained.
            match unsafe {
                (self.executor).advance(
                    self.schedules.current(),
                    &mut Work {
                        call,
                        channel,
                        board,
                        is_crowded: self.is_crowded,
                    },
                    wire,
                )
            } {
                Ok(()) => match self.rest {
                    None => return self.end(party),
                    Some(offset) => self.begin_next(party, offset),
                },
                Err(Halt::Blocked(blocker)) => {
                    if self.is_crowded && self.bytes >= LONG_TURNS {
                        party.common.worker.excuse_long_yields();
                    }
                    // A step may wait for several members in turn, and a sleeper must ask each to wake it.
                    has_moved |= blocker != self.blocker;
                    self.blocker = blocker;
                    if has_moved || self.executor.next != first {
                        self.board().inspect(|board| board.wake_sleepers());
                        self.end_idleness(party);
                        return Poll::Moved;
                    }
                    self.idleness.polls = self.idleness.polls.saturating_add(1);
                    if !W::IS_PROGRAM
                        || self.idleness.polls < UNTIMED_POLLS
                        || !self.has_found_trouble(party)
                    {
                        return Poll::Stuck;
                    }
                }
                Err(halt) => self.trouble = Some(Box::new(Trouble::Found(halt))),
            }
            has_moved = true;
        }
        self.blocker = Blocker::Program;
        match W::IS_PROGRAM {
            true => self.wind_up(party),
            false => Poll::Stuck,
        }
    }

    #[inline(always)]
    pub(super) fn end_idleness(&mut self, party: &Party) {
        self.idleness.polls = 0;
        if self.idleness.times.take().is_some() {
            party
                .common
                .note_absence(std::ptr::from_ref(self).addr(), None);
        }
    }

    #[inline(always)]
    fn end(&mut self, party: &Party) -> Poll {
        self.end_idleness(party);
        if let Some(board) = self.board() {
            board.end_call(self.number);
        }
        if self.schedules.uses_spare() || self.executor.scratch.capacity() > OWN_LINES {
            self.free_memory(party);
        }
        Poll::Ended(Ok(()))
    }

    #[inline(never)]
    pub(super) fn free_memory(&mut self, party: &Party) {
        self.schedules.drop_spare();
        if self.executor.scratch.capacity() > OWN_LINES {
            party
                .common
                .keep_scratch(std::mem::take(&mut self.executor.scratch));
        }
        if self.has_many_transfers() {
            self.executor = Executor::default();
        }
    }

    /// Whether it has room for more messages than it keeps between calls.
    #[inline(always)]
    pub(super) fn has_many_transfers(&self) -> bool {
        !self.is_warm() || self.executor.transfers.capacity() > OWN_TRANSFERS
    }

    /// Whether the next step waits for the board alone.
    #[inline(always)]
    pub fn waits_for_board(&self) -> bool {
        matches!(self.blocker, Blocker::Post { .. } | Blocker::Room { .. })
            && !self.executor.transfers.are_under_way()
    }

    /// Whether the next step waits for messages that have ended.
    #[inline(always)]
    pub fn has_its_messages(&self) -> bool {
        let transfers = &self.executor.transfers;
        matches!(&self.blocker, Blocker::Transfers(all) if transfers.peers(all.clone()).next().is_none())
    }

    /// Whether a store has come that the next step waits for.
    #[inline(always)]
    pub fn is_unblocked(&self) -> bool {
        match (&self.blocker, self.board()) {
            (&Blocker::Post { seat, slot }, Some(board)) => board.has_posted(seat, slot),
            (&Blocker::Room { seat }, Some(board)) => board.has_released_more(seat),
            (blocker, _) => *blocker == Blocker::Turn,
        }
    }

    /// Asks to be woken by that store. The caller must then look once more.
    pub fn announce_sleep(&self) {
        if let (Blocker::Post { seat, .. } | Blocker::Room { seat }, Some(board)) =
            (&self.blocker, self.board())
        {
            board.sleep_on(*seat);
        }
    }

    /// The ranks that the rest of the call may exchange messages with, unless it is in its last schedule, which
    /// tells for itself.
    pub fn peers(&self, party: &Party) -> Vec<usize> {
        match self.prelude {
            Some(_) => Self::likely_peers(party, self.call()),
            None => self
                .schedules
                .current()
                .steps
                .iter()
                .filter_map(Step::peer)
                .collect(),
        }
    }

    #[inline(always)]
    pub fn may_send(&self) -> bool {
        self.prelude.is_some() || self.schedules.current().transfers > 0
    }
}
