//! The receiver's half of a rendezvous, from the match to the last byte.
//!
//! Where the sender's memory is in reach the two sides share the message. By the [`Way`] that is
//! chosen, the receiver starts reading at once, or reads only if the sender stops sending.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::chooser::{Chooser, Way};
use super::direct::{self, BOUNCE_LEN, Direct, Pace};
use crate::datatype::{Buffer, Destination};
use crate::link::{CLAIM_SLOTS, End, Lane, Links, Local, Share, Side, Transfer};
use crate::proto::frame::{Handled, Payload};
use crate::proto::peer::lease::Streak;
use crate::proto::peer::{Operation, Operations, Outbox, Settles, Stage, Stores, Writer};
use crate::proto::select::{Data, LARGER_THAN_CACHE, Op};
use crate::proto::tag::frame::{Cts, Frame, Rts};
use crate::types::completion::Status;
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::envelope::Message;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Choice, Protocol};

/// What a receiver reads at the match, while it serves nobody else. Both sides copy any more.
const LONGEST_READ: usize = 4 << 20;

/// A receive that has matched, and has yet to send its CTS.
struct Match {
    receive: SlabKey,
    rts: Rts,
}

/// A message that the two sides share.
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
struct PullQueues {
    unanswered: VecDeque<Match>,
    /// Messages that this side is reading.
    reading: VecDeque<Pull>,
    /// Messages that are left to the sender for now.
    standing_by: VecDeque<Pull>,
    /// Messages that this side could not read. The sender still claims from their slots.
    denied: Vec<Pull>,
    /// The sends that the link is reading, by the bits of their receives.
    by_rdma: FxHashMap<u64, SlabKey>,
    /// A bit for each claim slot in use.
    slots: u64,
    pace: Pace,
    streak: Streak,
    chooser: Chooser,
    /// How much the sender has written directly of the receive that it last wrote to, while messages are timed.
    written: Option<(SlabKey, usize)>,
}

impl PullQueues {
    fn choose(
        &mut self,
        out: &mut Writer<impl Links>,
        (pull, is_first): (&Pull, bool),
        is_core_shared: bool,
    ) -> Way {
        let data = Data {
            len: pull.len,
            ..Data::of(&out.operations[pull.receive].buffer)
        };
        let guess = match out.peer.protocols().select(Op::Rendezvous, data) {
            Protocol::SingleCopy => Way::Both,
            _ if pull.len >= LARGER_THAN_CACHE => Way::Streaming,
            _ => Way::Pipeline,
        };
        if !out.peer.protocols().learns_copy(data) {
            return guess;
        }
        // A pipeline needs both sides to run at once.
        let guess = if is_core_shared { Way::Read } else { guess };
        (self.chooser).choose((pull.receive, is_first), pull.len, guess, || {
            out.lanes.link.stopwatch()
        })
    }

    /// Begins a message that the two sides share, and queues its CTS.
    fn begin(
        &mut self,
        out: &mut Writer<impl Links>,
        pull: Pull,
        mut cts: Cts,
        is_core_shared: bool,
    ) {
        (self.slots, self.pace) = (self.slots | pull.slot_bit(), Pace::STARTING);
        let last = self
            .standing_by
            .back()
            .into_iter()
            .chain(self.reading.back());
        let is_first = last
            .map(|last| last.receive)
            .all(|last| out.operations.active(last).is_none());
        let way = self.choose(out, (&pull, is_first), is_core_shared);
        (cts.share, cts.single_copy) = (Some(pull.share), !way.is_by_frames());
        cts.lease = match way {
            Way::Pipeline if is_first => cts.lease.min(self.chooser.rest(pull.len)),
            // In a stream that never drains, no trial could take place.
            Way::Pipeline => cts.lease,
            Way::Streaming | Way::Read | Way::Both => 0,
        };
        answer(out, cts, way == Way::Streaming);
        match way {
            Way::Pipeline | Way::Streaming => self.standing_by.push_back(pull),
            Way::Both => self.reading.push_back(pull),
            Way::Read => {
                let is_timed = self.chooser.timed() == Some(pull.receive);
                let is_whole = pull.len <= LONGEST_READ;
                let was_denied = self.read(out, pull, LONGEST_READ) == Some(false);
                // The next poll may be long in coming.
                if is_timed && was_denied {
                    self.chooser.finish(Duration::MAX);
                } else if is_timed
                    && is_whole
                    && !(self.unanswered.len() > 1 && self.chooser.may_extend())
                {
                    self.chooser.finish(out.lanes.link.stopwatch());
                }
            }
        }
    }

    /// Claims about `wanted` bytes, reads them and queues the message again. Returns whether that was
    /// allowed, or `None` if nothing was left to claim.
    fn read(&mut self, out: &mut Writer<impl Links>, pull: Pull, wanted: usize) -> Option<bool> {
        let Some((range, bytes)) = read_portion(out, &pull, wanted) else {
            self.slots &= !pull.slot_bit();
            return None;
        };
        let is_allowed = bytes == range.len();
        self.chooser.note_bytes(bytes, false);
        report_read(out, pull.send, pull.receive, range, bytes);
        match is_allowed {
            true => self.reading.push_front(pull),
            false => self.denied.push(pull),
        }
        Some(is_allowed)
    }
}

fn answer(out: &mut Outbox<impl Sized>, cts: Cts, is_streamed: bool) {
    let operation = &mut out.operations[cts.receive];
    operation.is_answered = true;
    let stores = if is_streamed {
        Stores::Streaming
    } else {
        Stores::Cached
    };
    operation.stage = Stage::Pulling(out.peer.lane().kind, Protocol::Rendezvous, stores);
    out.queue_control(
        Frame::Cts(cts).header(),
        Settles::OnDeparture(cts.receive, 1),
    );
}

const _: () = assert!(CLAIM_SLOTS == u64::BITS as usize);

pub(in crate::proto) struct Pulls {
    peers: EndpointMap<PullQueues>,
    direct: Direct,
    /// Other threads take turns with this one, as far as its waits have shown.
    pub is_core_shared: bool,
}

/// How many of its message's bytes a receive takes.
fn wanted(receive: &Operation) -> usize {
    receive.message.len.min(receive.buffer.len())
}

/// The receive that a frame names, whose CTS must have been queued.
fn cleared(
    operations: &mut Operations,
    from: Endpoint,
    receive: SlabKey,
) -> Handled<&mut Operation> {
    let operation = operations.named(from, receive, |stage| matches!(stage, Stage::Pulling(..)))?;
    match operation.is_answered {
        true => Ok(operation),
        false => Err("bytes for an offer that was not accepted"),
    }
}

impl Pulls {
    pub(in crate::proto::tag) fn new(direct: Direct) -> Self {
        let peers = EndpointMap::default();
        Self {
            peers,
            direct,
            is_core_shared: false,
        }
    }

    /// Makes a receive the destination of the message that `rts` has announced.
    pub fn start(
        &mut self,
        out: &mut Outbox,
        (receive, was_posted): (SlabKey, bool),
        message: Message,
        rts: Rts,
    ) {
        if let Some(error) = out.peer.failure() {
            return out.operations.end(receive, Status::failed(error));
        }
        let operation = &mut out.operations[receive];
        operation.stage =
            Stage::Pulling(out.peer.lane().kind, Protocol::Rendezvous, Stores::Cached);
        (operation.peer, operation.message) = (Some(out.to), message);
        operation.outstanding = wanted(operation) + 1;
        let queues = self.peers.at(out.to);
        queues.streak.note(was_posted);
        queues.unanswered.push_back(Match { receive, rts });
        out.mark_busy();
    }

    /// Takes note of an eager message, in case it has come by a lease.
    #[inline(always)]
    pub fn note_eager(&mut self, out: &Outbox, len: usize, was_posted: bool) {
        if out.peer.protocols().is_long(len)
            && let Some(queues) = self.peers.get_mut(out.to)
        {
            queues.streak.note(was_posted);
            queues.chooser.count(len);
        }
    }

    /// Queues a CTS for each receive that has matched, as far as claim slots are free.
    pub fn queue_cts(&mut self, out: &mut Writer<impl Links>) {
        let Some(queues) = self.peers.get_mut(out.to) else {
            return;
        };
        let may_attach = self.direct.may_attach(out.peer);
        while let Some(&Match { receive, ref rts }) = queues.unanswered.front() {
            let send = rts.send;
            let reads_all = self.direct.by_rdma && read_by_rdma(out, receive, rts);
            if reads_all {
                queues.by_rdma.insert(receive.to_bits(), send);
            }
            let operation = &out.operations[receive];
            let len = wanted(operation);
            let cts = Cts {
                send,
                receive,
                len,
                address: operation
                    .buffer
                    .writable_address()
                    .filter(|_| may_attach && self.direct.admits_writes),
                share: None,
                single_copy: false,
                reads_all,
                has_all: false,
                lease: queues.streak.lease(),
            };
            if len > 0
                && !reads_all
                && may_attach
                && let Some(address) = rts.address
                && out.lanes.link.reaches_memory(out.to)
                && let Some(claims) = out.lanes.link.claims(out.to, Side::Receiving)
            {
                if queues.slots == u64::MAX {
                    return;
                }
                let pull = Pull {
                    receive,
                    send,
                    address,
                    len,
                    share: claims.open(queues.slots.trailing_ones() as u8, len),
                };
                queues.begin(out, pull, cts, self.is_core_shared);
            } else {
                answer(out, cts, len >= LARGER_THAN_CACHE);
            }
            queues.unanswered.pop_front();
        }
    }

    /// Where the payload of a [`Frame::Data`] belongs, if in one block.
    pub fn destination<'a>(
        &mut self,
        operations: &'a mut Operations,
        (from, lane): (Endpoint, Lane),
        receive: SlabKey,
        offset: usize,
        len: usize,
    ) -> Option<Destination<'a>> {
        let receive = cleared(operations, from, receive).ok()?;
        self.peers.at(from).pace = Pace::moving(len);
        // From a ring, those bytes are copied past the cache.
        let is_streamed = lane.is_immediate() && receive.is_streamed();
        receive.room(offset, len).filter(|_| !is_streamed)
    }

    pub fn on_data(
        &mut self,
        out: &mut Outbox,
        receive: SlabKey,
        offset: usize,
        payload: Payload,
    ) -> Handled {
        let queues = self.peers.at(out.to);
        queues.pace = Pace::moving(payload.len());
        queues.chooser.note_bytes(payload.len(), true);
        cleared(out.operations, out.to, receive)?.place(offset, payload)?;
        out.operations.settle_reported(receive, payload.len())
    }

    pub fn on_write_done(&mut self, out: &mut Outbox, receive: SlabKey, bytes: usize) -> Handled {
        self.direct.check_attach(out, receive)?;
        let operation = cleared(out.operations, out.to, receive)?;
        operation.note_single_copy();
        // The sender does not say which part it wrote, but the rest will follow.
        operation.buffer.mark_written(operation.message.len);
        let queues = self.peers.at(out.to);
        queues.chooser.note_bytes(bytes, false);
        if queues.chooser.timed().is_some() {
            // These bytes lie in the sender's cache, and the program would pay for fetching them.
            let earlier = queues.written.filter(|&(last, _)| last == receive);
            let start = earlier.map_or(0, |(_, written)| written);
            let end = start.saturating_add(bytes).min(wanted(operation));
            queues.written = Some((receive, end));
            operation.buffer.fetch(start..end);
        }
        out.operations.settle_reported(receive, bytes)
    }

    /// Takes the end of an RDMA read.
    pub fn on_transfer(&mut self, out: &mut Outbox, receive: SlabKey, is_whole: bool) {
        let send = self.peers.at(out.to).by_rdma.remove(&receive.to_bits());
        let send = send.expect("only accesses and receives have transfers");
        let len = wanted(&out.operations[receive]);
        report_read(out, send, receive, 0..len, if is_whole { len } else { 0 });
        out.operations.let_go(receive);
    }

    /// Reads one portion from the sender's buffer, if that is due. Returns whether anything changed.
    pub fn poll_read(&mut self, out: &mut Writer<impl Links>) -> bool {
        let Some(queues) = self.peers.get_mut(out.to) else {
            return false;
        };
        let mut has_moved = false;
        let mut has_ended = |pull: &mut Pull| out.operations.active(pull.receive).is_none();
        for pull in queues.denied.extract_if(.., &mut has_ended) {
            queues.slots &= !pull.slot_bit();
            has_moved = true;
        }
        while let Some(mut pull) = queues.standing_by.pop_front() {
            if has_ended(&mut pull) {
                queues.slots &= !pull.slot_bit();
            } else if queues.pace.is_stalled() {
                queues.reading.push_back(pull);
            } else {
                queues.standing_by.push_front(pull);
                break;
            }
            has_moved = true;
        }
        while let Some(pull) = queues.reading.pop_front() {
            has_moved = true;
            let portion = direct::portion(pull.len);
            if queues.read(out, pull, portion).is_some() {
                break;
            }
        }
        // A read ends its receive only once it has been reported.
        if has_moved && queues.chooser.timed().is_some() {
            out.send_control();
        }
        if (queues.chooser.timed()).is_some_and(|timed| out.operations.active(timed).is_none()) {
            queues.chooser.finish(out.lanes.link.stopwatch());
        }
        has_moved
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        (self.peers.values()).flat_map(|queues| queues.chooser.choices())
    }

    pub fn has_work(&self, from: Endpoint) -> bool {
        self.peers.get(from).is_some_and(|queues| {
            queues.slots != 0 || !queues.unanswered.is_empty() || queues.chooser.timed().is_some()
        })
    }

    pub fn check_for_stall(&mut self, peer: Endpoint) {
        if let Some(queues) = self.peers.get_mut(peer) {
            queues.pace.check();
        }
    }

    pub fn forget(&mut self, peer: Endpoint) {
        self.peers.remove(peer);
    }
}

/// Starts to read all that a receive wants. Returns whether the link can.
fn read_by_rdma(out: &mut Writer<impl Links>, receive: SlabKey, rts: &Rts) -> bool {
    let (link, operation) = (&mut out.lanes.link, &mut out.operations[receive]);
    let len = wanted(operation);
    let remote = (rts.key.as_deref()).filter(|&&key| len > 0 && link.can_transfer(out.to, key));
    let (Some(&remote), Some(local)) = (remote, operation.buffer.block_mut(len)) else {
        return false;
    };
    operation.holds += 1;
    let transfer = Transfer {
        id: receive.to_bits(),
        local: Local::Destination(local),
        remote,
    };
    link.transfer(out.to, transfer);
    true
}

/// Tells the sender that the first `bytes` of `range` were read, and asks for the rest as frames.
fn report_read(
    out: &mut Outbox<impl Sized>,
    send: SlabKey,
    receive: SlabKey,
    range: Range<usize>,
    bytes: usize,
) {
    if bytes > 0 {
        out.operations[receive].note_single_copy();
        let header = Frame::ReadDone { send, bytes }.header();
        out.queue_control(header, Settles::InAnyCase(receive, bytes));
    }
    if bytes < range.len() {
        let range = range.start + bytes..range.end;
        let resend = Frame::Resend {
            send,
            receive,
            range,
        };
        out.queue_control(resend.header(), Settles::Nothing);
    }
}

/// Claims a range and reads it. Returns it with how many bytes at its start were not denied, or
/// `None` if nothing is left to claim.
fn read_portion(
    out: &mut Writer<impl Links>,
    pull: &Pull,
    wanted: usize,
) -> Option<(Range<usize>, usize)> {
    let (link, buffer) = (
        &mut out.lanes.link,
        &mut out.operations.active(pull.receive)?.buffer,
    );
    let end = if buffer.is_custom() {
        End::Front
    } else {
        End::Back
    };
    let claims = link.claims(out.to, Side::Receiving)?;
    let range = claims.claim(pull.share, pull.len, end, wanted)?;
    let bytes = read_range(link, out.to, pull.address, buffer, range.clone());
    Some((range, bytes))
}

fn read_range(
    link: &mut impl Links,
    from: Endpoint,
    address: u64,
    buffer: &mut Buffer,
    range: Range<usize>,
) -> usize {
    let remote = |offset: usize| address.wrapping_add(offset as u64);
    if let Some(block) = buffer.room(range.start, range.len()) {
        return (link.read(from, remote(range.start), block)).map_or(0, |()| range.len());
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
