//! Open MPI's turns inside rucx's calls.
//!
//! Its other components (for nonblocking collectives, windows or files) advance only in its own progress
//! loop, which costs several polls of the engine. So calls run up a debt, and give that loop a turn
//! whenever the debt is high enough.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use rucx_ompi::process;

use crate::failures::Failures;

/// The debt at which Open MPI gets a turn.
pub(crate) const DEBT_PER_TURN: u32 = 128;

pub(crate) struct Turns {
    /// Kept between calls, so that a run of short waits cannot starve the others. Threads may lose
    /// each other's updates, which only delays a turn.
    debt: AtomicU32,
    /// The engine has done something in Open MPI's loop.
    has_events: AtomicBool,
    /// Some thread is giving Open MPI a turn. Another's may end that early, which only lets Open MPI yield.
    is_under_way: AtomicBool,
    failures: Arc<Failures>,
}

impl Turns {
    pub fn new(failures: Arc<Failures>) -> Self {
        Self {
            debt: AtomicU32::new(0),
            has_events: AtomicBool::new(false),
            is_under_way: AtomicBool::new(false),
            failures,
        }
    }

    #[inline(always)]
    pub fn owe(&self, weight: u32) {
        self.debt.store(self.debt.load(Relaxed) + weight, Relaxed);
    }

    #[inline(always)]
    pub fn is_due(&self) -> bool {
        self.debt.load(Relaxed) >= DEBT_PER_TURN
    }

    #[inline(always)]
    pub fn note_events(&self) {
        self.has_events.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn is_under_way(&self) -> bool {
        self.is_under_way.load(Relaxed)
    }

    /// Gives Open MPI a turn, and returns whether the engine has done anything in it.
    #[inline(never)]
    pub fn take(&self) -> bool {
        self.debt.store(0, Relaxed);
        self.has_events.store(false, Relaxed);
        self.is_under_way.store(true, Relaxed);
        process::progress();
        self.is_under_way.store(false, Relaxed);
        self.failures.announce_losses();
        self.has_events.load(Relaxed)
    }
}
