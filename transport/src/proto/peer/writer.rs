//! Writing frames to one peer's lanes. Those of a series get their numbers here.

use std::ops::Range;

use super::outbox::{ControlFrame, Outbox, Settles};
use crate::datatype::{Block, copy_bytes};
use crate::link::{Class, Links, TINY_FRAME};
use crate::proto::frame::{Header, Series, WORD, first_word, write_words};
use crate::proto::lanes::Lanes;
use crate::types::slab::SlabKey;

/// An outbox that can also send, which one cannot while the link is delivering.
pub(in crate::proto) type Writer<'a, L> = Outbox<'a, &'a mut Lanes<L>>;

impl<L: Links> Writer<'_, L> {
    #[inline]
    pub fn has_room(&mut self, class: Class, len: usize) -> bool {
        self.lanes.has_room(self.to, self.peer.lane, class, len)
    }

    /// Has the statistics name the link that the frames take now, which a failover may change.
    pub fn follow_failover(&mut self) {
        let lane = &mut self.peer.lane;
        if !lane.is_immediate() {
            lane.kind = self.lanes.kind(self.to).unwrap_or(lane.kind);
        }
    }

    /// The most that one frame takes of an operation whose sender can wait for its arrival.
    pub fn bulk_fragment(&mut self, operation: SlabKey) -> usize {
        let buffer = &self.operations[operation].buffer;
        let is_zero_copy = buffer.is_contiguous() && !self.lanes.stripes(self.to);
        (self.peer.protocols()).bulk_fragment(is_zero_copy)
    }

    /// Has `send` send `header` under the next number of its series, if it has one.
    #[inline(always)]
    fn numbered(
        &mut self,
        mut header: Header,
        send: impl FnOnce(&mut Self, &[u8]) -> bool,
    ) -> bool {
        let series = Series::of(header.kind());
        header.set_sequence(series.map_or(0, |series| self.peer.sequence(series)));
        let is_sent = send(self, &header);
        if is_sent && let Some(series) = series {
            self.peer.count_sent(series);
        }
        is_sent
    }

    /// Sends `header` and the `len` bytes that `fill` writes. False if there is no room.
    #[inline(always)]
    pub fn send_with(
        &mut self,
        class: Class,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        self.numbered(header, |out, header| {
            let total = header.len() + len;
            let sent = out.lanes.send(out.to, out.peer.lane, class, total, |room| {
                let (front, back) = room.split_at_mut(header.len());
                fill(back);
                front.copy_from_slice(header);
                total
            });
            sent.is_ok()
        })
    }

    /// Sends `header` and a payload that may be read until the frame has left. False if there is no room.
    #[inline]
    pub fn send_block(&mut self, class: Class, header: Header, payload: Block) -> bool {
        self.numbered(header, |out, header| {
            (out.lanes
                .send_zero_copy(out.to, out.peer.lane, class, header, payload))
            .is_ok()
        })
    }

    /// A shortcut for a data frame of a few cache lines, which a ring may refuse for any reason. Its header has
    /// two further `words`.
    #[inline(always)]
    pub fn send_to_ring(&mut self, kind: u8, words: [u64; 2], payload: &[u8]) -> bool {
        self.send_to_ring_with(kind, words, payload.len(), |room| copy_bytes(payload, room))
    }

    /// As that, for the `len` bytes of payload that `fill` writes.
    #[inline(always)]
    pub fn send_to_ring_with(
        &mut self,
        kind: u8,
        words: [u64; 2],
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        const HEADER: usize = 3 * WORD;
        let series = Series::of(kind).expect("such frames are numbered");
        let (first, len) = (first_word(kind, self.peer.sequence(series)), HEADER + len);
        let fill = |room: &mut [u8]| {
            fill(&mut room[HEADER..len]);
            write_words(&[first, words[0], words[1]], room);
            len
        };
        let is_sent = match len <= TINY_FRAME {
            true => self.lanes.link.send_tiny(self.to, fill),
            false => self.lanes.link.send_small(self.to, len, fill),
        };
        if is_sent {
            self.peer.count_sent(series);
        }
        is_sent
    }

    /// Sends a frame that has no payload. False if there is no room.
    pub fn send_bare(&mut self, class: Class, header: Header) -> bool {
        self.send_with(class, header, 0, |_| {})
    }

    /// Sends `header` and the start of `range` of an operation's buffer, once there is room for
    /// `room` bytes of payload. Returns how many bytes that was.
    pub fn send_payload(
        &mut self,
        class: Class,
        header: Header,
        operation: SlabKey,
        range: Range<usize>,
        room: usize,
    ) -> usize {
        let mut packed = range.len().min(room);
        let is_sent = self.numbered(header, |out, header| {
            let (to, lane, buffer) = (out.to, out.peer.lane, &mut out.operations[operation].buffer);
            if let Some(payload) = buffer.block(range.start..range.start + packed) {
                return (out.lanes.send_zero_copy(to, lane, class, header, payload)).is_ok();
            }
            // `range` may end inside an element, which a layout that keeps elements whole could
            // never pack, so the layout may run past it.
            let total = header.len() + room.min(buffer.len() - range.start);
            let sent = out.lanes.send(to, lane, class, total, |frame| {
                let (front, back) = frame.split_at_mut(header.len());
                packed = packed.min(buffer.pack(range.start, back));
                front.copy_from_slice(header);
                header.len() + packed
            });
            sent.is_ok()
        });
        assert!(is_sent, "the lane has room");
        self.hold_until_departure(operation);
        packed
    }

    /// Sends the queued control frames as far as there is room, and returns how many.
    pub fn send_control(&mut self) -> usize {
        let mut sent = 0;
        while let Some(&ControlFrame { header, settles }) = self.peer.control.front()
            && self.send_bare(Class::Control, header)
        {
            self.peer.control.pop_front();
            if let Settles::OnDeparture(operation, amount) | Settles::InAnyCase(operation, amount) =
                settles
            {
                self.hold_until_departure(operation);
                self.operations.settle(operation, amount);
            }
            sent += 1;
        }
        sent
    }

    /// Keeps an operation from ending until the frames so far have left.
    #[inline]
    pub fn hold_until_departure(&mut self, operation: SlabKey) {
        if !self.peer.lane.is_immediate()
            && let Some(active) = self.operations.active(operation)
        {
            active.holds += 1;
            (self.peer.departing).push_back((self.lanes.mark(self.to), operation));
        }
    }

    /// Undoes those holds whose frames have left, and returns how many.
    pub fn let_departed_go(&mut self) -> usize {
        if !self.peer.is_departing() {
            return 0;
        }
        let (released, departing) = (self.lanes.released(self.to), &mut self.peer.departing);
        let count = departing.partition_point(|&(mark, _)| mark <= released);
        for (_, operation) in departing.drain(..count) {
            self.operations.let_go(operation);
        }
        count
    }

    /// Has the link write what it has gathered. Returns whether anything left.
    pub fn transmit(&mut self) -> bool {
        !self.peer.lane.is_immediate() && self.lanes.transmit(self.to)
    }

    /// Whether frames need a further call to leave, or still use their operations' buffers.
    #[inline]
    pub fn is_gathering(&mut self) -> bool {
        !self.peer.lane.is_immediate()
            && (self.peer.is_departing() || self.lanes.released(self.to) < self.lanes.mark(self.to))
    }
}
