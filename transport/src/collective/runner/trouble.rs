//! How a runner finds that its call cannot end well, and ends it.

use std::time::Duration;

use crate::collective::executor::Halt;
use crate::collective::failure::{Cause, Failure};
use crate::collective::inquiry::Scene;
use crate::collective::notice::{self, News};
use crate::collective::party::Party;
use crate::collective::transfers::Fault;
use crate::sys::coarse_time;

use super::state::{Poll, Runner, Trouble};

/// A wait is first looked into after the first time. The periods grow to the second.
const INQUIRY_PERIODS: [Duration; 2] = [Duration::from_millis(8), Duration::from_millis(250)];

impl Runner {
    /// Takes in the notices that a member which never waits long would leave lying.
    #[cold]
    pub fn listen(&mut self, party: &Party) {
        if let Err(failure) = self.inquiry.get_or_insert_default().listen(party)
            && self.trouble.is_none()
        {
            self.fail(party, failure, false);
        }
    }

    /// Looks into the wait, if that is due.
    #[inline(never)]
    pub(super) fn has_found_trouble(&mut self, party: &Party) -> bool {
        let (now, [shortest, longest]) = (coarse_time(), INQUIRY_PERIODS);
        if let Some(awaited) = &party.common.awaited
            && self.idleness.times.is_none()
        {
            let first = self
                .blocker
                .ranks(party, &self.executor.transfers)
                .into_iter()
                .next();
            *awaited.lock() = first.map(|rank| (party.context, party.members.worker_name(rank)));
        }
        let (since, due) = self.idleness.times.get_or_insert((now, now + shortest));
        if now < *due {
            return false;
        }
        let waited = now - *since;
        *due = now + waited.min(longest).min(party.common.patience / 4);
        let (mut inquiry, signature) = (
            self.inquiry.take().unwrap_or_default(),
            self.call().shape.signature,
        );
        let found = inquiry.examine(&Scene {
            party,
            number: (!signature.routine.is_among_neighbors()).then_some(self.number),
            signature,
            blocker: &self.blocker,
            board: self.board(),
            transfers: &self.executor.transfers,
            steps_left: &self.schedules.current().steps[self.executor.next..],
            waited,
        });
        match found {
            Ok(absence) => party
                .common
                .note_absence(std::ptr::from_ref(self).addr(), Some(absence)),
            Err(failure) => self.fail(party, failure, !inquiry.has_heard_of_failure()),
        }
        self.inquiry = Some(inquiry);
        self.trouble.is_some()
    }

    /// Whoever finds a failure tells all members, since any of them may come to wait for this one.
    fn fail(&mut self, party: &Party, failure: Failure, is_news: bool) {
        if is_news {
            notice::tell(party, 0..party.layout.size, News::Failed(failure.clone()));
        }
        self.executor.transfers.cancel(&party.common.worker);
        // The others' calls end once this member confirms that their long sends are taken back, and a program
        // that has had an error may never poll again.
        party.common.worker.answer_in_background();
        self.trouble = Some(Box::new(Trouble::Told(failure)));
    }

    #[cold]
    #[inline(never)]
    pub(super) fn wind_up(&mut self, party: &Party) -> Poll {
        match self.trouble.as_deref() {
            Some(Trouble::Told(failure)) if self.executor.transfers.drain() => {
                let failure = Box::new(failure.clone());
                self.end_idleness(party);
                self.prelude = None;
                self.free_memory(party);
                Poll::Ended(Err(failure))
            }
            Some(Trouble::Found(halt)) => {
                self.fail(party, self.explain(party, halt), true);
                self.wind_up(party)
            }
            _ => Poll::Stuck,
        }
    }

    fn explain(&self, party: &Party, halt: &Halt) -> Failure {
        let witness = party.witness(self.call().shape.signature);
        match *halt {
            Halt::Failed(ref fault) => match **fault {
                Fault::Engine(ref error) => witness.loss(error),
                Fault::Length {
                    from,
                    len,
                    expected,
                } => witness.wrong_length(from, len, expected),
                Fault::UnknownPeer => unreachable!("that only blocks"),
            },
            Halt::Contradicted { seat, slot, len } => {
                let (rank, post) = (
                    party.layout.rank_on_seat(seat),
                    self.board().and_then(|board| board.post_of(seat, slot)),
                );
                match post.and_then(|post| Some((post.signature?, post.len))) {
                    Some((theirs, posted)) => witness
                        .compare(rank, theirs)
                        .unwrap_or_else(|| witness.wrong_length(rank, posted, len)),
                    None => witness.disagreement(Cause::Routine, rank, "has made another call"),
                }
            }
            Halt::Blocked(_) => unreachable!("that is no trouble"),
        }
    }
}
