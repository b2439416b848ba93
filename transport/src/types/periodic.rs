//! Work that is done at most once in an interval.

use std::time::{Duration, Instant};

/// When the work was last done. The default is due at once.
#[derive(Default)]
pub(crate) struct Periodic(Option<Instant>);

impl Periodic {
    /// Whether `interval` has passed since this last said so.
    pub fn is_due(&mut self, now: Instant, interval: Duration) -> bool {
        let is_due = self.0.is_none_or(|last| now >= last + interval);
        if is_due {
            self.0 = Some(now);
        }
        is_due
    }
}
