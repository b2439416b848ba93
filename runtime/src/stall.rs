//! The report of a call that has waited for `stall_timeout` with nothing moving.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rucx::raw::Snapshot;
use rucx::raw::collective::{Absence, Collectives, Tag};

use crate::report::Report;
use crate::stack::CallSite;

/// A wait that is shorter, and has not timed out, is not looked into.
const LONG_WAIT: Duration = Duration::from_millis(100);
/// The threads that may report one stall of a process.
const THREADS_PER_STALL: usize = 6;

/// What ends a blocked call, in the words of its adapter.
pub trait Explain {
    /// Changes with whatever brings the end nearer that the engine does not see.
    fn digest(&self) -> u64 {
        0
    }

    /// Names the call if the stack does not.
    fn routine(&self) -> &str;

    fn explain(&self, stall: &mut Stall);
}

/// A thread's report of a stall, between its headline and its list of peers.
pub struct Stall {
    pub report: Report,
    /// Otherwise another thread has listed what concerns the whole process.
    pub is_first: bool,
    /// Without the notices that the members of collectives send each other.
    pub snapshot: Snapshot,
    /// The collectives that have waited long.
    pub absences: Vec<Absence>,
    /// The names of the processes that the report mentions.
    pub peers: Vec<u64>,
}

/// What one blocked call remembers between its looks.
pub(crate) struct StallTimer<'a> {
    collectives: &'a Collectives,
    /// `None` if stalls are not reported.
    timeout: &'a Option<Duration>,
    digest: Option<u64>,
    has_reported: bool,
}

impl<'a> StallTimer<'a> {
    #[inline(always)]
    pub fn new(collectives: &'a Collectives, timeout: &'a Option<Duration>) -> Self {
        Self {
            collectives,
            timeout,
            digest: None,
            has_reported: false,
        }
    }

    /// Reports a stall, once, if the engine has been `idle` for long enough. Returns whether the call
    /// has come nearer to its end in another way.
    #[inline(always)]
    pub fn look<E: Explain>(&mut self, idle: Duration, awaited: impl FnOnce() -> E) -> bool {
        let is_due = |timeout: &Duration| !self.has_reported && idle >= LONG_WAIT.min(*timeout);
        let Some(timeout) = self.timeout.filter(is_due) else {
            return false;
        };
        let awaited = awaited();
        let digest = awaited.digest();
        let has_moved = (self.digest.replace(digest)).is_some_and(|last| last != digest);
        if !has_moved && idle >= timeout {
            self.has_reported = true;
            report(self.collectives, timeout, &awaited);
        }
        has_moved
    }
}

/// Whether this thread is the first to report. `None` if enough others have within `timeout`.
fn take_place(timeout: Duration) -> Option<bool> {
    static LATEST: Mutex<Option<(Instant, usize)>> = Mutex::new(None);
    let mut latest = LATEST.lock();
    latest.take_if(|(began, _)| began.elapsed() >= timeout);
    let (_, threads) = latest.get_or_insert((Instant::now(), 0));
    *threads += 1;
    (*threads <= THREADS_PER_STALL).then_some(*threads == 1)
}

/// Prints the report of this thread, for which nothing has moved for `timeout`.
#[cold]
#[inline(never)]
pub(crate) fn report(collectives: &Collectives, timeout: Duration, awaited: &dyn Explain) {
    let Some(is_first) = take_place(timeout) else {
        return;
    };
    let worker = collectives.worker();
    let mut snapshot = worker.snapshot();
    (snapshot.unreceived).retain(|unexpected| !Tag::is_notice(unexpected.message.envelope.tag));
    let mut stall = Stall {
        report: Report::new(format_args!(
            "stalled in {}: nothing has moved for {} s (stall_timeout); still waiting",
            CallSite::of_this_thread().describe(awaited.routine()),
            timeout.as_secs_f64()
        )),
        is_first,
        snapshot,
        absences: collectives.absences(),
        peers: Vec::new(),
    };
    awaited.explain(&mut stall);
    stall.report.list_peers(stall.peers, worker);
    stall.report.print();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_of_stalled_threads_gives_a_few_reports_and_one_of_the_whole_process() {
        let reports = (0..100).filter_map(|_| take_place(Duration::from_secs(3600)));
        let firsts: Vec<_> = reports.collect();
        assert_eq!(firsts, [true, false, false, false, false, false]);
        assert_eq!(take_place(Duration::ZERO), Some(true));
    }
}
