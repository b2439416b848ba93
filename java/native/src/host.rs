//! What a `UcpWorker` points to.

use std::ptr::NonNull;

use rucx::Worker;

use crate::events::{Events, Record};
use crate::failure::{Failure, IO_ERROR, Result};
use crate::session::Session;

/// `Board.java` has the same.
const RECORDS_AT_ONCE: usize = 64;
/// Further active messages wait at their senders while the program makes no progress of its own.
const MAX_UNREAD: usize = 1024;

/// The direct buffer from which Java reads what does not fit a method's result.
#[repr(C)]
pub struct Board {
    /// The tag and the length of the message that the last call found.
    found: Record,
    records: [Record; RECORDS_AT_ONCE],
}

pub struct Host {
    /// Absent once the worker has ended.
    session: Option<Session>,
    pub events: Events,
    board: NonNull<Board>,
    /// Raised during each call, so that a panic leaves it raised. The engine's state may then be half
    /// written, and nothing touches it again.
    is_broken: bool,
}

/// The result of a call that makes progress: `count` events, and whether anything has happened at all.
fn report(count: usize, has_moved: bool) -> i32 {
    (count as i32) << 1 | i32::from(has_moved)
}

impl Host {
    /// # Safety
    /// `board` is aligned and outlives the host, and Java reads it only between calls.
    pub unsafe fn new(worker: Worker, board: NonNull<Board>) -> Self {
        Self {
            session: Some(Session::new(worker)),
            events: Events::default(),
            board,
            is_broken: false,
        }
    }

    #[inline(always)]
    pub fn enter<T>(
        &mut self,
        call: impl FnOnce(&mut Session, &mut Events) -> Result<T>,
    ) -> Result<T> {
        let (Some(session), false) = (&mut self.session, self.is_broken) else {
            let text = "the worker is out of use after an earlier failure";
            return Err(Failure::new(IO_ERROR, text));
        };
        self.is_broken = true;
        let result = call(session, &mut self.events);
        self.is_broken = false;
        result
    }

    /// For a call that only lets go of something, which must work on a broken or ended worker too.
    pub fn release(&mut self, call: impl FnOnce(&mut Session)) -> Result<()> {
        if self.is_broken || self.session.is_none() {
            return Ok(());
        }
        self.enter(|session, _| {
            call(session);
            Ok(())
        })
    }

    #[inline(always)]
    fn board(&mut self) -> &mut Board {
        // SAFETY: as `new` was promised.
        unsafe { self.board.as_mut() }
    }

    #[inline(always)]
    pub fn post_found(&mut self, tag: u64, len: usize) {
        self.board().found[..2].copy_from_slice(&[tag as i64, len as i64]);
    }

    /// Moves as many events to the board as fit, and returns how many.
    #[inline(always)]
    fn post_events(&mut self) -> usize {
        let mut count = 0;
        while count < RECORDS_AT_ONCE
            && let Some(record) = self.events.records.pop_front()
        {
            self.board().records[count] = record;
            count += 1;
        }
        count
    }

    /// Polls until something happens, at most `polls` times, and posts events. With 0 it only posts.
    #[inline(always)]
    pub fn progress(&mut self, polls: i32) -> Result<i32> {
        let has_moved = polls > 0
            && self.enter(|session, events| {
                session.requests.free_spent();
                let mut left = polls;
                loop {
                    let has_moved = session.worker.progress();
                    session.gather(events)?;
                    left -= 1;
                    if has_moved || left == 0 || !events.records.is_empty() {
                        return Ok(has_moved);
                    }
                    std::hint::spin_loop();
                }
            })?;
        Ok(report(self.post_events(), has_moved))
    }

    /// Polls once, and keeps the events for a later [`progress`](Self::progress).
    pub fn advance(&mut self) -> Result<i32> {
        self.enter(|session, events| {
            session.requests.free_spent();
            let has_moved = events.records.len() < MAX_UNREAD && session.worker.progress();
            session.gather(events)?;
            Ok(report(events.records.len().min(MAX_UNREAD), has_moved))
        })
    }

    /// Ends the worker. Its last events can still be posted.
    pub fn end(&mut self) {
        match self.session.take() {
            Some(session) if !self.is_broken => session.end(&mut self.events),
            broken => std::mem::forget(broken),
        }
    }
}
