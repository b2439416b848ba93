//! Waking a PE whose wait a direct store has ended. The engine sees nothing of such a store.
//!
//! A sleeper says in its [`Control`] what it waits for, and then looks once more. A writer looks there
//! after its store. Neither pays for a full fence against the other, so once in a long while both miss,
//! and the sleeper takes its short sleep to the end.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Duration;

use parking_lot::Mutex;
use rucx::raw::WakeSocket;

use crate::memory::backing;
use crate::memory::control::Control;
use crate::memory::segments::Segments;
use crate::pes::{Pe, Pes};

/// Twice the longest sleep. A chain of PEs that all oversleep takes less than this for each, so the next
/// time round none of them has waited long enough to sleep.
const UNNOTICED_SLEEP_AFTER_PER_PE: Duration = Duration::from_millis(4);
const UNNOTICED_SLEEP_AFTER_AT_MOST: Duration = Duration::from_secs(1);

/// What ends a wait.
pub enum Trigger {
    /// A write to one of these addresses.
    Write(Range<usize>),
    /// The flag of that round of the barrier of all PEs.
    BarrierRound(u32),
    /// The engine, which wakes its own sleepers.
    Engine,
}

pub struct Sleepers {
    socket: Arc<WakeSocket>,
    control: &'static Control,
    segments: Segments,
    /// How many of this PE's threads have armed its watchpoint.
    watchers: Mutex<u32>,
    /// Whether puts to this PE's heap can come by RDMA.
    has_rdma: bool,
    /// How long a wait stays awake if nobody may wake it.
    unnoticed_sleep_after: Duration,
}

/// While it lives, peers know that this thread may be asleep.
pub struct Announcement<'a>(&'a Sleepers, Trigger);

impl Drop for Announcement<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        let Self(sleepers, trigger) = self;
        match trigger {
            Trigger::Write(_) => {
                let mut watchers = sleepers.watchers.lock();
                *watchers -= 1;
                if *watchers == 0 {
                    sleepers.control.watchpoint.0.disarm();
                }
            }
            Trigger::BarrierRound(_) => sleepers.control.sleeping_round.0.store(0, Relaxed),
            Trigger::Engine => {}
        }
    }
}

impl Sleepers {
    pub fn new(socket: Arc<WakeSocket>, pes: &Pes, has_rdma: bool) -> Self {
        Self {
            socket,
            control: backing::own_control(),
            segments: pes.segments().clone(),
            watchers: Mutex::new(0),
            has_rdma,
            unnoticed_sleep_after: (UNNOTICED_SLEEP_AFTER_PER_PE * pes.count() as u32)
                .min(UNNOTICED_SLEEP_AFTER_AT_MOST),
        }
    }

    /// Names symmetric bytes in a way that all PEs agree on.
    fn places(&self, addresses: &Range<usize>) -> Option<Range<u64>> {
        let start = self.segments.find(addresses.start, 0)?.to_bits();
        Some(start..start + addresses.len() as u64)
    }

    /// A wait stays awake for longer if something that wakes nobody may end it: a store through a
    /// pointer, RDMA, or another thread's store to private memory.
    pub fn may_sleep(&self, trigger: &Trigger, idle: Duration) -> bool {
        let Trigger::Write(addresses) = trigger else {
            return true;
        };
        let has_pointers = self.control.has_pointers.load(Relaxed);
        let can_end_unnoticed = self.has_rdma || has_pointers || self.places(addresses).is_none();
        !can_end_unnoticed || idle >= self.unnoticed_sleep_after
    }

    /// The caller has to look once more before it sleeps.
    #[cold]
    pub fn announce(&self, trigger: Trigger) -> Option<Announcement<'_>> {
        match &trigger {
            Trigger::Write(addresses) => {
                let places = self.places(addresses)?;
                let mut watchers = self.watchers.lock();
                self.control.watchpoint.0.arm(places, *watchers > 0);
                *watchers += 1;
            }
            Trigger::BarrierRound(round) => self.control.sleeping_round.0.store(round + 1, Relaxed),
            Trigger::Engine => return None,
        }
        fence(SeqCst);
        Some(Announcement(self, trigger))
    }

    pub fn wake(&self, pe: &Pe) {
        self.socket.wake(pe.socket());
    }

    /// For the writer of `len` bytes at `address` on a PE whose watchpoint is armed.
    #[cold]
    pub fn wake_watcher(&self, pe: &Pe, address: usize, len: usize) {
        let watchpoint = &pe.mapped().control().watchpoint.0;
        if (self.places(&(address..address + len))).is_some_and(|at| watchpoint.is_hit_by(at)) {
            self.wake(pe);
        }
    }
}
