//! Which schedules a call takes: a board's set-up or a vote on the width if one is due, and then its batches.

use std::ptr::NonNull;

use crate::collective::algorithms::{self, Setting};
use crate::collective::cache::{Cache, Key};
use crate::collective::call::{Call, Reduction, Shape};
use crate::collective::common::{LEAST_CAPACITY, MOST_CAPACITY};
use crate::collective::executor::{Executor, Halt};
use crate::collective::party::Party;
use crate::collective::schedule::Schedule;
use crate::collective::setup::SetUp;
use crate::collective::short::Limits;
use crate::collective::tag::Kind;
use crate::collective::transfers::Fault;
use crate::collective::vote::Vote;

use super::state::{DUE_WEIGHT, LEAST_WINDOW, OWN_LINES, Prelude, Runner, Shared, Trouble};

/// It bounds the steps and the scratch memory of a schedule.
const BATCH: usize = 32 << 20;
/// Below this length a program's own operation gets whole vectors, which needs no agreement.
const LEAST_CUT: usize = 64 << 10;
const BYTES_PER_WEIGHT: usize = 4096;
/// Members who had no memory to spare try again after so many times the weight.
const RETRY_FACTOR: u64 = 16;

impl Runner {
    /// # Safety
    /// The last call has ended. This one and its arrays stay lent and in place until [`Runner::advance`] has
    /// ended it, and all other methods are for the time till then.
    #[inline(always)]
    pub unsafe fn begin(&mut self, party: &Party, call: NonNull<Call>) {
        // SAFETY: as the caller promises.
        unsafe { self.enter(party, call) };
        let (call, signature) = (self.call(), self.call().shape.signature);
        let is_plain =
            call.contradiction.is_none() && !matches!(call.reduction, Reduction::Callback(_));
        let (shape, blocks) = (&call.shape, call.blocks.as_deref());
        if (self.has_board() || signature.routine.is_pairwise())
            && is_plain
            && self.trouble.is_none()
            && self.schedules.select(Key { shape, blocks })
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
        let (shape, blocks) = (&shape, call.blocks.as_deref());
        let key = Key { shape, blocks };
        if !self.schedules.select(key) {
            let is_persistent = matches!(party.kind, Kind::Persistent(_));
            let is_kept = is_persistent || self.is_warm() && self.schedules.expects_again(key);
            let schedule = algorithms::schedule(self.setting(party), *shape, blocks);
            (self.schedules).insert(schedule, is_kept.then_some(key), is_persistent);
        }
        self.begin_schedule(party, offset);
    }

    /// The call whose arrays the current schedule is for.
    #[inline(always)]
    pub(super) fn subject<'a>(prelude: &'a Option<Prelude>, call: &'a Call) -> &'a Call {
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
    pub(super) fn begin_next(&mut self, party: &Party, offset: usize) {
        match self.prelude.take() {
            None => self.begin_batch(party, offset),
            Some(Prelude::Width(mut vote)) => {
                // SAFETY: its schedule has ended.
                self.width = unsafe { vote.words() }[0] as usize;
                self.begin_batch(party, 0);
            }
            Some(Prelude::SetUp(mut set_up)) => {
                // SAFETY: its schedule has ended.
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
}
