//! The receiver's half of a rendezvous: accepting offers, and reading from the sender's buffer.
//!
//! Where the sender's memory is in reach the two sides share the message. For a long one the
//! receiver starts reading at once; for a shorter one it reads only if the sender stops sending.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::arrival::Handled;
use super::frame::{Acceptance, Frame};
use super::operation::Stage;
use super::outbox::Step;
use super::peer::Watch;
use super::select::{Data, Op};
use super::{Engine, State};
use crate::datatype::Buffer;
use crate::link::{CLAIM_SLOTS, End, Links, Share, Side};
use crate::memory::RemoteKey;
use crate::types::completion::Status;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::slab::SlabKey;
use crate::types::statistics::Protocol;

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

#[derive(Clone)]
pub(super) struct Rts {
    pub send: SlabKey,
    /// Where the bytes lie, if in one block.
    pub address: Option<u64>,
    /// The same for RDMA.
    pub remote: Option<Box<RemoteKey>>,
}

struct Pull {
    receive: SlabKey,
    send: SlabKey,
    address: u64,
    len: usize,
    share: Share,
}

impl Pull {
    fn slot_bit(&self) -> u64 {
        1 << self.share.slot
    }
}

#[derive(Default)]
pub(super) struct Pulls {
    unaccepted: VecDeque<(SlabKey, Rts)>,
    /// Messages that this side is reading.
    reading: VecDeque<Pull>,
    /// Messages that are left to the sender for now.
    standing_by: VecDeque<Pull>,
    /// Messages that this side could not read. The sender still claims from their slots.
    denied: Vec<Pull>,
    /// The sends that the link is reading, by the bits of their receives.
    pub by_rdma: FxHashMap<u64, SlabKey>,
    /// A bit for each claim slot in use.
    slots: u64,
    pub watch: Watch,
}

const _: () = assert!(CLAIM_SLOTS == u64::BITS as usize);

impl Pulls {
    pub fn is_empty(&self) -> bool {
        self.slots == 0 && self.unaccepted.is_empty()
    }
}

impl State {
    /// A peer across a network has no use for this process's addresses.
    pub(super) fn may_copy_directly(&self, with: Endpoint) -> bool {
        self.config.single_copy
            && !self.serves_library
            && self.peers[with.index()].lane.is_immediate()
    }

    /// A peer may speak of direct copies only for an operation whose address it was given.
    pub(super) fn check_direct(&self, with: Endpoint, operation: SlabKey) -> Handled {
        let operation = self.operations.table.get(operation);
        let is_hidden = operation.is_some_and(|operation| operation.buffer.address().is_none());
        match self.may_copy_directly(with) && !is_hidden {
            true => Ok(()),
            false => Err("a direct copy that was not offered"),
        }
    }

    /// The same for what a receiver says about its reads, which may also be by RDMA.
    pub(super) fn check_read(&self, by: Endpoint, send: SlabKey) -> Handled {
        match self.operations.table.get(send) {
            Some(operation) if operation.exposure.is_some() => Ok(()),
            _ => self.check_direct(by, send),
        }
    }

    pub(super) fn begin_pulling(
        &mut self,
        receive: SlabKey,
        from: Endpoint,
        message: Message,
        offer: Rts,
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

impl<L: Links> Engine<L> {
    /// Answers matched offers, as far as claim slots are free.
    pub(super) fn accept_offers(&mut self, from: Endpoint) {
        let single_copy = self.state.may_copy_directly(from);
        while let Some((receive, offer)) = self.state.peers[from.index()]
            .pulls
            .unaccepted
            .front()
            .cloned()
        {
            let reads_all = self.read_offer(from, receive, &offer);
            let peer = &mut self.state.peers[from.index()];
            let pulls = &mut peer.pulls;
            let operation = &mut self.state.operations.table[receive];
            let len = operation.message.len.min(operation.buffer.len());
            let mut terms = Acceptance {
                send: offer.send,
                receive,
                len,
                address: operation.buffer.writable_address().filter(|_| single_copy),
                share: None,
                together: false,
                reads_all,
            };
            if len > 0
                && !reads_all
                && single_copy
                && let Some(address) = offer.address
                && self.lanes.link.reaches_memory(from)
                && let Some(claims) = self.lanes.link.claims(from, Side::Receiving)
            {
                if pulls.slots == u64::MAX {
                    return;
                }
                let share = claims.open(pulls.slots.trailing_ones() as u8, len);
                pulls.slots |= 1 << share.slot;
                pulls.watch = Watch::Moving;
                terms.share = Some(share);
                let data = Data {
                    len,
                    ..Data::of(&operation.buffer)
                };
                terms.together = peer.table.select(Op::Rendezvous, data) == Protocol::SingleCopy;
                let queue = if terms.together {
                    &mut pulls.reading
                } else {
                    &mut pulls.standing_by
                };
                queue.push_back(Pull {
                    receive,
                    send: offer.send,
                    address,
                    len,
                    share,
                });
            }
            pulls.unaccepted.pop_front();
            operation.is_answered = true;
            operation.stage = Stage::Pulling(peer.lane.kind, Protocol::Rendezvous);
            self.state
                .notify(from, Frame::Cts(terms), Some((receive, 1)));
        }
    }

    /// Reads one portion from the sender's buffer, if that is due.
    pub(super) fn pull(&mut self, from: Endpoint) -> Step {
        let pulls = &mut self.state.peers[from.index()].pulls;
        let operations = &mut self.state.operations;
        let mut step = Step::Idle;
        for pull in pulls
            .denied
            .extract_if(.., |pull| operations.active(pull.receive).is_none())
        {
            pulls.slots &= !pull.slot_bit();
            step = Step::Moved;
        }
        while let Some(pull) = pulls.standing_by.pop_front() {
            if operations.active(pull.receive).is_none() {
                pulls.slots &= !pull.slot_bit();
            } else if pulls.watch == Watch::Stalled {
                pulls.reading.push_back(pull);
            } else {
                pulls.standing_by.push_front(pull);
                break;
            }
            step = Step::Moved;
        }
        while let Some(pull) = pulls.reading.pop_front() {
            step = Step::Moved;
            let claims = self.lanes.link.claims(from, Side::Receiving);
            let claimed = operations.active(pull.receive).and_then(|operation| {
                let end = if operation.buffer.is_custom() {
                    End::Front
                } else {
                    End::Back
                };
                Some((
                    claims?.claim(pull.share, pull.len, end, direct_portion(pull.len))?,
                    operation,
                ))
            });
            let Some((range, operation)) = claimed else {
                pulls.slots &= !pull.slot_bit();
                continue;
            };
            let (send, receive) = (pull.send, pull.receive);
            let bytes = read_range(
                &mut self.lanes.link,
                from,
                pull.address,
                &mut operation.buffer,
                range.clone(),
            );
            let range = range.start + bytes..range.end;
            if range.is_empty() {
                pulls.reading.push_front(pull)
            } else {
                pulls.denied.push(pull)
            }
            if bytes > 0 {
                operation.note_single_copy();
                self.state.notify(
                    from,
                    Frame::ReadDone { send, bytes },
                    Some((receive, bytes)),
                );
            }
            if !range.is_empty() {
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

/// Reads `range`, and returns how many bytes at its start were not denied.
fn read_range(
    link: &mut impl Links,
    from: Endpoint,
    address: u64,
    buffer: &mut Buffer,
    range: Range<usize>,
) -> usize {
    let remote = |offset: usize| address.wrapping_add(offset as u64);
    if let Some(block) = buffer.room(range.start, range.len()) {
        return link
            .read(from, remote(range.start), block)
            .map_or(0, |()| range.len());
    }
    let mut bounce = vec![0; range.len().min(BOUNCE_LEN)];
    for offset in range.clone().step_by(BOUNCE_LEN) {
        let piece = &mut bounce[..(range.end - offset).min(BOUNCE_LEN)];
        if link.read(from, remote(offset), piece).is_err() {
            return offset - range.start;
        }
        buffer.unpack(offset, piece);
    }
    range.len()
}
