//! How a thread that polls in a loop of its own keeps out of the way of one that is at work.
//!
//! Each poll takes the lock and the engine's state from the other thread's cache. While that one polls too, it
//! finds whatever comes. So for a few microseconds after a poll in vain, this one only looks at a flag.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Each poll by the others earns this much. Rests thus shrink unless they poll more often, and never is everyone resting.
const REST_PER_POLL: Duration = Duration::from_nanos(500);
/// A rest is at most twice the last and this, in which the others get back their lines.
const FIRST_REST: Duration = Duration::from_micros(2);
/// It bounds how late a message is seen once the others have left.
const LONGEST_REST: Duration = Duration::from_micros(16);
/// Fewer may be the thread's own.
const LEAST_POLLS: u32 = 3;

#[derive(Clone, Copy)]
struct Poller {
    /// The worker's counts, after this thread's last poll.
    polls: u32,
    handovers: u32,
    rest: Duration,
    until: Option<Instant>,
}

thread_local! {
    static POLLER: Cell<Poller> = const {
        Cell::new(Poller { polls: 0, handovers: 0, rest: Duration::ZERO, until: None })
    };
}

/// It has its cache lines to itself, since resting threads keep reading it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Deference {
    /// Only a hint, which at worst lets a rest run its time.
    may_find: AtomicBool,
}

impl Deference {
    /// Whether a probe may find something. That ends all rests.
    #[inline]
    pub fn set_may_find(&self, may_find: bool) {
        if self.may_find.load(Relaxed) != may_find {
            self.may_find.store(may_find, Relaxed);
        }
    }

    /// Follows a poll by this thread, after which the worker has had so many `polls`, and its lock has gone from one
    /// thread to another so often. Returns whether a rest begins.
    pub fn after_poll(polls: u32, handovers: u32, now: impl FnOnce() -> Instant) -> bool {
        let last = POLLER.get();
        let by_others = polls
            .wrapping_sub(last.polls)
            .saturating_sub(LEAST_POLLS - 1);
        // Otherwise they were those of its own blocking calls.
        let by_others = by_others * u32::from(handovers != last.handovers);
        let rest = (REST_PER_POLL * by_others)
            .min(2 * last.rest + FIRST_REST)
            .min(LONGEST_REST);
        let until = (!rest.is_zero()).then(|| now() + rest);
        POLLER.set(Poller {
            polls,
            handovers,
            rest,
            until,
        });
        until.is_some()
    }

    #[inline(never)]
    pub fn is_resting(&self, is_probe: bool, now: impl FnOnce() -> Instant) -> bool {
        POLLER.get().until.is_some_and(|until| now() < until)
            && !(is_probe && self.may_find.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rest_grows_while_others_poll_and_ends_with_their_polls_or_a_message() {
        let (deference, start) = (Deference::default(), Instant::now());
        let mut polls = 0;
        let mut rest_after = |by_others: u32| {
            polls += 1 + by_others;
            Deference::after_poll(polls, polls, || start);
            let rests =
                |&nanos: &u64| deference.is_resting(true, || start + Duration::from_nanos(nanos));
            (0..).step_by(50).take_while(rests).count() * 50
        };
        assert_eq!(
            [0, 500, 500, 500].map(&mut rest_after),
            [0, 2000, 6000, 14_000]
        );
        assert_eq!([500; 8].map(&mut rest_after)[7], 16_000);
        assert_eq!([5, 0, 500].map(&mut rest_after), [2000, 0, 2000]);
        deference.set_may_find(true);
        assert!(!deference.is_resting(true, || start) && deference.is_resting(false, || start));
        assert!(
            !Deference::after_poll(polls + 500, polls, || start),
            "it is alone"
        );
    }
}
