//! What is done with a call that waits, whether it blocks or polls.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rucx::raw::collective::{Absence, Collectives};
use rucx_ompi::process;
use rucx_params::Config;
use rucx_record::stall::{Activity, Answer};

use super::answer::{Answers, needed_ranks};
use super::stall::{Explain, Need, Stall};
use crate::context::Context;
use crate::mpi::Directory;
use crate::recorder::{self, Due, Recorder};
use crate::site::Stack;

/// The threads that may report one stall of a process.
const THREADS_PER_STALL: usize = 6;

pub struct Watcher {
    pub collectives: Arc<Collectives>,
    pub directory: Directory,
    /// Threads may lose each other's updates of these two, which only shifts a heuristic.
    pub(super) fruitless_polls: AtomicU64,
    /// Changes with whatever moves that the engine's statistics do not show.
    pub(super) moves: AtomicU64,
    /// `None` if stalls are not reported.
    pub(super) timeout: Option<Duration>,
    /// `None` if the limits on files and descriptors leave no room for them.
    answers: Option<Answers>,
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

impl Watcher {
    pub fn new(collectives: Arc<Collectives>, config: &Config) -> Self {
        Self {
            collectives,
            directory: Directory::default(),
            fruitless_polls: AtomicU64::new(0),
            moves: AtomicU64::new(0),
            timeout: Some(config.stall_timeout).filter(|timeout| !timeout.is_zero()),
            answers: Answers::new().ok(),
        }
    }

    #[inline(always)]
    pub(super) fn is_asked(&self) -> bool {
        self.answers.as_ref().is_some_and(Answers::are_wanted)
    }

    fn communicator_of(&self, stall: &Stall) -> Option<String> {
        stall.context.map(|context| match Context::decode(context) {
            decoded if decoded.is_mpi() => self.directory.lock().comm(context),
            decoded => decoded.to_string(),
        })
    }

    fn explained(&self, is_first: bool, activity: Activity, awaited: &dyn Explain) -> Stall {
        let snapshot = self.collectives.worker().snapshot();
        let mut stall = Stall::new(
            &self.collectives,
            snapshot,
            is_first,
            activity != Activity::Blocked,
        );
        awaited.explain(&mut stall);
        let peers = std::mem::take(&mut stall.peers);
        stall.report.list_peers(peers, self.collectives.worker());
        stall
    }

    /// Prints the report of this thread, for which nothing has moved for `timeout`.
    #[cold]
    #[inline(never)]
    pub(super) fn report_stall(
        &self,
        timeout: Duration,
        activity: Activity,
        awaited: &dyn Explain,
    ) {
        let Some(is_first) = take_place(timeout) else {
            return;
        };
        let site = Stack::of_this_thread().site(awaited.routine());
        self.explained(is_first, activity, awaited)
            .report
            .print(format_args!(
                "stalled in {site}: nothing has moved for {} s (stall_timeout); still waiting",
                timeout.as_secs_f64()
            ));
    }

    /// Tells `rucx stall` of this thread's call, once for each question.
    pub(super) fn answer(&self, activity: Activity, idle: Duration, awaited: &dyn Explain) {
        let Some(answers) = &self.answers else { return };
        answers.give(|| {
            let stall = self.explained(true, activity, awaited);
            Answer {
                site: Stack::of_this_thread().site(awaited.routine()),
                activity,
                idle,
                communicator: self.communicator_of(&stall),
                collective: stall.context.filter(|_| stall.is_collective),
                needs: needed_ranks(&stall, &self.directory),
                has_threads: process::has_threads(),
                lines: stall.report.into_lines(),
            }
        });
    }

    /// Gives the time that is `due` to this thread's call, and to the ranks that it waits for.
    pub(super) fn attribute(
        &self,
        recorder: &Recorder,
        due: Due,
        is_polling: bool,
        awaited: &dyn Explain,
    ) {
        let snapshot = self.collectives.worker().snapshot_of_operations();
        let mut stall = Stall::new(&self.collectives, snapshot, false, is_polling);
        if let Some((context, name)) = self.collectives.awaited()
            && !stall.absences.iter().any(|known| known.context == context)
        {
            stall.absences.push(Absence {
                context,
                text: String::new(),
                peers: vec![name],
            });
        }
        awaited.explain(&mut stall);
        stall.needs.sort_unstable();
        stall.needs.dedup();
        let ranks = stall.needs.iter().map(|need| match *need {
            Need::Process(name) => recorder::rank_in_job(name),
            _ => None,
        });
        let communicator = self.communicator_of(&stall);
        recorder.attribute(due, awaited.routine(), communicator, &Vec::from_iter(ranks));
    }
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
