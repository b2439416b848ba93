//! The receiver's half of a rendezvous: accepting offers, and reading from the sender's buffer.
//!
//! Where the sender's memory is in reach the two sides share the message. For a long one the
//! receiver starts reading at once; for a shorter one it reads only if the sender stops sending.

use std::collections::VecDeque;
use std::ops::Range;

use super::frame::{Acceptance, Frame};
use super::operation::Stage;
use super::outbox::Step;
use super::peer::Watch;
use super::{Engine, State};
use crate::address::Endpoint;
use crate::layout::Buffer;
use crate::link::{CLAIM_SLOTS, Denied, End, Link, Share, Side};
use crate::message::Message;
use crate::request::Status;
use crate::slab::SlabKey;
use crate::stats::Protocol;

/// The piece in which scattered bytes are copied from or to the peer's memory.
pub(super) const BOUNCE_LEN: usize = 64 << 10;

/// How much of a message one direct copy moves: half, so that each side makes one system call,
/// and for a long message an eighth, so that the quicker side does more. Each portion is reported
/// in a frame, and few enough of those fit a lane that nobody reads.
pub(super) fn direct_portion(len: usize) -> usize {
    const PAGE: usize = 4096;
    const FIRST_CUT: usize = 1 << 20;
    (len.div_ceil(2).min(FIRST_CUT).max(len.div_ceil(8))).next_multiple_of(PAGE)
}

#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub send: SlabKey,
    /// Where the bytes lie, if in one block.
    pub address: Option<u64>,
}

struct Pull {
    receive: SlabKey,
    offer: Offer,
    len: usize,
    share: Share,
}

#[derive(Default)]
pub(super) struct Pulls {
    unaccepted: VecDeque<(SlabKey, Offer)>,
    /// Messages that this side is reading.
    reading: VecDeque<Pull>,
    /// Messages that are left to the sender for now.
    standing_by: VecDeque<Pull>,
    /// A bit for each claim slot in use.
    slots: u64,
    pub watch: Watch,
}

const _: () = assert!(CLAIM_SLOTS == u64::BITS as usize);

impl Pulls {
    pub fn is_empty(&self) -> bool {
        self.slots == 0 && self.unaccepted.is_empty()
    }

    fn retire(&mut self, pull: &Pull) {
        self.slots &= !(1 << pull.share.slot);
    }
}

impl State {
    pub(super) fn begin_pulling(
        &mut self,
        receive: SlabKey,
        from: Endpoint,
        message: Message,
        offer: Offer,
    ) {
        let peer = &mut self.peers[from.index()];
        if let Some(error) = peer.failure() {
            return self.operations.end(receive, Status::failed(error));
        }
        let operation = &mut self.operations.table[receive];
        operation.stage = Stage::Pulling(peer.lane.kind, Protocol::Rendezvous);
        operation.peer = Some(from);
        operation.message = message;
        operation.outstanding = message.len.min(operation.buffer.len()) + 1;
        peer.pulls.unaccepted.push_back((receive, offer));
        self.mark_busy(from);
    }
}

impl<L: Link> Engine<L> {
    /// Answers matched offers, as far as claim slots are free.
    pub(super) fn accept_offers(&mut self, from: Endpoint) {
        while let peer = &mut self.state.peers[from.index()]
            && let Some(&(receive, offer)) = peer.pulls.unaccepted.front()
        {
            let (pulls, single_copy) = (&mut peer.pulls, self.state.config.single_copy);
            let operation = &mut self.state.operations.table[receive];
            let len = operation.message.len.min(operation.buffer.len());
            let mut terms = Acceptance {
                send: offer.send,
                receive,
                len,
                address: operation.buffer.address().filter(|_| single_copy),
                share: None,
                together: false,
            };
            if len > 0
                && single_copy
                && offer.address.is_some()
                && self.link.reaches_memory(from)
                && let Some(claims) = self.link.claims(from, Side::Receiving)
            {
                if pulls.slots == u64::MAX {
                    return;
                }
                let share = claims.open(pulls.slots.trailing_ones() as u8, len);
                pulls.slots |= 1 << share.slot;
                pulls.watch = Watch::Moving;
                terms.share = Some(share);
                terms.together = len >= peer.limits.together && terms.address.is_some();
                let queue = if terms.together {
                    &mut pulls.reading
                } else {
                    &mut pulls.standing_by
                };
                queue.push_back(Pull {
                    receive,
                    offer,
                    len,
                    share,
                });
            }
            pulls.unaccepted.pop_front();
            operation.stage = Stage::Pulling(peer.lane.kind, Protocol::Rendezvous);
            self.state
                .notify(from, Frame::Accept(terms), Some((receive, 1)));
        }
    }

    /// Reads one portion from the sender's buffer, if that is due.
    pub(super) fn pull(&mut self, from: Endpoint) -> Step {
        let pulls = &mut self.state.peers[from.index()].pulls;
        let operations = &mut self.state.operations;
        let mut step = Step::Idle;
        while let Some(pull) = pulls.standing_by.front() {
            let is_over = operations.active(pull.receive).is_none();
            let takes_over = pulls.watch == Watch::Stalled && pull.offer.address.is_some();
            if !is_over && !takes_over {
                break;
            }
            let pull = pulls.standing_by.pop_front().expect("it has a front");
            match is_over {
                true => pulls.retire(&pull),
                false => pulls.reading.push_back(pull),
            }
            step = Step::Moved;
        }
        while let Some(mut pull) = pulls.reading.pop_front() {
            step = Step::Moved;
            let claims = self.link.claims(from, Side::Receiving);
            let portion = direct_portion(pull.len);
            let range =
                claims.and_then(|claims| claims.claim(pull.share, pull.len, End::Back, portion));
            let (Some(range), Some(address), Some(operation)) =
                (range, pull.offer.address, operations.active(pull.receive))
            else {
                pulls.retire(&pull);
                continue;
            };
            let (send, receive, bytes) = (pull.offer.send, pull.receive, range.len());
            if read_range(
                &mut self.link,
                from,
                address,
                &mut operation.buffer,
                range.clone(),
            )
            .is_ok()
            {
                operation.note_single_copy();
                pulls.reading.push_front(pull);
                self.state
                    .notify(from, Frame::Taken { send, bytes }, Some((receive, bytes)));
            } else {
                // The slot stays taken, since the sender still claims from it.
                pull.offer.address = None;
                pulls.standing_by.push_back(pull);
                self.state.notify(
                    from,
                    Frame::Resend {
                        send,
                        receive,
                        range,
                    },
                    None,
                );
            }
            break;
        }
        step
    }
}

fn read_range(
    link: &mut impl Link,
    from: Endpoint,
    address: u64,
    buffer: &mut Buffer,
    range: Range<usize>,
) -> Result<(), Denied> {
    let remote = |offset: usize| address.wrapping_add(offset as u64);
    if let Some(block) = buffer.range_mut(range.clone()) {
        return link.read(from, remote(range.start), block);
    }
    let mut bounce = vec![0; range.len().min(BOUNCE_LEN)];
    for offset in range.clone().step_by(BOUNCE_LEN) {
        let piece = &mut bounce[..(range.end - offset).min(BOUNCE_LEN)];
        link.read(from, remote(offset), piece)?;
        buffer.unpack(offset, piece);
    }
    Ok(())
}
