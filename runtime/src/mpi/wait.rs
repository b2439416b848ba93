//! How an MPI call waits: how often Open MPI gets a turn, and when the call may sleep.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rucx::raw::{CompletionHandler, Worker};
use rucx_ompi::{process, request};

use super::explain::Explanation;
use crate::turns::DEBT_PER_TURN;
use crate::wait::{Wait, Weights};
use crate::watch::Explain;

const DEBT_PER_POLL: u32 = 1;
const DEBT_PER_YIELD: u32 = 2;

/// Who ends a wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Engine,
    /// Perhaps another of Open MPI's components, which then gets a turn after every poll.
    OpenMpi,
}

/// Traffic that wakes no sleeper, and may wait for a turn: that of other components' windows, or of a library of collectives.
#[derive(Default)]
pub(crate) struct OtherTraffic {
    was_possible_at_last_turn: AtomicBool,
    collectives_bypass_pml: OnceLock<bool>,
}

impl OtherTraffic {
    #[inline(always)]
    pub fn note_turn(&self) {
        (self.was_possible_at_last_turn).store(self.is_possible(), Relaxed);
    }

    /// As of the last turn.
    #[inline(always)]
    pub fn was_possible(&self) -> bool {
        self.was_possible_at_last_turn.load(Relaxed)
    }

    #[inline(never)]
    fn is_possible(&self) -> bool {
        let bypass = || request::collectives_bypass_pml();
        process::has_foreign_windows() || *self.collectives_bypass_pml.get_or_init(bypass)
    }
}

pub(crate) struct MpiWait<'a, H, F> {
    worker: &'a Worker,
    traffic: &'a OtherTraffic,
    handler: H,
    needs: Needs,
    explanation: F,
    /// Whether the wait may end without waking a sleeper, once that has been looked into.
    bypasses_pml: Option<bool>,
}

impl<'a, H, F> MpiWait<'a, H, F> {
    #[inline(always)]
    pub fn new(
        worker: &'a Worker,
        traffic: &'a OtherTraffic,
        handler: H,
        needs: Needs,
        explanation: F,
    ) -> Self {
        Self {
            worker,
            traffic,
            handler,
            needs,
            explanation,
            bypasses_pml: None,
        }
    }
}

impl<'a, H: CompletionHandler, F: Fn() -> Explanation<'a>> Wait for MpiWait<'a, H, F> {
    type Announcement = ();

    #[inline(always)]
    fn handler(&self) -> impl CompletionHandler {
        self.handler
    }

    #[inline(always)]
    fn weights(&self) -> Weights {
        let is_urgent = self.traffic.was_possible() || self.bypasses_pml == Some(true);
        let poll = match self.needs {
            Needs::Engine => DEBT_PER_POLL,
            Needs::OpenMpi => DEBT_PER_TURN,
        };
        Weights {
            poll,
            fruitful_poll: poll + u32::from(self.traffic.was_possible()) * DEBT_PER_TURN,
            yielding: if is_urgent {
                DEBT_PER_TURN
            } else {
                DEBT_PER_YIELD
            },
        }
    }

    /// Another thread may bring the result about.
    #[inline(always)]
    fn watches_memory(&self) -> bool {
        self.worker.has_threads()
    }

    #[inline(always)]
    fn before_sleep(&mut self, _: Duration) -> Option<()> {
        let look = || (self.explanation)().bypasses_pml();
        let bypasses_pml = *self.bypasses_pml.get_or_insert_with(look);
        (!bypasses_pml && !self.traffic.is_possible()).then_some(())
    }

    #[inline(always)]
    fn after_turn(&self) {
        self.traffic.note_turn();
    }

    #[inline(always)]
    fn awaited(&self) -> impl Explain {
        (self.explanation)()
    }
}
