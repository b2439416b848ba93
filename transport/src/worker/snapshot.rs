//! Looks at what waits in the engine. None of this is quick.

use std::time::Instant;

use super::Worker;
use crate::link::Link;
use crate::proto::snapshot::{Snapshot, UnexpectedInfo};

/// A new peer takes one round to be let in, and another to be heard.
const QUIET_ROUNDS: usize = 3;
/// Ends the rounds although a peer keeps sending.
const MAX_ROUNDS: usize = 10_000;

impl Worker {
    /// All that waits now. It makes no progress.
    pub fn snapshot(&self) -> Snapshot {
        self.core.lock().engine.snapshot()
    }

    /// The messages that [`Worker::drop_context`] would drop, the oldest first.
    pub fn unmatched_in(&self, context: u64) -> Vec<UnexpectedInfo> {
        self.core.lock().engine.unmatched_in(context)
    }

    /// The label of the worker called `name`, if it is known here.
    pub fn label_of(&self, name: u64) -> Option<String> {
        self.core.lock().engine.label_of(name).map(str::to_owned)
    }

    /// Takes in whatever lies in the links, which one poll does only for peers that are active.
    /// Reports are left for [`Worker::progress`]. No other thread may be blocked in the worker.
    pub fn read_all_links(&self) {
        let mut quiet_rounds = 0;
        for _ in 0..MAX_ROUNDS {
            let mut core = self.core.lock();
            // As after a sleep, no link may pass up its turn.
            core.engine.link().cancel_wakeup();
            core.engine.hasten_link();
            core.run_timers(Instant::now());
            let polls = 0..=core.engine.peer_count();
            let events: usize = polls.map(|_| core.engine.progress(|_, _| false)).sum();
            quiet_rounds = if events > 0 { 0 } else { quiet_rounds + 1 };
            if quiet_rounds == QUIET_ROUNDS {
                break;
            }
        }
        self.rouse_sleepers();
    }
}
