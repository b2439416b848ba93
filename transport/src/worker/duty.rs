//! When the progress thread is on duty.
//!
//! It is while it must serve peers' accesses, and from the moment when the program leaves work behind
//! until that is done. While the program polls it keeps putting off the thread's alarm, since waking a
//! thread on its core costs it many messages' time. Setting the alarm costs some too, so it is set
//! for longer while the thread is not needed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::wakeup::{ALARM_AFTER, Wakeup};

const LONGEST_PATIENCE: Duration = Duration::from_millis(8);
/// The thread comes late by at most this fraction of the time for which it has been on duty in vain.
const PATIENCE_SHARE: u32 = 16;

/// While the thread is on duty it is awake, or its alarm is set, or a polling guard's end will set that.
pub(super) struct Duty {
    wakeup: Arc<Wakeup>,
    serves_peers: bool,
    is_permanent: bool,
    /// The program has left work since the alarm was last put off. One that does so again and again
    /// keeps the thread on duty, and so sets the alarm no more often than one that polls.
    is_renewed: bool,
    postponed: Instant,
    polled: Instant,
    /// For about how long the program has kept the thread waiting, since that last found something to do.
    in_vain: Duration,
}

impl Duty {
    /// The thread starts off duty.
    pub fn new(wakeup: Arc<Wakeup>) -> Self {
        Self {
            wakeup,
            serves_peers: false,
            is_permanent: false,
            is_renewed: false,
            postponed: Instant::now(),
            polled: Instant::now(),
            in_vain: Duration::ZERO,
        }
    }

    pub fn serve_peers(&mut self, serves_peers: bool) {
        self.serves_peers = serves_peers || self.is_permanent;
        if self.serves_peers {
            self.hasten();
            self.begin();
        }
    }

    pub fn serve_peers_for_good(&mut self) {
        self.is_permanent = true;
        self.serve_peers(true);
    }

    /// The program has left work behind.
    #[inline]
    pub fn renew(&mut self) {
        self.is_renewed = true;
        self.begin();
    }

    /// That work is worth the shortest alarm.
    #[cold]
    pub fn hasten(&mut self) {
        let was_patient = self.wakeup.patience() > ALARM_AFTER;
        self.set_in_vain(Duration::ZERO);
        if was_patient && self.is_on() {
            self.wakeup.arm();
        }
    }

    fn begin(&mut self) {
        if !self.wakeup.is_on_duty() {
            self.wakeup.set_on_duty(true);
            self.postponed = Instant::now();
            self.wakeup.arm();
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

    pub fn serves_peers(&self) -> bool {
        self.serves_peers
    }

    pub fn is_on(&self) -> bool {
        self.wakeup.is_on_duty()
    }

    /// The thread has found something to do. Unless that `is_needed`, it has only filled short receives,
    /// which seldom repays its waking.
    pub fn note_work(&mut self, is_needed: bool) {
        self.set_in_vain(match is_needed || self.serves_peers {
            true => Duration::ZERO,
            false => self.in_vain + self.wakeup.patience(),
        });
    }

    fn set_in_vain(&mut self, in_vain: Duration) {
        self.in_vain = in_vain;
        // Nothing tells in advance when a peer will need the thread.
        let longest = if self.serves_peers {
            ALARM_AFTER
        } else {
            LONGEST_PATIENCE
        };
        (self.wakeup).set_patience((in_vain / PATIENCE_SHARE).clamp(ALARM_AFTER, longest));
    }

    /// The program is polling. If it has been away while the thread `is_needed`, the alarm was too long.
    pub fn note_poll(&mut self, now: Instant, is_needed: impl FnOnce() -> bool) {
        let gap = now.saturating_duration_since(std::mem::replace(&mut self.polled, now));
        if gap > ALARM_AFTER
            && !self.in_vain.is_zero()
            && self.is_on()
            && (self.serves_peers || is_needed())
        {
            self.set_in_vain(Duration::ZERO);
        }
    }

    /// The program is still polling.
    pub fn postpone(&mut self, now: Instant, has_work: impl FnOnce() -> bool) {
        let half = self.wakeup.patience() / 2;
        if !self.wakeup.is_on_duty()
            || now.saturating_duration_since(self.postponed) < half
            || self.wakeup.is_parked()
        {
            return;
        }
        self.postponed = now;
        self.set_in_vain(self.in_vain + half);
        if std::mem::take(&mut self.is_renewed) || !self.end_unless(has_work) {
            self.wakeup.arm();
        }
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_alarm_grows_while_the_program_polls_and_shrinks_once_it_has_left_work() {
        let wakeup = Wakeup::new().unwrap();
        let (mut duty, mut now) = (Duty::new(wakeup.clone()), Instant::now());
        duty.renew();
        let mut poll_after = |micros, is_needed| {
            now += Duration::from_micros(micros);
            duty.note_poll(now, || is_needed);
            duty.postpone(now, || true);
            wakeup.patience()
        };
        let after_polling = (0..5000).map(|_| poll_after(100, true)).last();
        assert_eq!(after_polling, Some(LONGEST_PATIENCE));
        assert_eq!(poll_after(5000, false), LONGEST_PATIENCE);
        assert_eq!(poll_after(5000, true), ALARM_AFTER);
    }
}
