//! What a `UcpWorker` points to.

use rucx::Worker;

use crate::board::Board;
use crate::events::Events;
use crate::failure::{Failure, IO_ERROR, Result};
use crate::session::Session;

/// Further active messages wait at their senders while the program makes no progress of its own.
const MAX_UNREAD: usize = 1024;

pub struct Host {
    /// Absent once the worker has ended.
    session: Option<Session>,
    pub events: Events,
    /// Raised during each call, so that a panic leaves it raised. The engine's state may then be half
    /// written, and nothing touches it again.
    is_broken: bool,
}

/// The result of a call that makes progress: `count` events, and whether anything has happened at all.
fn report(count: usize, has_moved: bool) -> i32 {
    (count as i32) << 1 | i32::from(has_moved)
}

impl Host {
    pub fn new(worker: Worker, board: Board) -> Self {
        let texts = Default::default();
        Self {
            session: Some(Session::new(worker)),
            events: Events { board, texts },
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

    /// Polls until something happens, at most `polls` times, and posts events. With 0 it only posts.
    #[inline(always)]
    pub fn progress(&mut self, polls: i32) -> Result<i32> {
        let has_moved = polls > 0
            && self.enter(|session, events| {
                session.requests.free_reported();
                let polls = if events.board.unread() == 0 { polls } else { 1 };
                let has_moved = (0..polls).any(|_| session.worker.progress());
                session.gather(events).map(|()| has_moved)
            })?;
        Ok(report(self.events.board.post(), has_moved))
    }

    /// Polls once, and keeps the events for a later [`progress`](Self::progress).
    pub fn advance(&mut self) -> Result<i32> {
        self.enter(|session, events| {
            session.requests.free_reported();
            let has_moved = events.board.unread() < MAX_UNREAD && session.worker.progress();
            session.gather(events)?;
            Ok(report(events.board.unread().min(MAX_UNREAD), has_moved))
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
