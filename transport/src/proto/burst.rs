//! Runs of short messages from one peer. They have the effect of as many single arrivals, but
//! sequence, credit and counters are brought up to date once.

use rucx_params::LinkKind;

use super::frame::{self, Series};
use super::operation::Operations;
use super::peer::Peer;
use super::receive::{INLINE_PAYLOAD, Receiver, Unexpected};
use super::{State, credit};
use crate::link::{Burst, Flow};
use crate::types::completion::Token;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message};
use crate::types::statistics::{Direction, Protocol};

/// What a run has taken.
struct Run {
    messages: usize,
    /// The credit that they cost.
    cost: usize,
}

impl Run {
    fn bytes(&self) -> usize {
        self.cost - self.messages * credit::cost(0)
    }
}

/// Gives `take` the peer's short messages that are due and need no look at its account, until it
/// refuses one. `source` replaces the one in their envelopes.
#[inline(always)]
fn take_run(
    peer: &mut Peer,
    source: Option<u32>,
    frames: &mut impl Burst,
    mut take: impl FnMut(Envelope, &[u8]) -> bool,
) -> Run {
    let order = &mut peer.orders[Series::Messages as usize];
    let allowance = match order.early.is_empty() {
        true => peer.account.light_allowance(),
        false => 0,
    };
    let (mut next, mut left) = (order.next, allowance);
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
    order.next = next;
    let cost = allowance - left;
    let is_covered = peer.account.charge(cost);
    debug_assert!(is_covered, "the allowance is part of the credit");
    Run { messages, cost }
}

/// Ends a receive with a message, if it has a block in which that fits.
#[inline(always)]
fn fill(
    receiver: &Receiver,
    envelope: Envelope,
    payload: &[u8],
    shortcut: &mut impl FnMut(Token, Message) -> bool,
    operations: &mut Operations,
) -> bool {
    let len = payload.len();
    match *receiver {
        Receiver::Block { block, token, .. } if len <= block.len() => {
            block.write(payload);
            if !shortcut(token, Message { envelope, len }) {
                operations.report_done(token, envelope.context, envelope.source_and_tag(), len);
            }
            true
        }
        _ => false,
    }
}

impl State {
    /// Takes the first of `frames` for as long as all go the same short way.
    #[inline(never)]
    pub(super) fn take_burst(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        frames: &mut impl Burst,
        shortcut: impl FnMut(Token, Message) -> bool,
    ) -> (usize, Flow) {
        let mut run = match self.posted.has_hashed() {
            true => self.fill_hashed(from, frames, shortcut),
            false => self.fill_posted(from, frames, shortcut),
        };
        let flow = if run.messages > 0 {
            self.flow_after_match()
        } else {
            run = self.hold_unexpected(from, frames);
            Flow::Continue
        };
        let (stats, way) = (&mut self.operations.stats, Direction::Received);
        stats.count_many(link, Protocol::Eager, way, run.messages, run.bytes());
        (run.messages, flow)
    }

    /// Messages that match the posted receives in the order of posting.
    #[inline(never)]
    fn fill_posted(
        &mut self,
        from: Endpoint,
        frames: &mut impl Burst,
        mut shortcut: impl FnMut(Token, Message) -> bool,
    ) -> Run {
        let source = self.serves_library.then_some(from.0);
        let mut receives = self.posted.in_order().unwrap_or_default().iter();
        let operations = &mut self.operations;
        let run = take_run(
            &mut self.peers[from.index()],
            source,
            frames,
            #[inline(always)]
            |envelope, payload| match receives.next() {
                Some((pattern, receiver)) if pattern.matches(envelope) => {
                    fill(receiver, envelope, payload, &mut shortcut, operations)
                }
                _ => false,
            },
        );
        self.posted.take_oldest(run.messages);
        run
    }

    /// Messages that match hashed receives.
    #[inline(never)]
    fn fill_hashed(
        &mut self,
        from: Endpoint,
        frames: &mut impl Burst,
        mut shortcut: impl FnMut(Token, Message) -> bool,
    ) -> Run {
        let (posted, operations) = (&mut self.posted, &mut self.operations);
        take_run(
            &mut self.peers[from.index()],
            self.serves_library.then_some(from.0),
            frames,
            #[inline(always)]
            |envelope, payload| {
                let taken = posted.take_hashed_with(
                    envelope,
                    #[inline(always)]
                    |receiver| fill(receiver, envelope, payload, &mut shortcut, operations),
                );
                taken.is_some()
            },
        )
    }

    /// Messages that match none of a few posted receives, and are known to have no bar.
    #[inline(never)]
    fn hold_unexpected(&mut self, from: Endpoint, frames: &mut impl Burst) -> Run {
        let Some((receives, unbarred)) = self.posted.if_few().zip(self.unbarred) else {
            return Run {
                messages: 0,
                cost: 0,
            };
        };
        let peer = &mut self.peers[from.index()];
        let run = take_run(
            peer,
            self.serves_library.then_some(from.0),
            frames,
            #[inline(always)]
            |envelope, payload| {
                let is_held = payload.len() <= INLINE_PAYLOAD
                    && envelope.context == unbarred
                    && !(receives.iter()).any(|(pattern, _)| pattern.matches(envelope));
                if is_held {
                    let key = Unexpected::keep_inline(&mut self.held, from, envelope, payload);
                    self.unexpected.push(envelope, key);
                }
                is_held
            },
        );
        peer.account.hold(run.cost);
        run
    }
}
