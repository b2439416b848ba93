//! The recorder, of which a process has one however often MPI starts. Times are in nanoseconds since its start.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rucx::raw::collective::Collectives;
use rucx::raw::open_briefly;
use rucx_ompi::process;
use rucx_record::report::{Awaited, CallSite, Calls, Collective, Event, EventKind, Span, Times};

use super::account::{Account, Sampler};
use super::file::RankFile;
use crate::site::Stack;

/// How often the counters are brought up to date that are copies of others.
const REFRESH_EVERY: u64 = 100_000_000;
/// Beyond so many, call sites are not told apart by their communicators.
const MOST_SITES: usize = 4096;
const MOST_EVENTS: usize = 64;

pub(super) static RECORDER: OnceLock<Recorder> = OnceLock::new();
pub(super) static IS_RECORDING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The time that this thread's blocked calls have counted.
    pub(super) static BLOCKED: Cell<u64> = const { Cell::new(0) };
    /// Whether this thread has started MPI.
    static IS_MAIN: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
pub fn is_recording() -> bool {
    IS_RECORDING.load(Relaxed)
}

pub fn running() -> Option<&'static Recorder> {
    RECORDER.get().filter(|_| is_recording())
}

/// The time inside communication so far, and the part of that in long waits.
pub fn times() -> [u64; 2] {
    let times = RECORDER
        .get()
        .map(|recorder| [&recorder.times.inside, &recorder.times.waiting]);
    times.map_or([0; 2], |times| times.map(|time| time.load(Relaxed)))
}

pub fn blocked_time() -> u64 {
    BLOCKED.get()
}

pub fn rank_in_job(name: u64) -> Option<u32> {
    process::shares_job(name).then(|| process::rank_of(name))
}

/// The time that a look at the stack is to stand for.
pub struct Due {
    to_site: u64,
    to_ranks: u64,
    at: u64,
    is_waiting: bool,
}

/// The records that have been made.
#[derive(Default)]
pub(super) struct Records {
    /// Each with how many came before it.
    sites: HashMap<CallSite, (&'static Span<AtomicU64>, usize)>,
    awaited: HashMap<Awaited, &'static Span<AtomicU64>>,
    pub calls: HashMap<&'static str, &'static Calls<AtomicU64>>,
    pub collectives: Weak<Collectives>,
    events: usize,
}

pub struct Recorder {
    pub(super) file: RankFile,
    pub(super) times: &'static Times<AtomicU64>,
    /// Those of the other threads, and that of the main one.
    accounts: Mutex<([Account; 2], Sampler)>,
    pub(super) records: Mutex<Records>,
    /// What two readings of the clock differ by.
    pub(super) clock_cost: u64,
    start: Instant,
    refreshed: AtomicU64,
    /// The kernel's statistics of the thread that started MPI, and what they were then.
    schedule: (String, [u64; 2]),
}

/// For how long a thread has run, and for how long it has waited to.
fn read_schedule(path: &str) -> Option<[u64; 2]> {
    let text = open_briefly(|| std::fs::read_to_string(path)).ok()?;
    let mut numbers = text.split(' ').map(str::parse);
    Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
}

impl Recorder {
    pub(super) fn new(file: RankFile, times: &'static Times<AtomicU64>) -> Self {
        IS_MAIN.set(true);
        let thread = rustix::thread::gettid().as_raw_nonzero();
        let path = format!("/proc/self/task/{thread}/schedstat");
        let (at_start, costs) = (
            read_schedule(&path),
            (0..16).map(|_| Instant::now().elapsed()),
        );
        Self {
            file,
            times,
            accounts: Mutex::new((Default::default(), Sampler::new())),
            records: Mutex::default(),
            clock_cost: costs.min().unwrap_or_default().as_nanos() as u64,
            start: Instant::now(),
            refreshed: AtomicU64::new(0),
            schedule: (path, at_start.unwrap_or_default()),
        }
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    /// By this thread's account.
    pub fn inside(&self) -> u64 {
        self.accounts.lock().0[usize::from(IS_MAIN.get())].inside
    }

    /// Nothing has moved in this thread's wait for so long.
    pub fn note_idle(&self, now: u64, idle: Duration) {
        if IS_MAIN.get() && !idle.is_zero() {
            (self.times.idle_since).store(now.saturating_sub(idle.as_nanos() as u64), Relaxed);
            self.times.idle_until.store(now, Relaxed);
        }
    }

    /// Changes this thread's account, and brings the file up to date.
    pub(super) fn update(
        &self,
        now: u64,
        is_waiting: bool,
        change: impl FnOnce(&mut Account, &mut Sampler),
    ) -> Option<Due> {
        let (is_main, mut guard) = (IS_MAIN.get(), self.accounts.lock());
        let ([others, main], sampler) = &mut *guard;
        let account = if is_main { &mut *main } else { &mut *others };
        change(account, sampler);
        let [to_site, to_ranks] = account.take_due(now, is_waiting);
        let to_ranks = to_ranks * u64::from(is_main);
        self.times.elapsed.store(now, Relaxed);
        self.times.inside.store(main.inside, Relaxed);
        self.times.waiting.store(main.waiting, Relaxed);
        (self.times.inside_on_other_threads).store(others.inside, Relaxed);
        drop(guard);
        if now >= self.refreshed.load(Relaxed) + REFRESH_EVERY {
            self.refresh();
        }
        (to_site + to_ranks > 0).then(|| Due {
            to_site,
            to_ranks,
            at: self.now(),
            is_waiting,
        })
    }

    /// This thread has been blocked for a further `time`.
    pub fn count_blocked(&self, now: u64, time: u64) -> Option<Due> {
        BLOCKED.set(BLOCKED.get() + time);
        self.update(now, true, |account, _| account.add(time, time))
    }

    /// This thread has only polled for `time`, of which the timed polls have counted some since the total was `inside`.
    pub fn count_polling(&self, time: Duration, inside: u64) -> Option<Due> {
        let time = time.as_nanos() as u64;
        self.update(self.now(), true, |account, _| {
            account.add(time.saturating_sub(account.inside - inside), time)
        })
    }

    /// Gives the time to this thread's call site, and divides it among the `ranks` that the call waits for.
    pub fn attribute(
        &self,
        due: Due,
        likely: &str,
        communicator: Option<String>,
        ranks: &[Option<u32>],
    ) {
        let site = (due.to_site > 0).then(|| Stack::of_this_thread().site(likely));
        let mut records = self.records.lock();
        let (known, is_main) = (records.sites.len(), IS_MAIN.get());
        if let Some(site) = site {
            let mut site = CallSite { site, communicator };
            if records.sites.len() >= MOST_SITES && !records.sites.contains_key(&site) {
                site.communicator = None;
            }
            let add = |site: &CallSite| (self.file.add(|file| file.call_site(site.clone())), known);
            let &mut (span, place) = records.sites.entry(site).or_insert_with_key(add);
            span.time.fetch_add(due.to_site, Relaxed);
            if is_main && due.is_waiting {
                let rank = ranks
                    .iter()
                    .flatten()
                    .next()
                    .map_or(0, |&rank| u64::from(rank) + 1);
                self.times.idle_site.store(place as u64 + 1, Relaxed);
                self.times.idle_rank.store(rank, Relaxed);
            }
        }
        let ranks = if ranks.is_empty() { &[None] } else { ranks };
        for &rank in ranks.iter().filter(|_| due.to_ranks > 0) {
            let add = |&awaited: &Awaited| self.file.add(|file| file.awaited(awaited));
            let span = records
                .awaited
                .entry(Awaited { rank })
                .or_insert_with_key(add);
            (span.time).fetch_add(due.to_ranks / ranks.len() as u64, Relaxed);
        }
        // The first look at a site has also looked up its frames.
        if records.sites.len() == known {
            self.accounts.lock().0[usize::from(is_main)]
                .note_cost(due.is_waiting, self.now() - due.at);
        }
    }

    pub fn note(&self, kind: EventKind, text: String, peer: Option<u32>, device: Option<String>) {
        let mut records = self.records.lock();
        records.events += 1;
        if records.events <= MOST_EVENTS {
            let at = self.now();
            self.file.add(|file| {
                file.event(Event {
                    kind,
                    at,
                    text,
                    peer,
                    device,
                })
            });
        }
    }

    #[cold]
    pub(super) fn refresh(&self) {
        self.refreshed.store(self.now(), Relaxed);
        let (path, at_start) = &self.schedule;
        if let Some([running, preempted]) = read_schedule(path) {
            (self.times.running).store(running.saturating_sub(at_start[0]), Relaxed);
            (self.times.preempted).store(preempted.saturating_sub(at_start[1]), Relaxed);
        }
        let mut records = self.records.lock();
        let collectives = records.collectives.upgrade();
        for (name, [calls, on_board, bytes]) in collectives.iter().flat_map(|it| it.counts()) {
            let add = || (self.file).add(|file| file.collective(Collective { name: name.into() }));
            let record = records.calls.entry(name).or_insert_with(add);
            record.calls.store(calls, Relaxed);
            record.shared_memory_calls.store(on_board, Relaxed);
            record.bytes.store(bytes, Relaxed);
        }
    }
}
