//! What a blocked caller adds to the wait loop.

use std::time::Duration;

use crate::types::completion::CompletionHandler;

/// The caller's part in `Worker::wait_until`. `()` only polls, and may always sleep.
pub trait IdleHook {
    /// Tells others that this thread may be asleep, for as long as it lives.
    type Announcement;

    #[inline(always)]
    fn handler(&self) -> impl CompletionHandler {}

    /// Whether the result may appear while this thread's polls find nothing. Otherwise it is asked
    /// for only after an event, a turn or a sleep.
    #[inline(always)]
    fn is_watchful(&self) -> bool {
        true
    }

    /// Comes before each poll, and does the caller's other work if that is due. It then returns whether
    /// anything has moved. `idle` tells for how long nothing has.
    #[inline(always)]
    fn take_turn(&mut self, _idle: impl FnOnce() -> Duration) -> Option<bool> {
        None
    }

    #[inline(always)]
    fn after_poll(&mut self, _events: usize) {}

    /// Follows a yield or a sleep.
    #[inline(always)]
    fn after_rest(&mut self, _has_slept: bool) {}

    /// With `None` the thread only yields. Otherwise the result is asked for once more before the sleep.
    fn before_sleep(&mut self, idle: Duration) -> Option<Self::Announcement>;
}

impl IdleHook for () {
    type Announcement = ();

    #[inline(always)]
    fn before_sleep(&mut self, _: Duration) -> Option<()> {
        Some(())
    }
}
