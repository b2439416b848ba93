//! The calls of whoever reports on a job.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::handle::Worker;
use crate::proto::snapshot::Snapshot;
use crate::types::endpoint::Endpoint;
use crate::types::observer::{Backlog, Observer};
use crate::types::statistics::Stats;

impl Worker {
    /// As [`Worker::stats`], with the backlog, for a thread that may overlap the program's calls whatever the
    /// threading. `None` if the lock has stayed taken.
    pub fn visit_counts(&self) -> Option<(Stats, Option<Backlog>)> {
        let core = self.lock_as_stranger()?;
        Some((
            core.engine.stats().clone(),
            core.engine.unexpected_backlog(),
        ))
    }

    pub fn set_observer(&self, observer: Box<dyn Observer>) {
        self.lock().engine.set_observer(observer);
        self.is_observed.store(true, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.is_observed.load(Relaxed)
    }

    /// Tells the observer of a message that [`Worker::try_send_tiny`] has sent, which does not.
    #[inline]
    pub fn observe_tiny(&self, to: Endpoint, len: usize) {
        self.lock().engine.observe_tiny(to, len);
    }

    /// As [`Worker::snapshot`], without the unexpected messages, of which there may be millions.
    pub fn snapshot_of_operations(&self) -> Snapshot {
        self.lock().engine.snapshot_of_operations()
    }

    /// The name of the peer that errors call by this label.
    pub fn name_with_label(&self, label: &str) -> Option<u64> {
        self.lock().engine.name_with_label(label)
    }

    /// Gives the observer a sample now.
    pub fn sample(&self) {
        self.lock().engine.sample(Instant::now());
    }
}
