//! Loops that only poll: a program's of `MPI_Test` or `MPI_Iprobe`, and Open MPI's own, as in `MPI_Finalize`.
//!
//! Each poll returns at once, so a thread counts as waiting while nothing moves, and it spends no more of its
//! processor's time than polls and short naps take.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rucx_record::stall::Activity;
use rustix::time::{ClockId, clock_gettime};

use super::stall::Explain;
use super::watcher::Watcher;
use crate::recorder;
use crate::site::Stack;

/// Between two looks, unless the job's report wants all that it can get.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// Generous enough for a loop in Python, or one that yields its core.
const COST_OF_POLL: Duration = Duration::from_micros(2);
/// Of a sleep, or of a yield to another process, which leaves the caches cold.
const COST_OF_SWITCH: Duration = Duration::from_micros(100);
/// A thread that sleeps for longer between its polls is more likely to wait for a file or a device.
const LONGEST_NAP: Duration = Duration::from_millis(25);
/// What a loop may save of that, against the interrupts that are charged to it.
const MOST_SAVED: Duration = Duration::from_millis(20);

/// What a thread has found at its last look.
#[derive(Clone, Copy)]
struct Look {
    at: Instant,
    digest: u64,
    polls: u64,
    sleeps: u64,
    preemptions: u64,
    processor_time: Duration,
    /// The time inside communication, by the job's report.
    inside: u64,
    /// Since when it has only waited.
    since: Instant,
    saved: Duration,
    has_reported: bool,
}

thread_local!(static LAST: Cell<Option<Look>> = const { Cell::new(None) });

/// Its sleeps, and the times that it has lost its processor otherwise.
fn switches_of_this_thread() -> [u64; 2] {
    // SAFETY: all zeros is a valid value, and the kernel writes one.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        [usage.ru_nvcsw as u64, usage.ru_nivcsw as u64]
    }
}

impl Look {
    /// What is saved if the thread has only waited since `last`.
    fn saved_since(&self, last: &Self) -> Option<Duration> {
        let times = |now: u64, then| u32::try_from(now.saturating_sub(then)).unwrap_or(u32::MAX);
        let naps = times(self.sleeps, last.sleeps);
        let switches = naps.saturating_add(times(self.preemptions, last.preemptions));
        let earned = COST_OF_POLL * times(self.polls, last.polls) + COST_OF_SWITCH * switches;
        let spent = self.processor_time.saturating_sub(last.processor_time);
        let saved = (last.saved + earned).checked_sub(spent)?;
        let only_naps =
            naps == 0 || (self.at - last.at).saturating_sub(spent) <= LONGEST_NAP * naps;
        (self.digest == last.digest && only_naps).then_some(saved.min(MOST_SAVED))
    }
}

impl Watcher {
    /// Counts polls in which nothing has happened, and returns how many there have been.
    #[inline(always)]
    pub fn count_fruitless(&self, polls: u32) -> u64 {
        let count = self.fruitless_polls.load(Relaxed) + u64::from(polls);
        self.fruitless_polls.store(count, Relaxed);
        count
    }

    #[inline(always)]
    pub fn note_move(&self) {
        (self.moves).store(self.moves.load(Relaxed) + 1, Relaxed);
    }

    fn look(&self, at: Instant) -> Look {
        let [sent, received] = self.collectives.worker().stats().totals();
        let processor_time = clock_gettime(ClockId::ThreadCPUTime).try_into();
        let [sleeps, preemptions] = switches_of_this_thread();
        Look {
            at,
            digest: sent.messages
                + received.messages
                + self.moves.load(Relaxed)
                + recorder::blocked_time(),
            polls: self.fruitless_polls.load(Relaxed),
            sleeps,
            preemptions,
            processor_time: processor_time.unwrap_or_default(),
            inside: 0,
            since: at,
            saved: Duration::ZERO,
            has_reported: false,
        }
    }

    /// For a thread that has polled in vain, about once a millisecond. Of Open MPI's loops only the stack tells
    /// whether they wait.
    #[cold]
    #[inline(never)]
    pub fn attend_to_poller(&self, is_open_mpi: bool, awaited: &dyn Explain) {
        let (now, last, recorder) = (Instant::now(), LAST.get(), recorder::running());
        let is_recent = last.is_some_and(|last| now < last.at + LOOK_EVERY);
        if is_recent && recorder.is_none() && !self.is_asked() {
            return;
        }
        let mut look = self.look(now);
        let waited = last.and_then(|last| Some((last, look.saved_since(&last)?)));
        if let Some((last, saved)) = waited {
            (look.since, look.saved, look.has_reported) = (last.since, saved, last.has_reported);
        }
        if let Some(recorder) = recorder {
            let count = |(last, _): (Look, _)| recorder.count_polling(now - last.at, last.inside);
            // The program's own sleeps lie outside communication.
            let is_inside = |(last, _): &(Look, _)| is_open_mpi || last.sleeps == look.sleeps;
            if let Some(due) = waited.filter(is_inside).and_then(count) {
                self.attribute(recorder, due, !is_open_mpi, awaited);
            }
            look.inside = recorder.inside();
            recorder.note_idle(recorder.now(), now - look.since);
        }
        let idle = now - look.since;
        let timeout = (self.timeout).filter(|&timeout| idle >= timeout && !look.has_reported);
        look.has_reported |= timeout.is_some();
        let activity = || match is_open_mpi {
            true => Stack::of_this_thread().activity(),
            false => Some(Activity::Polling),
        };
        // A thread's first look knows nothing yet.
        if (timeout.is_some() || self.is_asked())
            && let Some(activity) = last.and_then(|_| activity())
        {
            let activity = waited.map_or(Activity::Working, |_| activity);
            self.answer(activity, idle, awaited);
            if let Some(timeout) = timeout.filter(|_| activity != Activity::Working) {
                self.report_stall(timeout, activity, awaited);
            }
        }
        // What this look has cost is not the program's.
        if recorder.is_some() || self.is_asked() {
            let processor_time = clock_gettime(ClockId::ThreadCPUTime).try_into();
            look.processor_time = processor_time.unwrap_or_default();
        }
        LAST.set(Some(look));
    }
}
