//! What all of a process's collectives share: the budget of shared memory, spare scratch memory, the
//! statistics, and the list of those that have waited long.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rucx_params::{Config, LinkKind};

use super::call::Routine;
use super::executor::Line;
use crate::worker::Worker;

pub const MOST_CAPACITY: usize = 1 << 20;
pub const LEAST_CAPACITY: usize = 16 << 10;
/// A board takes at most this part of what is left, so that many groups get one.
const SHARES: usize = 8;
/// More scratch memory is given back to the allocator.
const MOST_SPARE: usize = 16 << 20;

/// A call that has waited long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Absence {
    pub context: u64,
    /// The call, and who has not arrived.
    pub text: String,
    /// The names of some of their workers.
    pub peers: Vec<u64>,
}

pub struct Collectives {
    pub(super) worker: Arc<Worker>,
    pub(super) has_shm: bool,
    pub(super) shm_after: Option<u32>,
    /// How long a call waits before it tells others.
    pub(super) patience: Duration,
    /// What is left of it.
    budget: AtomicUsize,
    spare: Mutex<Vec<Line>>,
    /// By routine: the calls, those of them with a board, and the bytes in their signatures.
    counts: Option<Box<[[AtomicU64; 3]]>>,
    /// Present for a report: the context of the call that has last waited, and the name of the member that it waited for.
    pub(super) awaited: Option<Mutex<Option<(u64, u64)>>>,
    /// By the address of their sequence.
    absences: Mutex<BTreeMap<usize, Absence>>,
}

/// Bytes of the budget, which go back to it when this is dropped.
pub(super) struct Grant {
    from: Arc<Collectives>,
    pub bytes: usize,
}

impl Grant {
    pub fn shrink_to(&mut self, bytes: usize) {
        self.from.budget.fetch_add(self.bytes - bytes, Relaxed);
        self.bytes = bytes;
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Collectives {
    pub fn new(worker: Arc<Worker>, config: &Config) -> Self {
        let counts = || Routine::ALL.iter().map(|_| Default::default()).collect();
        let quarter = Some(config.stall_timeout / 4).filter(|time| !time.is_zero());
        Self {
            worker,
            has_shm: config.tls.contains(LinkKind::Shm),
            shm_after: config.coll_shm_after,
            patience: quarter.unwrap_or(Duration::MAX).min(Duration::from_secs(1)),
            budget: AtomicUsize::new(config.coll_shm_budget),
            spare: Mutex::default(),
            counts: (config.stats || config.report.is_some()).then(counts),
            awaited: config.report.is_some().then(Mutex::default),
            absences: Mutex::default(),
        }
    }

    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// A power of two of bytes up to `most`, or none.
    pub(super) fn grant(self: &Arc<Self>, most: usize) -> Grant {
        let share = |left: usize| match left >= LEAST_CAPACITY && self.has_shm {
            true => 1 << (left / SHARES).clamp(LEAST_CAPACITY, most).ilog2(),
            false => 0,
        };
        let (Ok(left) | Err(left)) = self
            .budget
            .fetch_update(Relaxed, Relaxed, |left| Some(left - share(left)));
        let (from, bytes) = (self.clone(), share(left));
        Grant { from, bytes }
    }

    pub(super) fn no_grant(self: &Arc<Self>) -> Grant {
        let (from, bytes) = (self.clone(), 0);
        Grant { from, bytes }
    }

    /// Fresh memory would cost a page fault for every page, in every call.
    pub(super) fn take_scratch(&self) -> Vec<Line> {
        std::mem::take(&mut self.spare.lock())
    }

    pub(super) fn keep_scratch(&self, scratch: Vec<Line>) {
        let mut spare = self.spare.lock();
        if (spare.capacity()..=MOST_SPARE / size_of::<Line>()).contains(&scratch.capacity()) {
            *spare = scratch;
        }
    }

    #[inline(always)]
    pub(super) fn count(&self, routine: Routine, has_board: bool, len: usize) {
        if let Some(counts) = &self.counts {
            for (count, more) in
                counts[routine as usize]
                    .iter()
                    .zip([1, has_board.into(), len as u64])
            {
                count.fetch_add(more, Relaxed);
            }
        }
    }

    /// The name of each routine that was called, with its calls, those of them with a board, and its bytes.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, [u64; 3])> {
        let counts = (self.counts.iter().flatten())
            .map(|counts| counts.each_ref().map(|count| count.load(Relaxed)));
        let names = Routine::ALL.iter().map(|routine| routine.name());
        names.zip(counts).filter(|(_, [calls, ..])| *calls > 0)
    }

    /// One line of `name=value` words for each routine that was called.
    pub fn statistics(&self) -> Vec<String> {
        let line = |(name, [calls, on_board, bytes]): (_, [u64; 3])| {
            format!("collective={name} calls={calls} shared_memory_calls={on_board} bytes={bytes}")
        };
        self.counts().map(line).collect()
    }

    /// For a report: the context of a call that waits, though not yet for long enough to be an absence, and
    /// the name of the member that it waits for.
    pub fn awaited(&self) -> Option<(u64, u64)> {
        *self.awaited.as_ref()?.lock()
    }

    pub(super) fn note_absence(&self, sequence: usize, absence: Option<Absence>) {
        match absence {
            Some(absence) => self.absences.lock().insert(sequence, absence),
            None => {
                self.awaited.as_ref().map(|awaited| awaited.lock().take());
                self.absences.lock().remove(&sequence)
            }
        };
    }

    pub fn absences(&self) -> Vec<Absence> {
        self.absences.lock().values().cloned().collect()
    }
}
