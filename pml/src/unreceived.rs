//! The summary, at finalization, of the messages that no receive has taken.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rucx::raw::Unreceived;
use rucx_host::report::{Report, Shortlist, counted};

use crate::Pml;
use crate::directory::is_mpis;

/// They are kept as text, since their communicators go before the summary is printed.
#[derive(Default)]
pub struct Dropped(Mutex<Shortlist<String>>);

impl Dropped {
    fn lock(&self) -> MutexGuard<'_, Shortlist<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pml {
    /// Notes messages that are about to be dropped. After a failure that the job survives, some are
    /// to be expected.
    pub fn note_dropped(&self, messages: &[Unreceived]) {
        if messages.is_empty() || self.tolerance.is_some() {
            return;
        }
        let (names, mut dropped) = (self.directory.lock(), self.dropped.lock());
        let ours = (messages.iter()).filter(|held| is_mpis(held.message.envelope.context));
        ours.for_each(|held| dropped.add(names.unreceived(held)));
    }

    pub fn summarize_unreceived(&self) {
        // A message that was sent just before its sender finalized may not have been looked at.
        self.worker.read_all_links();
        self.note_dropped(&self.worker.snapshot().unreceived);
        let dropped = self.dropped.lock();
        if dropped.total() > 0 {
            let count = counted(dropped.total(), "message");
            let mut report = Report::new(format_args!("finalizing with {count} never received"));
            report.list("never received", &dropped, String::clone);
            report.print();
        }
    }
}
