//! Which calls are made when. A host may have hundreds of addresses that lead nowhere, so only a few
//! are tried at a time, and what one peer's calls have shown orders those to the next.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Tcp;
use super::poller::RailId;
use super::rail::{Kind, Rail};
use crate::types::endpoint::Endpoint;

/// With this many tentative calls in all, no peer gets a second one.
const MAX_TENTATIVE: usize = 16;
/// How long an address's first call rings while others wait. Each later one rings four times as long.
const FIRST_TURN: Duration = Duration::from_millis(100);
/// Calls to one peer in one go, since those that fail at once leave their places free.
const DIAL_BURST: usize = 64;
/// How long no more than each peer's one is made after descriptors have run out.
const THRIFT: Duration = Duration::from_secs(1);

/// The calls to the devices of one name, on any host.
#[derive(Clone, Copy, Default)]
struct Record {
    has_answered: bool,
    last_call: u64,
}

#[derive(Default)]
pub(super) struct Dialler {
    /// The sum of [`Rail::tentative_calls`].
    pub tentative: usize,
    calls_made: u64,
    /// How many tentative calls there were when descriptors last ran out, and when that was.
    exhaustion: Option<(usize, Duration)>,
    by_device: FxHashMap<u32, Record>,
}

impl Dialler {
    pub fn note_answer(&mut self, device: u32) {
        self.by_device.entry(device).or_default().has_answered = true;
    }

    /// Halves the tentative calls for a while, so that the calls that count get descriptors.
    pub fn note_exhaustion(&mut self, now: Duration) {
        let is_fresh = |&(_, when): &(_, Duration)| now < when + FIRST_TURN;
        if !self.exhaustion.as_ref().is_some_and(is_fresh) {
            self.exhaustion = Some((self.tentative.min(self.room(now)), now));
        }
    }

    fn room(&self, now: Duration) -> usize {
        match self.exhaustion {
            Some((count, when)) if now < when + THRIFT => count / 2,
            _ => MAX_TENTATIVE,
        }
    }

    fn record(&self, device: u32) -> Record {
        self.by_device.get(&device).copied().unwrap_or_default()
    }
}

/// Whether the lane may make its peer's one call, for which there is always room.
fn has_first_claim(rails: &[Rail], rail: &Rail) -> bool {
    let mut calls = rails.iter().flat_map(|rail| &rail.calls);
    calls.all(|call| rail.kind == Kind::Paired && !call.is_ringing())
}

impl Tcp {
    fn rails(&self, peer: Endpoint) -> &[Rail] {
        (self.peers[peer.index()].as_ref()).map_or(&[], |peer| &peer.rails)
    }

    /// The lanes and targets that are due, the most promising first.
    fn due_targets(&self, peer: Endpoint) -> Vec<(u8, usize)> {
        let (rails, mut due) = (self.rails(peer), Vec::new());
        for (rail, index) in rails.iter().zip(0..) {
            if rail.wants_to_dial(self.clock.now()) {
                let targets =
                    (0..rail.targets.len()).filter(|&at| rail.is_due(at, self.clock.now()));
                due.extend(targets.map(|target| (index, target)));
            }
        }
        due.sort_by_cached_key(|&(rail, target)| {
            let target = &rails[usize::from(rail)].targets[target];
            let record = self.dialler.record(target.device);
            // Peers with the same devices thus share the search.
            let untried_first = (target.tries, !record.has_answered, record.last_call);
            (!target.is_busy(), untried_first)
        });
        due
    }

    /// Ends one call of the peer that has had its turn and no answer. Returns false if there is none.
    fn end_a_turn(&mut self, peer: Endpoint) -> bool {
        let now = self.clock.now();
        let overdue = self.rails(peer).iter().zip(0..).find_map(|(rail, index)| {
            let call = rail.calls.iter().position(|call| {
                let Some(target) = call.target().map(|target| &rail.targets[target]) else {
                    return false;
                };
                let turn = FIRST_TURN * 4u32.pow(target.tries.clamp(1, 3) - 1);
                call.is_unanswered()
                    && now >= call.since + turn
                    && !self.dialler.record(target.device).has_answered
            })?;
            Some((RailId { peer, rail: index }, call))
        });
        overdue
            .and_then(|(id, call)| self.with_rail(id, |rail, _, _| rail.hang_up(call, now)))
            .is_some()
    }

    /// Ends the peer's tentative calls beyond its first, as far as there are too many in all.
    fn shed_calls(&mut self, peer: Endpoint) {
        let now = self.clock.now();
        while self.dialler.tentative > self.dialler.room(now) {
            let rails = self.rails(peer).iter().zip(0..);
            let calls = rails.flat_map(|(rail, index)| {
                let calls = rail.calls.iter().enumerate();
                calls.map(move |(at, call)| (index, at, rail.is_tentative(call), call.is_ringing()))
            });
            let has_another = calls.clone().count() > 1;
            let surplus = calls.clone().find(|&(.., is_ringing)| is_ringing);
            let surplus =
                surplus.or_else(|| calls.filter(|&(_, _, is_tentative, _)| is_tentative).last());
            let Some((rail, call, ..)) = surplus.filter(|_| has_another) else {
                return;
            };
            self.with_rail(RailId { peer, rail }, |rail, _, _| rail.hang_up(call, now));
        }
    }

    /// Makes the calls that are due, as far as there is room. Returns whether any still waits for that.
    pub(super) fn dial_due(&mut self, peer: Endpoint) -> bool {
        let now = self.clock.now();
        if self.dialler.room(now) < MAX_TENTATIVE {
            self.shed_calls(peer);
        }
        for (index, target) in self.due_targets(peer).into_iter().take(DIAL_BURST) {
            let rails = self.rails(peer);
            let rail = &rails[usize::from(index)];
            if !rail.wants_to_dial(now) {
                continue;
            }
            let device = rail.targets[target].device;
            let has_room = rail.targets[target].is_busy()
                || self.dialler.tentative < self.dialler.room(now)
                || has_first_claim(rails, rail);
            if !has_room && !self.end_a_turn(peer) {
                return true;
            }
            self.dialler.calls_made += 1;
            let call = (target, self.dialler.calls_made);
            self.dialler.by_device.entry(device).or_default().last_call = call.1;
            let id = RailId { peer, rail: index };
            self.with_rail(id, |rail, line, siblings| {
                rail.dial(line, siblings, call, now)
            });
            if self.rails(peer)[usize::from(index)].lacks(now).is_some() {
                break;
            }
        }
        false
    }
}
