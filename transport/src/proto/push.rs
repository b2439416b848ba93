//! The sender's half of a rendezvous: moving accepted bytes.
//!
//! Bytes go through the link's buffers, so that both cores copy, or straight into the receive
//! buffer if the receiver asked for that or has stopped reading.

use std::collections::VecDeque;
use std::ops::Range;

use super::arrival::Handled;
use super::frame::{Acceptance, Frame, LONG_HEADER};
use super::outbox::Step;
use super::peer::Watch;
use super::pull::{BOUNCE_LEN, direct_portion};
use super::{Engine, State};
use crate::datatype::Buffer;
use crate::link::{Class, Denied, End, Links, Side};
use crate::types::endpoint::Endpoint;
use crate::types::slab::SlabKey;

struct Push {
    terms: Acceptance,
    /// Bytes that this side alone must move. With a share they are claimed only when they can
    /// leave at once, so that the receiver can take over all the rest.
    owed: Range<usize>,
}

#[derive(Default)]
pub(super) struct Pushes {
    queue: VecDeque<Push>,
    pub watch: Watch,
}

impl Pushes {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}

impl State {
    pub(super) fn begin_pushing(&mut self, to: Endpoint, mut terms: Acceptance) -> Handled {
        if terms.share.is_some() {
            self.check_direct(to, terms.send)?;
        }
        let operation = self.offered(to, terms.send)?;
        operation.take_answer()?;
        let unwanted = operation.message.len.checked_sub(terms.len);
        let unwanted = unwanted.ok_or("it accepted more than was offered")?;
        terms.address = terms.address.filter(|_| self.may_copy_directly(to));
        if terms.len > 0 && !terms.reads_all {
            let owed = if terms.share.is_some() {
                0..0
            } else {
                0..terms.len
            };
            self.queue_push(to, Push { terms, owed });
        }
        self.settle_reported(terms.send, unwanted + 1)
    }

    pub(super) fn push_again(
        &mut self,
        to: Endpoint,
        send: SlabKey,
        receive: SlabKey,
        owed: Range<usize>,
    ) -> Handled {
        self.check_read(to, send)?;
        if owed.is_empty() || owed.end > self.offered(to, send)?.message.len {
            return Err("it asked for bytes that were not offered");
        }
        let (len, address, share, together) = (owed.end, None, None, false);
        let terms = Acceptance {
            send,
            receive,
            len,
            address,
            share,
            together,
            reads_all: false,
        };
        self.queue_push(to, Push { terms, owed });
        Ok(())
    }

    fn queue_push(&mut self, to: Endpoint, push: Push) {
        let peer = &mut self.peers[to.index()];
        peer.pushes.queue.push_back(push);
        peer.pushes.watch = Watch::Moving;
        peer.short_limit = 0;
        self.mark_busy(to);
    }
}

impl<L: Links> Engine<L> {
    /// Moves one piece of the oldest accepted message.
    pub(super) fn push(&mut self, to: Endpoint) -> Step {
        let pushes = &mut self.state.peers[to.index()].pushes;
        let Some(mut push) = pushes.queue.pop_front() else {
            return Step::Idle;
        };
        if self.state.operations.active(push.terms.send).is_none() {
            return Step::Moved;
        }
        let stalled = pushes.watch == Watch::Stalled;
        let step = match push.terms.address {
            Some(address) if push.terms.together && self.lanes.link.reaches_memory(to) => {
                self.write_directly(to, &mut push, address)
            }
            _ => match (self.send_fragment(to, &mut push), push.terms.address) {
                (Step::NoRoom, Some(address)) if stalled && self.lanes.link.reaches_memory(to) => {
                    self.write_directly(to, &mut push, address)
                }
                (step, _) => step,
            },
        };
        let is_over = push.owed.is_empty() && push.terms.share.is_none();
        if !is_over && self.state.operations.active(push.terms.send).is_some() {
            self.state.peers[to.index()].pushes.queue.push_front(push);
        }
        step
    }

    /// The next `wanted` bytes or so that this side should move.
    fn next_range(&self, to: Endpoint, push: &mut Push, wanted: usize) -> Option<Range<usize>> {
        if push.owed.is_empty() {
            let claims = self.lanes.link.claims(to, Side::Sending);
            let claim = |share| claims?.claim(share, push.terms.len, End::Front, wanted);
            match push.terms.share.and_then(claim) {
                Some(range) => push.owed = range,
                None => push.terms.share = None,
            }
        }
        let Range { start, end } = push.owed;
        (start < end).then(|| start..end.min(start.saturating_add(wanted)))
    }

    fn send_fragment(&mut self, to: Endpoint, push: &mut Push) -> Step {
        let Acceptance { send, receive, .. } = push.terms;
        let fragment = self
            .bulk_fragment(to, send)
            .min(self.state.operations.table[send].message.len);
        if !self.has_room(to, Class::Bulk, LONG_HEADER + fragment) {
            return Step::NoRoom;
        }
        let Some(range) = self.next_range(to, push, fragment) else {
            return Step::Moved;
        };
        let header = Frame::Data {
            receive,
            offset: range.start,
        }
        .header(0);
        let packed = self.send_payload(to, Class::Bulk, &header, send, range, fragment);
        push.owed.start += packed;
        self.state.peers[to.index()].pushes.watch = Watch::Moving;
        self.state.operations.settle(send, packed);
        Step::Moved
    }

    fn write_directly(&mut self, to: Endpoint, push: &mut Push, address: u64) -> Step {
        let Acceptance {
            send, receive, len, ..
        } = push.terms;
        let Some(range) = self.next_range(to, push, direct_portion(len)) else {
            return Step::Moved;
        };
        let operation = &mut self.state.operations.table[send];
        match write_range(
            &mut self.lanes.link,
            to,
            address,
            &mut operation.buffer,
            range,
            push.owed.end,
        ) {
            Ok(bytes) => {
                operation.note_single_copy();
                push.owed.start += bytes;
                self.state
                    .notify(to, Frame::WriteDone { receive, bytes }, Some((send, bytes)));
                self.send_notices(to);
            }
            Err(Denied) => push.terms.address = None,
        }
        Step::Moved
    }
}

/// Writes `range`, and returns how many bytes. A layout that keeps elements whole may go on past
/// the range, as far as `limit`.
fn write_range(
    link: &mut impl Links,
    to: Endpoint,
    address: u64,
    buffer: &mut Buffer,
    range: Range<usize>,
    limit: usize,
) -> Result<usize, Denied> {
    let remote = |offset: usize| address.wrapping_add(offset as u64);
    if let Some(block) = buffer.block(range.clone()) {
        return link
            .write(to, remote(range.start), block.bytes())
            .map(|()| block.len());
    }
    let mut bounce = vec![0; BOUNCE_LEN.min(buffer.len() - range.start)];
    let mut offset = range.start;
    while offset < range.end {
        let room = bounce.len().min(buffer.len() - offset);
        let packed = buffer.pack(offset, &mut bounce[..room]).min(limit - offset);
        link.write(to, remote(offset), &bounce[..packed])?;
        offset += packed;
    }
    Ok(offset - range.start)
}
