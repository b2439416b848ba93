//! What a runner keeps from call to call, and the short path, which needs no more.

use std::ptr::NonNull;
use std::time::Duration;

use crate::collective::algorithms::Setting;
use crate::collective::board::{Board, Mapping};
use crate::collective::cache::Cache;
use crate::collective::call::Call;
use crate::collective::common::Grant;
use crate::collective::executor::{Blocker, Executor, Halt};
use crate::collective::failure::Failure;
use crate::collective::inquiry::Inquiry;
use crate::collective::party::Party;
use crate::collective::schedule::Step;
use crate::collective::setup::SetUp;
use crate::collective::short::{Attempt, Limits, Short};
use crate::collective::vote::Vote;
use crate::types::envelope::Envelope;

/// A board costs a few hundred microseconds. It is set up once the calls by messages have cost about as much
/// more, each counting for the members of a host and once more for every so many bytes.
pub(super) const DUE_WEIGHT: u64 = 4096;
/// The calls after which a lasting sequence gets one in any case.
const LASTING_CALLS: u64 = 16;
/// Short posts keep to this much of the board, which stays in the caches.
pub(super) const LEAST_WINDOW: usize = 64 << 10;
/// The calls before which a sequence keeps no memory from one to the next.
const COLD_CALLS: u64 = 8;
/// More scratch memory is the process's, and not the sequence's.
pub(super) const OWN_LINES: usize = 64;

/// Where a call stands.
pub enum Poll {
    Ended(Result<(), Box<Failure>>),
    Moved,
    Stuck,
}

pub(super) enum Prelude {
    SetUp(Box<SetUp>),
    Width(Box<Vote>),
}

pub(super) enum Trouble {
    /// The progress thread has met it, and cannot put it into words.
    Found(Halt),
    /// It ends this call once the messages have, and every later one.
    Told(Failure),
}

/// What the members have agreed on.
pub(super) struct Shared {
    pub(super) board: Option<Board<Mapping>>,
    pub(super) grant: Grant,
    pub(super) limits: Limits,
}

/// How long the call has been stuck.
#[derive(Default)]
pub(super) struct Idleness {
    pub(super) polls: u32,
    /// By the coarse clock: since when, and when the next inquiry is due.
    pub(super) times: Option<(Duration, Duration)>,
}

pub struct Runner {
    pub(super) call: NonNull<Call>,
    pub(super) envelope: Envelope,
    /// How many calls have begun that all members count.
    pub(super) number: u64,
    pub(super) uncounted: u64,
    pub(super) executor: Executor,
    pub(super) schedules: Cache,
    pub(super) shared: Option<Box<Shared>>,
    /// Where the next batch begins, unless the current schedule is the call's last.
    pub(super) rest: Option<usize>,
    /// That of the call's elements, as all members know it.
    pub(super) width: usize,
    /// How many the call reads and writes in the program's buffers.
    pub(super) bytes: usize,
    pub(super) prelude: Option<Prelude>,
    pub(super) blocker: Blocker,
    pub(super) idleness: Idleness,
    pub(super) trouble: Option<Box<Trouble>>,
    pub(super) inquiry: Option<Box<Inquiry>>,
    pub(super) weight: u64,
    pub(super) due_weight: u64,
    pub(super) is_crowded: bool,
    /// The short path has made the post of the call that begins next.
    pub(super) has_posted: bool,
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
            uncounted: 0,
            executor: Executor::default(),
            schedules: Cache::default(),
            shared: None,
            rest: None,
            width: 1,
            bytes: 0,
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
    pub(super) fn call<'a>(&self) -> &'a Call {
        // SAFETY: the methods that use it are called only between `begin` and the call's end.
        unsafe { self.call.as_ref() }
    }

    #[inline(always)]
    pub(super) fn board(&self) -> Option<&Board<Mapping>> {
        self.shared.as_ref()?.board.as_ref()
    }

    #[inline(always)]
    pub(super) fn board_mut(&mut self) -> Option<&mut Board<Mapping>> {
        self.shared.as_mut()?.board.as_mut()
    }

    #[inline(always)]
    pub fn all_calls(&self) -> u64 {
        self.number + self.uncounted
    }

    pub(super) fn is_warm(&self) -> bool {
        self.all_calls() > COLD_CALLS
    }

    pub fn has_board(&self) -> bool {
        self.shared.is_some()
    }

    pub(super) fn setting<'a>(&self, party: &'a Party) -> Setting<'a> {
        Setting {
            layout: &party.layout,
            capacity: self.shared.as_ref().map_or(0, |shared| shared.grant.bytes),
            is_crowded: self.is_crowded,
        }
    }

    /// Counts the call, and shows it to the other members.
    ///
    /// # Safety
    /// As for [`Runner::begin`].
    #[inline(always)]
    pub(super) unsafe fn enter(&mut self, party: &Party, call: NonNull<Call>) {
        self.call = call;
        self.bytes = self.call().input.len() + self.call().output.len();
        let signature = self.call().shape.signature;
        let is_counted = !signature.routine.is_among_neighbors();
        self.number += u64::from(is_counted);
        self.uncounted += u64::from(!is_counted);
        let number = self.number * u64::from(is_counted);
        self.envelope.tag = party.kind.tag(number, signature).encode();
        if is_counted && let Some(board) = self.board_mut() {
            board.begin_call(number, signature);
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
        let attempt =
            unsafe { short.attempt(board, self.number + 1, LEAST_WINDOW, party, may_block) };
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
}
