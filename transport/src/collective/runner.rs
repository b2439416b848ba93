//! Takes a sequence's calls to their ends, one at a time.
//!
//! A call is one schedule, or one for each batch of a very long vector. Before those the members may set up a
//! board, or agree on the width of an element.

use std::ptr::NonNull;
use std::time::Duration;

use super::algorithms::{self, Setting};
use super::board::{Board, Mapping};
use super::cache::Cache;
use super::call::{Call, Reduction, Shape};
use super::common::{Grant, LEAST_CAPACITY, MOST_CAPACITY};
use super::executor::{Blocker, Executor, Halt, Work};
use super::failure::{Cause, Failure};
use super::inquiry::{Inquiry, Scene};
use super::notice::{self, News};
use super::party::Party;
use super::schedule::{Schedule, Step};
use super::setup::SetUp;
use super::short::{Attempt, Limits, Short};
use super::tag::Kind;
use super::transfers::{Channel, Fault};
use super::vote::Vote;
use super::wire::Wire;
use crate::types::envelope::Envelope;
use crate::worker::coarse_time;

/// It bounds the steps and the scratch memory of a schedule.
const BATCH: usize = 32 << 20;
/// Below this length a program's own operation gets whole vectors, which needs no agreement.
const LEAST_CUT: usize = 64 << 10;
/// A board costs a few hundred microseconds. It is set up once the calls by messages have cost about as much
/// more, each counting for the members of a host and once more for every so many bytes.
const DUE_WEIGHT: u64 = 4096;
const BYTES_PER_WEIGHT: usize = 4096;
/// The calls after which a lasting sequence gets one in any case.
const LASTING_CALLS: u64 = 16;
/// Members who had no memory to spare try again after so many times the weight.
const RETRY_FACTOR: u64 = 16;
/// Short posts keep to this much of the board, which stays in the caches.
const LEAST_WINDOW: usize = 64 << 10;
/// From this length on, members that share a core take turns as long as those of a process that computes.
const LONG_TURNS: usize = 32 << 10;
/// The calls before which a sequence keeps no memory from one to the next.
const COLD_CALLS: u64 = 8;
/// More scratch memory is the process's, and not the sequence's.
const OWN_LINES: usize = 64;
const OWN_TRANSFERS: usize = 64;
/// The clock is read only after so many fruitless polls. After a context switch its pages are cold.
const UNTIMED_POLLS: u32 = 8;
/// A wait is first looked into after the first time. The periods grow to the second.
const INQUIRY_PERIODS: [Duration; 2] = [Duration::from_millis(8), Duration::from_millis(250)];

/// Where a call stands.
pub enum Poll {
    Ended(Result<(), Box<Failure>>),
    Moved,
    Stuck,
}

enum Prelude {
    SetUp(Box<SetUp>),
    Width(Box<Vote>),
}

enum Trouble {
    /// The progress thread has met it, and cannot put it into words.
    Found(Halt),
    /// It ends this call once the messages have, and every later one.
    Told(Failure),
}

/// What the members have agreed on.
struct Shared {
    board: Option<Board<Mapping>>,
    grant: Grant,
    limits: Limits,
}

/// How long the call has been stuck.
#[derive(Default)]
struct Idleness {
    polls: u32,
    /// By the coarse clock: since when, and when the next inquiry is due.
    times: Option<(Duration, Duration)>,
}

pub struct Runner {
    call: NonNull<Call>,
    envelope: Envelope,
    /// How many calls have begun that all members count.
    number: u64,
    executor: Executor,
    schedules: Cache,
    shared: Option<Box<Shared>>,
    /// Where the next batch begins, unless the current schedule is the call's last.
    rest: Option<usize>,
    /// That of the call's elements, as all members know it.
    width: usize,
    prelude: Option<Prelude>,
    blocker: Blocker,
    idleness: Idleness,
    trouble: Option<Box<Trouble>>,
    inquiry: Option<Box<Inquiry>>,
    weight: u64,
    due_weight: u64,
    is_crowded: bool,
    /// The short path has made the post of the call that begins next.
    has_posted: bool,
}

// SAFETY: whoever begins a call lends it to the runner, whichever thread holds that. A callback is used only on
// the program's threads, as MPI allows.
unsafe impl Send for Runner {}

impl Runner {
    pub fn new(party: &Party) -> Self {
        let seats = party.layout.most as u64;
        let due_weight = match party.common.shm_after {
            _ if seats == 1 => u64::MAX,
            Some(calls) => u64::from(calls) * seats,
            None if party.is_lasting => DUE_WEIGHT.min(LASTING_CALLS * seats),
            None => DUE_WEIGHT,
        };
        Self {
            call: NonNull::dangling(),
            envelope: party.envelope(party.kind.notice_tag()),
            number: 0,
            executor: Executor::default(),
            schedules: Cache::default(),
            shared: None,
            rest: None,
            width: 1,
            prelude: None,
            blocker: Blocker::Turn,
            idleness: Idleness::default(),
            trouble: None,
            inquiry: None,
            weight: 0,
            due_weight,
            is_crowded: party.layout.is_crowded,
            has_posted: false,
        }
    }

    #[inline(always)]
    fn call<'a>(&self) -> &'a Call {
        // SAFETY: the methods that use it are called only between `begin` and the call's end.
        unsafe { self.call.as_ref() }
    }

    #[inline(always)]
    fn board(&self) -> Option<&Board<Mapping>> {
        self.shared.as_ref()?.board.as_ref()
    }

    #[inline(always)]
    fn board_mut(&mut self) -> Option<&mut Board<Mapping>> {
        self.shared.as_mut()?.board.as_mut()
    }

    #[inline(always)]
    pub fn calls(&self) -> u64 {
        self.number
    }

    pub fn has_board(&self) -> bool {
        self.shared.is_some()
    }

    fn setting<'a>(&self, party: &'a Party) -> Setting<'a> {
        Setting {
            layout: &party.layout,
            capacity: self.shared.as_ref().map_or(0, |shared| shared.grant.bytes),
            is_crowded: self.is_crowded,
        }
    }

    /// Returns whether the short path has made the call. If not, it must be the next to begin.
    ///
    /// # Safety
    /// The last call has ended, and this one's arrays are valid for its routine.
    #[inline(always)]
    pub unsafe fn try_short(&mut self, party: &Party, short: Short, may_block: bool) -> bool {
        let Some(Shared {
            board: Some(board),
            limits,
            ..
        }) = self.shared.as_deref_mut()
        else {
            return false;
        };
        if !limits.admit(short.signature) || self.trouble.is_some() {
            return false;
        }
        // SAFETY: as the caller promises.
        let attempt = unsafe {
            short.attempt(
                board,
                self.number + 1,
                LEAST_WINDOW,
                &party.common.worker,
                may_block,
            )
        };
        if attempt == Attempt::Done {
            self.number += 1;
            party
                .common
                .count(short.signature.routine, true, short.signature.len);
        } else {
            self.has_posted = attempt == Attempt::Posted;
        }
        attempt == Attempt::Done
    }

    /// For a call that has just begun.
    #[inline(always)]
    pub fn skip_short_post(&mut self) {
        if std::mem::take(&mut self.has_posted) {
            let is_post = |step: &Step| matches!(step, Step::Post { .. } | Step::Publish);
            self.executor.next = 1
                + (self.schedules.current().steps.iter().position(is_post)).expect("it has a post");
        }
    }

    /// # Safety
    /// The last call has ended. This one and its arrays stay lent and in place until [`Runner::advance`] has
    /// ended it, and all other methods are for the time till then.
    #[inline(always)]
    pub unsafe fn begin(&mut self, party: &Party, call: NonNull<Call>) {
        self.call = call;
        let (call, signature) = (self.call(), self.call().shape.signature);
        let is_counted = !signature.routine.is_among_neighbors();
        self.number += u64::from(is_counted);
        let number = self.number * u64::from(is_counted);
        self.envelope.tag = party.kind.tag(number, signature).encode();
        if is_counted && let Some(board) = self.board_mut() {
            board.begin_call(number, signature);
        }
        let is_plain =
            call.contradiction.is_none() && !matches!(call.reduction, Reduction::Callback(_));
        if self.has_board()
            && is_plain
            && self.trouble.is_none()
            && self.schedules.select(&call.shape)
        {
            party.common.count(
                signature.routine,
                !signature.routine.is_pairwise(),
                signature.len,
            );
            self.rest = None;
            return self.begin_schedule(party, 0);
        }
        self.begin_slowly(party);
    }

    #[inline(never)]
    fn begin_slowly(&mut self, party: &Party) {
        let (call, signature) = (self.call(), self.call().shape.signature);
        if let Some((len, expected)) = call.contradiction.filter(|_| self.trouble.is_none()) {
            let from = party.layout.rank;
            let halt = Halt::Failed(Box::new(Fault::Length {
                from,
                len,
                expected,
            }));
            self.trouble = Some(Box::new(Trouble::Found(halt)));
        }
        if self.trouble.is_some() {
            return;
        }
        if !self.has_board() && !signature.routine.is_pairwise() {
            if self.weight >= self.due_weight {
                let most = if let Kind::Library(_) = party.kind {
                    LEAST_CAPACITY
                } else {
                    MOST_CAPACITY
                };
                return self.begin_prelude(
                    party,
                    Prelude::SetUp(Box::new(SetUp::new(&party.common, most))),
                );
            }
            let bytes = signature.len * usize::from(party.common.shm_after.is_none());
            self.weight += (party.layout.most * (1 + bytes / BYTES_PER_WEIGHT)) as u64;
        }
        self.begin_call_itself(party);
    }

    fn begin_call_itself(&mut self, party: &Party) {
        let (shape, signature) = (self.call().shape, self.call().shape.signature);
        party.common.count(
            signature.routine,
            self.has_board() && !signature.routine.is_pairwise(),
            signature.len,
        );
        self.width = match self.call().reduction {
            Reduction::Callback(_) if signature.len >= LEAST_CUT => {
                return self
                    .begin_prelude(party, Prelude::Width(Box::new(Vote::on_width(shape.width))));
            }
            Reduction::Callback(_) => signature.len,
            _ => shape.width,
        };
        self.begin_batch(party, 0);
    }

    fn begin_prelude(&mut self, party: &Party, prelude: Prelude) {
        let schedule = match &prelude {
            Prelude::SetUp(set_up) => set_up.schedule(self.setting(party)),
            Prelude::Width(_) => algorithms::schedule(self.setting(party), Vote::SHAPE, None),
        };
        self.schedules.insert(schedule, None, false);
        (self.prelude, self.rest) = (Some(prelude), Some(0));
        self.begin_schedule(party, 0);
    }

    fn begin_batch(&mut self, party: &Party, offset: usize) {
        let (call, whole) = (self.call(), self.call().shape.signature.len);
        let mut shape = Shape {
            width: self.width,
            ..call.shape
        };
        if shape.signature.routine.is_elementwise() {
            shape.signature.len = (whole - offset).min((BATCH / self.width).max(1) * self.width);
        }
        self.rest = Some(offset + shape.signature.len).filter(|&end| end < whole);
        if !self.schedules.select(&shape) {
            let is_persistent = matches!(party.kind, Kind::Persistent(_));
            let is_kept = is_persistent || call.blocks.is_none() && self.number > COLD_CALLS;
            let schedule = algorithms::schedule(self.setting(party), shape, call.blocks.as_deref());
            self.schedules
                .insert(schedule, is_kept.then_some(shape), is_persistent);
        }
        self.begin_schedule(party, offset);
    }

    /// The call whose arrays the current schedule is for.
    #[inline(always)]
    fn subject<'a>(prelude: &'a Option<Prelude>, call: &'a Call) -> &'a Call {
        match prelude {
            None => call,
            Some(Prelude::SetUp(set_up)) => &set_up.vote.call,
            Some(Prelude::Width(vote)) => &vote.call,
        }
    }

    #[inline(always)]
    fn begin_schedule(&mut self, party: &Party, offset: usize) {
        let (schedule, call) = (
            self.schedules.current(),
            Self::subject(&self.prelude, self.call()),
        );
        if Executor::lines(schedule) > OWN_LINES.max(self.executor.scratch.capacity()) {
            self.executor.scratch = party.common.take_scratch();
        }
        self.executor.begin(schedule, call, offset, LEAST_WINDOW);
    }

    /// Follows the end of a schedule that is not the call's last.
    #[inline(never)]
    fn begin_next(&mut self, party: &Party, offset: usize) {
        match self.prelude.take() {
            None => self.begin_batch(party, offset),
            Some(Prelude::Width(mut vote)) => {
                // SAFETY: its schedule has ended.
                self.width = unsafe { vote.words() }[0] as usize;
                self.begin_batch(party, 0);
            }
            // SAFETY: its schedule has ended.
            Some(Prelude::SetUp(mut set_up)) => {
                match unsafe { set_up.next_phase(&party.common, &party.layout) } {
                    None => self.begin_prelude(party, Prelude::SetUp(set_up)),
                    Some(mut outcome) => {
                        (outcome.board.iter_mut()).for_each(|board| {
                            board.begin_call(self.number, self.call().shape.signature)
                        });
                        let (board, grant) = (outcome.board, outcome.grant);
                        self.is_crowded &= outcome.has_shm;
                        self.shared = (grant.bytes > 0).then(|| {
                            let limits = Limits::new(Setting {
                                capacity: grant.bytes,
                                ..self.setting(party)
                            });
                            Box::new(Shared {
                                board,
                                grant,
                                limits,
                            })
                        });
                        let retry = self.weight.max(DUE_WEIGHT).saturating_mul(RETRY_FACTOR);
                        self.due_weight = if outcome.has_shm { retry } else { u64::MAX };
                        self.schedules = Cache::default();
                        self.begin_call_itself(party);
                    }
                }
            }
        }
    }

    /// Does all that it can without a poll.
    ///
    /// # Safety
    /// A call has begun and not ended.
    #[inline(always)]
    pub unsafe fn advance<W: Wire>(&mut self, party: &Party, wire: &mut W) -> Poll {
        let mut has_moved = false;
        while self.trouble.is_none() {
            let (first, call) = (
                self.executor.next,
                Self::subject(&self.prelude, self.call()),
            );
            let channel = Channel {
                members: &*party.members,
                envelope: self.envelope,
            };
            let board = self
                .shared
                .as_mut()
                .and_then(|shared| shared.board.as_mut());
            // SAFETY: as `begin` demands, and a failed call ends only when its transfers have drained.
            match unsafe {
                (self.executor).advance(
                    self.schedules.current(),
                    &mut Work {
                        call,
                        channel,
                        board,
                        is_crowded: self.is_crowded,
                    },
                    wire,
                )
            } {
                Ok(()) => match self.rest {
                    None => return self.end(party),
                    Some(offset) => self.begin_next(party, offset),
                },
                Err(Halt::Blocked(blocker)) => {
                    // A step may wait for several members in turn, and a sleeper must ask each to wake it.
                    has_moved |= blocker != self.blocker;
                    self.blocker = blocker;
                    if has_moved || self.executor.next != first {
                        self.board().inspect(|board| board.wake_sleepers());
                        if self.is_crowded && self.call().shape.signature.len >= LONG_TURNS {
                            party.common.worker.excuse_long_yields();
                        }
                        self.end_idleness(party);
                        return Poll::Moved;
                    }
                    self.idleness.polls = self.idleness.polls.saturating_add(1);
                    if !W::IS_PROGRAM
                        || self.idleness.polls < UNTIMED_POLLS
                        || !self.has_found_trouble(party)
                    {
                        return Poll::Stuck;
                    }
                }
                Err(halt) => self.trouble = Some(Box::new(Trouble::Found(halt))),
            }
            has_moved = true;
        }
        self.blocker = Blocker::Program;
        match W::IS_PROGRAM {
            true => self.wind_up(party),
            false => Poll::Stuck,
        }
    }

    #[inline(always)]
    fn end_idleness(&mut self, party: &Party) {
        self.idleness.polls = 0;
        if self.idleness.times.take().is_some() {
            party
                .common
                .note_absence(std::ptr::from_ref(self).addr(), None);
        }
    }

    #[inline(always)]
    fn end(&mut self, party: &Party) -> Poll {
        self.end_idleness(party);
        if let Some(board) = self.board() {
            board.end_call(self.number);
        }
        if self.schedules.uses_spare() || self.executor.scratch.capacity() > OWN_LINES {
            self.free_memory(party);
        }
        Poll::Ended(Ok(()))
    }

    #[inline(never)]
    fn free_memory(&mut self, party: &Party) {
        self.schedules.drop_spare();
        if self.executor.scratch.capacity() > OWN_LINES {
            party
                .common
                .keep_scratch(std::mem::take(&mut self.executor.scratch));
        }
        if self.number <= COLD_CALLS || self.executor.transfers.capacity() > OWN_TRANSFERS {
            self.executor = Executor::default();
        }
    }

    /// Whether the next step waits for the board alone.
    #[inline(always)]
    pub fn waits_for_board(&self) -> bool {
        matches!(self.blocker, Blocker::Post { .. } | Blocker::Room { .. })
            && !self.executor.transfers.are_under_way()
    }

    /// Whether a store has come that the next step waits for.
    #[inline(always)]
    pub fn is_unblocked(&self) -> bool {
        match (&self.blocker, self.board()) {
            (&Blocker::Post { seat, slot }, Some(board)) => board.has_posted(seat, slot),
            (&Blocker::Room { seat }, Some(board)) => board.has_released_more(seat),
            (blocker, _) => *blocker == Blocker::Turn,
        }
    }

    /// Asks to be woken by that store. The caller must then look once more.
    pub fn announce_sleep(&self) {
        if let (Blocker::Post { seat, .. } | Blocker::Room { seat }, Some(board)) =
            (&self.blocker, self.board())
        {
            board.sleep_on(*seat);
        }
    }

    /// The ranks that the rest of the call may exchange messages with, unless it is in its last schedule, which
    /// tells for itself.
    pub fn peers(&self, party: &Party) -> Vec<usize> {
        match self.prelude {
            Some(_) => Self::likely_peers(party, self.call()),
            None => self
                .schedules
                .current()
                .steps
                .iter()
                .filter_map(Step::peer)
                .collect(),
        }
    }

    #[inline(always)]
    pub fn may_send(&self) -> bool {
        self.prelude.is_some() || self.schedules.current().transfers > 0
    }

    /// Those of a call that has yet to begin, with or without a board, and of the board's set-up.
    pub fn likely_peers(party: &Party, call: &Call) -> Vec<usize> {
        let setting = |capacity| Setting {
            layout: &party.layout,
            capacity,
            is_crowded: party.layout.is_crowded,
        };
        let mut shape = call.shape;
        if shape.signature.routine.is_elementwise() {
            shape.signature.len = shape
                .signature
                .len
                .min((BATCH / shape.width).max(1) * shape.width);
        }
        let own = [0, MOST_CAPACITY]
            .map(|capacity| algorithms::schedule(setting(capacity), shape, call.blocks.as_deref()));
        let peers = |schedule: Schedule| schedule.steps.into_iter().filter_map(|step| step.peer());
        own.into_iter()
            .chain(SetUp::schedules(setting(0)))
            .flat_map(peers)
            .collect()
    }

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
    fn has_found_trouble(&mut self, party: &Party) -> bool {
        let (now, [shortest, longest]) = (coarse_time(), INQUIRY_PERIODS);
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
    fn wind_up(&mut self, party: &Party) -> Poll {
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
