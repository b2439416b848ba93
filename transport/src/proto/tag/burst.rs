//! Runs of short messages from one peer. They have the effect of as many single arrivals, but
//! sequence, credit and counters are brought up to date once.
//!
//! `source` replaces the one in their envelopes.

use super::frame;
use super::posted::{self, Posted, Receive};
use super::unexpected::{INLINE_PAYLOAD, UnexpectedMessages};
use crate::link::Burst;
use crate::proto::frame::Series;
use crate::proto::peer::{Operations, Peer, credit};
use crate::types::completion::Token;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message};

/// What a run has taken.
#[derive(Default)]
pub(super) struct Run {
    pub messages: usize,
    /// The credit that they cost.
    cost: usize,
}

impl Run {
    pub fn bytes(&self) -> usize {
        self.cost - self.messages * credit::cost(0)
    }
}

/// Gives `take` the peer's short messages that are due and need no review of its credit, until it
/// refuses one.
#[inline(always)]
fn take_run(
    peer: &mut Peer,
    source: Option<u32>,
    frames: &mut impl Burst,
    mut take: impl FnMut(Envelope, &[u8]) -> bool,
) -> Run {
    let order = &mut peer.orders[Series::Messages as usize];
    let allowance = match order.has_early() {
        true => 0,
        false => peer.receive_credit.light_allowance(),
    };
    let (mut next, mut left) = (order.due(), allowance);
    let messages = frames.take_while(
        #[inline(always)]
        |frame| {
            let Some((envelope, payload)) = frame::read_short(next, frame) else {
                return false;
            };
            let (source, cost) = (
                source.unwrap_or(envelope.source),
                credit::cost(payload.len()),
            );
            let is_taken = cost <= left && take(Envelope { source, ..envelope }, payload);
            if is_taken {
                (next, left) = (next.wrapping_add(1), left - cost);
            }
            is_taken
        },
    );
    order.advance(messages as u32);
    let cost = allowance - left;
    let is_covered = peer.receive_credit.charge(cost);
    debug_assert!(is_covered, "the allowance is part of the credit");
    Run { messages, cost }
}

/// Ends a receive with a message, if it has a block in which that fits.
#[inline(always)]
fn fill(
    receive: &Receive,
    envelope: Envelope,
    payload: &[u8],
    shortcut: &mut impl FnMut(Token, Message) -> bool,
    operations: &mut Operations,
) -> bool {
    match *receive {
        Receive::Block { block, token, .. } if payload.len() <= block.len() => {
            posted::fill((block, token), envelope, payload, shortcut, operations);
            true
        }
        _ => false,
    }
}

/// Messages that match the posted receives in the order of posting.
#[inline(never)]
pub(super) fn fill_listed(
    posted: &mut Posted,
    operations: &mut Operations,
    peer: &mut Peer,
    source: Option<u32>,
    frames: &mut impl Burst,
    mut shortcut: impl FnMut(Token, Message) -> bool,
) -> Run {
    let mut receives = posted.in_order().unwrap_or_default().iter();
    let run = take_run(
        peer,
        source,
        frames,
        #[inline(always)]
        |envelope, payload| match receives.next() {
            Some((pattern, receive)) if pattern.matches(envelope) => {
                fill(receive, envelope, payload, &mut shortcut, operations)
            }
            _ => false,
        },
    );
    posted.take_oldest(run.messages);
    run
}

/// Messages that match hashed receives.
#[inline(never)]
pub(super) fn fill_hashed(
    posted: &mut Posted,
    operations: &mut Operations,
    peer: &mut Peer,
    source: Option<u32>,
    frames: &mut impl Burst,
    mut shortcut: impl FnMut(Token, Message) -> bool,
) -> Run {
    take_run(
        peer,
        source,
        frames,
        #[inline(always)]
        |envelope, payload| {
            let taken = posted.take_hashed_with(
                envelope,
                #[inline(always)]
                |receive| fill(receive, envelope, payload, &mut shortcut, operations),
            );
            taken.is_some()
        },
    )
}

/// Messages that match none of a few posted receives, and are known not to be revoked.
#[inline(never)]
pub(super) fn keep_unexpected(
    posted: &Posted,
    unexpected: &mut UnexpectedMessages,
    (from, peer): (Endpoint, &mut Peer),
    source: Option<u32>,
    frames: &mut impl Burst,
) -> Run {
    let Some((receives, context)) = posted.if_few().zip(unexpected.wanted_context()) else {
        return Run::default();
    };
    let run = take_run(
        peer,
        source,
        frames,
        #[inline(always)]
        |envelope, payload| {
            let is_kept = payload.len() <= INLINE_PAYLOAD
                && envelope.context == context
                && !(receives.iter()).any(|(pattern, _)| pattern.matches(envelope));
            if is_kept {
                unexpected.keep_short(from, envelope, payload);
            }
            is_kept
        },
    );
    peer.receive_credit.hold(run.cost);
    run
}
