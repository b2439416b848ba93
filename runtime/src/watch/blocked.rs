//! The looks at a blocked call, which come with each of Open MPI's turns.

use std::time::Duration;

use rucx_record::stall::Activity;

use super::stall::Explain;
use super::watcher::Watcher;
use crate::recorder;

/// A wait that is shorter, and has not timed out, is not looked into.
const LONG_WAIT: Duration = Duration::from_millis(100);
/// The first turn may come at once, since its debt is kept between calls. So the clock is first read at the second.
const BEFORE_FIRST_TURN: u64 = 0;
const BEFORE_SECOND_TURN: u64 = 1;

/// What one blocked call remembers between its looks.
pub struct StallTimer<'a> {
    watcher: &'a Watcher,
    /// Until when the job's report has counted its time.
    counted: u64,
    digest: Option<u64>,
    has_reported: bool,
}

impl<'a> StallTimer<'a> {
    #[inline(always)]
    pub fn new(watcher: &'a Watcher) -> Self {
        Self {
            watcher,
            counted: BEFORE_FIRST_TURN,
            digest: None,
            has_reported: false,
        }
    }

    /// Serves the job's report and `rucx stall`.
    #[inline(always)]
    pub fn attend<E: Explain>(&mut self, idle: Duration, awaited: impl FnOnce() -> E) {
        if recorder::is_recording() || self.watcher.is_asked() {
            self.counted = attend(self.watcher, self.counted, idle, &awaited());
        }
    }

    /// Reports a stall, once, if the engine has been `idle` for long enough. Returns whether the call
    /// has come nearer to its end in another way.
    #[inline(always)]
    pub fn look<E: Explain>(&mut self, idle: Duration, awaited: impl FnOnce() -> E) -> bool {
        let timeout = self.watcher.timeout.unwrap_or(Duration::MAX);
        if idle < LONG_WAIT.min(timeout) {
            return false;
        }
        let awaited = awaited();
        let digest = awaited.digest();
        let has_moved = (self.digest.replace(digest)).is_some_and(|last| last != digest);
        if !has_moved && idle >= timeout && !self.has_reported {
            self.has_reported = true;
            (self.watcher).report_stall(timeout, Activity::Blocked, &awaited);
        }
        has_moved
    }
}

/// Returns until when the call's time has been counted.
#[inline(never)]
fn attend(watcher: &Watcher, counted: u64, idle: Duration, awaited: &dyn Explain) -> u64 {
    if watcher.is_asked() {
        watcher.answer(Activity::Blocked, idle, awaited);
    }
    let Some(recorder) = recorder::running().filter(|_| counted != BEFORE_FIRST_TURN) else {
        return BEFORE_SECOND_TURN;
    };
    let now = recorder.now();
    recorder.note_idle(now, idle);
    if counted != BEFORE_SECOND_TURN
        && let Some(due) = recorder.count_blocked(now, now.saturating_sub(counted))
    {
        watcher.attribute(recorder, due, false, awaited);
    }
    now
}
