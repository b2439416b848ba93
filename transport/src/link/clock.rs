//! The time by which links judge their peers.

use std::time::{Duration, Instant};

/// How long a hang-up waits to be reported. When a rank crashes the launcher ends the job within
/// this time, and its message names the real cause.
pub(super) const HANGUP_GRACE: Duration = Duration::from_secs(2);

/// The cause with which a hang-up is reported.
pub(super) const ENDED: &str = "its process ended or shut down";

/// The most that one absence of the program counts on a link's clock.
const LONGEST_STEP: Duration = Duration::from_millis(500);

/// It all but stands still while the program computes, so that no deadline passes without tries
/// having been made.
#[derive(Default)]
pub(super) struct Clock {
    time: Duration,
    advanced: Option<Instant>,
}

impl Clock {
    #[inline]
    pub fn now(&self) -> Duration {
        self.time
    }

    /// Returns how much time has really passed since the last call.
    pub fn advance(&mut self, now: Instant) -> Duration {
        let step = now.saturating_duration_since(self.advanced.replace(now).unwrap_or(now));
        self.time += step.min(LONGEST_STEP);
        step
    }
}
