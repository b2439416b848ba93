//! The summary, at finalization, of the messages that no receive has taken.
//!
//! Correct programs leave some, so it is made only for a user who has asked for details.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rucx::raw::UnexpectedInfo;
use rucx_ompi::report::{Report, Shortlist, counted};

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
    /// Notes the messages of a context that is about to go.
    pub fn note_dropped_from(&self, context: u64) {
        if let Some(dropped) = &self.dropped {
            self.note_dropped(dropped, &self.worker.unmatched_in(context));
        }
    }

    fn note_dropped(&self, dropped: &Dropped, messages: &[UnexpectedInfo]) {
        let (names, mut dropped) = (self.directory.lock(), dropped.lock());
        let ours = (messages.iter()).filter(|held| is_mpis(held.message.envelope.context));
        ours.for_each(|held| dropped.add(names.unreceived(held)));
    }

    pub fn summarize_unreceived(&self) {
        let Some(dropped) = &self.dropped else { return };
        // A message that was sent just before its sender finalized may not have been looked at.
        self.worker.read_all_links();
        self.note_dropped(dropped, &self.worker.snapshot().unreceived);
        let dropped = dropped.lock();
        if dropped.total() > 0 {
            let count = counted(dropped.total(), "message");
            let mut report = Report::new(format_args!("finalizing with {count} never received"));
            report.list("never received", &dropped, String::clone);
            report.print();
        }
    }
}
