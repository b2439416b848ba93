//! The timing of the program's calls.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rucx::raw::tick;

use super::process::{BLOCKED, Recorder, is_recording, running};

/// One in so many untimed calls looks at the coarse clock, in case the program has slowed down.
const CALLS_PER_TICK: u32 = 16;

/// The calls that are left before the next timed one. Threads may lose each other's updates, which only
/// shifts the sample.
static COUNTDOWN: AtomicU32 = AtomicU32::new(0);
static COUNTDOWN_FROM: AtomicU32 = AtomicU32::new(0);
static LAST_TICK: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// When this thread's timed call began, and how long the thread had been blocked by then.
    static CALL: Cell<Option<[u64; 2]>> = const { Cell::new(None) };
}

/// Times a call for as long as it lives.
pub struct Timer {
    /// Names the call if the stack does not.
    routine: &'static &'static str,
    /// How many calls it stands for.
    calls: u32,
}

impl Timer {
    /// `None` unless the job has a report, and this call is to be timed.
    #[inline(always)]
    pub fn begin(routine: &'static &'static str) -> Option<Self> {
        (is_recording() && Self::may_be_due()).then(|| Self::begin_if_due(routine))?
    }

    /// The first half of [`Timer::begin`], for a caller that only runs in a job with a report.
    #[inline(always)]
    pub fn may_be_due() -> bool {
        let left = COUNTDOWN.load(Relaxed);
        COUNTDOWN.store(left.wrapping_sub(1), Relaxed);
        left.is_multiple_of(CALLS_PER_TICK)
    }

    /// The second half.
    #[inline(never)]
    pub fn begin_if_due(routine: &'static &'static str) -> Option<Self> {
        let (left, tick) = (COUNTDOWN.load(Relaxed).wrapping_add(1), tick());
        let from = COUNTDOWN_FROM.load(Relaxed);
        if (1..=from).contains(&left) && tick == LAST_TICK.load(Relaxed) || CALL.get().is_some() {
            return None;
        }
        let recorder = running()?;
        LAST_TICK.store(tick, Relaxed);
        // Below zero, another thread is in the call that stands for those before.
        let calls = from
            .checked_sub(left)
            .map_or(CALLS_PER_TICK, |untimed| untimed + 1);
        let blocked = BLOCKED.get();
        CALL.set(Some([recorder.now(), blocked]));
        Some(Self { routine, calls })
    }

    #[inline(never)]
    fn end(&self, recorder: Option<&Recorder>) {
        let now = recorder.map(|recorder| (recorder, recorder.now()));
        let Some(((recorder, now), [start, blocked])) = now.zip(CALL.take()) else {
            return;
        };
        let time = (now - start).saturating_sub(BLOCKED.get() - blocked + recorder.clock_cost);
        let due = recorder.update(now, false, |account, sampler| {
            let (weight, untimed) = sampler.weigh(now, self.calls.into());
            account.add_timed(now, time, weight);
            COUNTDOWN_FROM.store(untimed, Relaxed);
            COUNTDOWN.store(untimed, Relaxed);
        });
        if let Some(due) = due {
            recorder.attribute(due, self.routine, None, &[]);
        }
    }
}

impl Drop for Timer {
    #[inline(always)]
    fn drop(&mut self) {
        self.end(running());
    }
}
