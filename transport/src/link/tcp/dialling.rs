//! Which calls are made when. A host may have hundreds of addresses that lead nowhere, so only a few
//! are tried at a time, and what one peer's calls have shown orders those to the next.

use super::dialler::{FIRST_TURN, MAX_TENTATIVE};
use super::peers::Peers;
use super::poller::RailId;
use super::rail::{Kind, Rail};
use crate::types::endpoint::Endpoint;

/// Calls to one peer in one go, since those that fail at once leave their places free.
const DIAL_BURST: usize = 64;

/// Whether the lane may make its peer's one call, for which there is always room.
fn has_first_claim(rails: &[Rail], rail: &Rail) -> bool {
    let mut calls = rails.iter().flat_map(|rail| &rail.calls);
    calls.all(|call| rail.kind == Kind::Paired && !call.is_ringing())
}

/// The lanes and targets that are due, the most promising first.
fn due_targets(peers: &Peers, peer: Endpoint) -> Vec<(u8, usize)> {
    let (rails, mut due) = (peers.rails(peer), Vec::new());
    for (rail, index) in rails.iter().zip(0..) {
        if rail.wants_to_dial(peers.now()) {
            let targets = (0..rail.targets.len()).filter(|&at| rail.is_due(at, peers.now()));
            due.extend(targets.map(|target| (index, target)));
        }
    }
    due.sort_by_cached_key(|&(rail, target)| {
        let target = &rails[usize::from(rail)].targets[target];
        let record = peers.dialler.record(target.device);
        // Peers with the same devices thus share the search.
        let untried_first = (target.tries, !record.has_answered, record.last_call);
        (!target.is_busy(), untried_first)
    });
    due
}

/// Ends one call of the peer that has had its turn and no answer. Returns false if there is none.
fn end_a_turn(peers: &mut Peers, peer: Endpoint) -> bool {
    let now = peers.now();
    let overdue = peers.rails(peer).iter().zip(0..).find_map(|(rail, index)| {
        let call = rail.calls.iter().position(|call| {
            let Some(target) = call.target().map(|target| &rail.targets[target]) else {
                return false;
            };
            let turn = FIRST_TURN * 4u32.pow(target.tries.clamp(1, 3) - 1);
            call.is_unanswered()
                && now >= call.since + turn
                && !peers.dialler.record(target.device).has_answered
        })?;
        Some((RailId { peer, rail: index }, call))
    });
    overdue
        .and_then(|(id, call)| peers.with_rail(id, |rail, _, _| rail.hang_up(call, now)))
        .is_some()
}

/// Ends the peer's tentative calls beyond its first, as far as there are too many in all.
fn shed_calls(peers: &mut Peers, peer: Endpoint) {
    let now = peers.now();
    while peers.dialler.tentative > peers.dialler.room(now) {
        let rails = peers.rails(peer).iter().zip(0..);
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
        peers.with_rail(RailId { peer, rail }, |rail, _, _| rail.hang_up(call, now));
    }
}

/// Makes the calls that are due, as far as there is room. Returns whether any still waits for that.
fn dial_due(peers: &mut Peers, peer: Endpoint) -> bool {
    let now = peers.now();
    if peers.dialler.room(now) < MAX_TENTATIVE {
        shed_calls(peers, peer);
    }
    for (index, target) in due_targets(peers, peer).into_iter().take(DIAL_BURST) {
        let rails = peers.rails(peer);
        let rail = &rails[usize::from(index)];
        if !rail.wants_to_dial(now) {
            continue;
        }
        let device = rail.targets[target].device;
        let has_room = rail.targets[target].is_busy()
            || peers.dialler.tentative < peers.dialler.room(now)
            || has_first_claim(rails, rail);
        if !has_room && !end_a_turn(peers, peer) {
            return true;
        }
        let call = (target, peers.dialler.note_call(device));
        let id = RailId { peer, rail: index };
        peers.with_rail(id, |rail, line, siblings| {
            rail.dial(line, siblings, call, now)
        });
        if peers.rails(peer)[usize::from(index)].lacks(now).is_some() {
            break;
        }
    }
    false
}

/// Makes the calls that are due, and notes whether any has to wait.
pub(super) fn dial(peers: &mut Peers, peer: Endpoint) {
    let waits = dial_due(peers, peer);
    if let Some(peer) = peers.get_mut(peer) {
        peer.waits_to_dial = waits;
    }
}
