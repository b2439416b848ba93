//! The summary, at finalization, of the messages that no receive has taken.
//!
//! Correct programs leave some, so it is made only for a user who has asked for details.

use parking_lot::Mutex;
use rucx::raw::UnexpectedInfo;
use rucx::raw::collective::Tag;
use rucx_runtime::report::{Report, Shortlist, counted};
use rucx_runtime::{Context, Runtime};

/// They are kept as text, since their communicators go before the summary is printed.
#[derive(Default)]
pub struct Unreceived(Mutex<Shortlist<String>>);

impl Unreceived {
    /// Notes messages that are about to be dropped.
    pub fn note(&self, runtime: &Runtime, messages: &[UnexpectedInfo]) {
        let (names, mut noted) = (runtime.directory().lock(), self.0.lock());
        let is_mpi = |one: &&UnexpectedInfo| {
            Context::decode(one.message.envelope.context).is_mpi()
                && !Tag::is_notice(one.message.envelope.tag)
        };
        (messages.iter().filter(is_mpi)).for_each(|one| noted.add(names.unreceived(one)));
    }

    pub fn summarize(&self, runtime: &Runtime) {
        // A message that was sent just before its sender finalized may not have been looked at.
        runtime.worker().read_all_links();
        self.note(runtime, &runtime.worker().snapshot().unreceived);
        let noted = self.0.lock();
        if noted.total() > 0 {
            let count = counted(noted.total(), "message");
            let mut report = Report::default();
            report.list("never received", &noted, String::clone);
            report.print(format_args!("finalizing with {count} never received"));
        }
    }
}
