//! When the progress thread is on duty.
//!
//! It is while it must serve peers' accesses, and from the moment when the program leaves work behind
//! until that is done. While the program polls it keeps putting off the thread's alarm, since waking a
//! thread on its core costs it many messages' time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::wakeup::{ALARM_AFTER, Wakeup};

const POSTPONE_EVERY: Duration = Duration::from_micros(500);

/// While the thread is on duty it is awake, or its alarm is set, or a polling guard's end will set that.
pub(super) struct Duty {
    wakeup: Arc<Wakeup>,
    serves_peers: bool,
    /// The program has left work since the alarm was last put off. One that does so again and again
    /// keeps the thread on duty, and so sets the alarm no more often than one that polls.
    is_renewed: bool,
    postponed: Instant,
}

impl Duty {
    /// The thread starts off duty.
    pub fn new(wakeup: Arc<Wakeup>) -> Self {
        Self {
            wakeup,
            serves_peers: false,
            is_renewed: false,
            postponed: Instant::now(),
        }
    }

    pub fn serve_peers(&mut self, serves_peers: bool) {
        self.serves_peers = serves_peers;
        if serves_peers {
            self.begin();
        }
    }

    /// The program has left work behind.
    #[inline]
    pub fn renew(&mut self) {
        self.is_renewed = true;
        self.begin();
    }

    fn begin(&mut self) {
        if !self.wakeup.is_on_duty() {
            self.wakeup.set_on_duty(true);
            self.postponed = Instant::now();
            self.wakeup.set_alarm(ALARM_AFTER);
        }
    }

    fn end(&mut self) {
        self.wakeup.set_on_duty(false);
        self.wakeup.cancel_alarm();
    }

    /// Ends the duty if nothing calls for it, and returns whether it did.
    pub fn end_unless(&mut self, has_work: impl FnOnce() -> bool) -> bool {
        let is_over = !self.serves_peers && !has_work();
        if is_over {
            self.end();
        }
        is_over
    }

    /// The program is still polling.
    pub fn postpone(&mut self, now: Instant, has_work: impl FnOnce() -> bool) {
        if !self.wakeup.is_on_duty()
            || now.saturating_duration_since(self.postponed) < POSTPONE_EVERY
            || self.wakeup.is_parked()
        {
            return;
        }
        self.postponed = now;
        if std::mem::take(&mut self.is_renewed) || !self.end_unless(has_work) {
            self.wakeup.set_alarm(ALARM_AFTER);
        }
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        self.end();
    }
}
