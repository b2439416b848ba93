//! Writing each peer's queued work to the link.

use std::ops::Range;

use super::frame::Frame;
use super::peer::{ControlFrame, Path, Turn, Watch};
use super::select::{ProtocolTable, Tuning};
use super::{Engine, State};
use crate::link::{Class, Links};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// Data frames for one peer before the other peers, and arriving frames, get their turn.
const BURST: usize = 64;

/// What an attempt to move a queue gave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Moved,
    /// The queue is empty or waits for the peer's word.
    Idle,
    NoRoom,
}

impl State {
    #[inline]
    pub(super) fn mark_busy(&mut self, to: Endpoint) {
        if !std::mem::replace(&mut self.peers[to.index()].is_busy, true) {
            self.busy.push(to);
        }
    }

    /// Queues a control frame. If it can never leave, what it settles counts as done.
    pub(super) fn notify(&mut self, to: Endpoint, frame: Frame, settles: Option<(SlabKey, usize)>) {
        let peer = &mut self.peers[to.index()];
        if peer.failure().is_none() {
            peer.notices.push_back(ControlFrame { frame, settles });
            self.mark_busy(to);
        } else if let Some((operation, amount)) = settles {
            self.operations.settle(operation, amount);
        }
    }
}

impl<L: Links> Engine<L> {
    #[inline(never)]
    pub(super) fn serve_busy_peers(&mut self) -> usize {
        self.sever();
        let (mut steps, mut index) = (0, 0);
        while let Some(&to) = self.state.busy.get(index) {
            steps += self.send_queued(to);
            if self.pull(to) == Step::Moved {
                steps += 1 + self.send_notices(to);
            }
            let is_gathering = self.is_gathering(to);
            let peer = &mut self.state.peers[to.index()];
            peer.is_busy = is_gathering || peer.has_work();
            if peer.is_busy {
                index += 1;
            } else {
                self.state.busy.swap_remove(index);
            }
        }
        steps
    }

    /// Whether frames for the peer need a further call, or still use their operations' buffers.
    #[inline]
    pub(super) fn is_gathering(&mut self, to: Endpoint) -> bool {
        let peer = &self.state.peers[to.index()];
        !peer.lane.is_immediate()
            && (!peer.departing.is_empty() || self.lanes.released(to) < self.lanes.mark(to))
    }

    /// Sends what is queued for a peer, as far as the link has room. Returns how much happened.
    pub(super) fn send_queued(&mut self, to: Endpoint) -> usize {
        let mut steps = self.write_queues(to);
        if !self.state.peers[to.index()].lane.is_immediate() {
            steps += usize::from(self.lanes.transmit(to));
            steps += self.let_departed_go(to);
        }
        steps
    }

    /// As [`Engine::send_queued`], but lets the link gather the frames with those of the next calls.
    pub(super) fn feed(&mut self, to: Endpoint) {
        self.write_queues(to);
        self.let_departed_go(to);
    }

    fn write_queues(&mut self, to: Endpoint) -> usize {
        if !self.open_path(to) {
            return 0;
        }
        let lane = &mut self.state.peers[to.index()].lane;
        if !lane.is_immediate() {
            lane.kind = self.lanes.kind(to).unwrap_or(lane.kind);
        }
        if self.state.is_restricted {
            return self.send_data(to);
        }
        self.accept_offers(to);
        let mut steps = self.send_notices(to);
        if self.state.peers[to.index()].has_data_to_send() {
            steps += self.send_data(to);
            steps += self.send_notices(to);
        }
        let peer = &mut self.state.peers[to.index()];
        peer.short_limit = match peer.has_data_to_send() {
            true => 0,
            false => peer.table.short_limit(),
        };
        steps
    }

    /// Keeps an operation from ending until the frames so far have left.
    #[inline]
    pub(super) fn hold_until_departure(&mut self, to: Endpoint, operation: SlabKey) {
        let peer = &mut self.state.peers[to.index()];
        if !peer.lane.is_immediate()
            && let Some(active) = self.state.operations.active(operation)
        {
            active.holds += 1;
            peer.departing.push_back((self.lanes.mark(to), operation));
        }
    }

    fn let_departed_go(&mut self, to: Endpoint) -> usize {
        let departing = &mut self.state.peers[to.index()].departing;
        // Ending an operation drops its layout.
        if departing.is_empty() || self.state.is_restricted {
            return 0;
        }
        let released = self.lanes.released(to);
        let count = departing.partition_point(|&(mark, _)| mark <= released);
        departing
            .drain(..count)
            .for_each(|(_, operation)| self.state.operations.let_go(operation));
        count
    }

    /// The queues take strict turns: a frame that found no room keeps its turn, or shorter ones
    /// could take every gap.
    fn send_data(&mut self, to: Endpoint) -> usize {
        const QUEUES: usize = 5;
        let (mut steps, mut idle_turns) = (0, 0);
        let moves_messages = !self.state.is_restricted;
        while steps < BURST && idle_turns < QUEUES {
            let peer = &self.state.peers[to.index()];
            let turn = peer.turn;
            let (step, next) = match turn {
                Turn::Send if moves_messages => (self.send_next(to), Turn::Push),
                Turn::Push if moves_messages => (self.push(to), Turn::Access),
                Turn::Send => (Step::Idle, Turn::Push),
                Turn::Push => (Step::Idle, Turn::Access),
                Turn::Access => (self.send_access(to), Turn::Reply),
                Turn::Reply => (self.send_answer(to), Turn::Stream),
                Turn::Stream if moves_messages => (self.write_next(to), Turn::Send),
                Turn::Stream => (Step::Idle, Turn::Send),
            };
            let peer = &mut self.state.peers[to.index()];
            match step {
                Step::Moved => (steps, idle_turns) = (steps + 1, 0),
                Step::Idle => idle_turns += 1,
                // A receiver that has stopped reading leaves no gaps, but its memory may be open.
                Step::NoRoom
                    if moves_messages
                        && turn != Turn::Push
                        && peer.pushes.watch == Watch::Stalled =>
                {
                    return steps + usize::from(self.push(to) == Step::Moved);
                }
                Step::NoRoom => break,
            }
            peer.turn = next;
            if !peer.has_data_to_send() {
                peer.turn = Turn::Send;
                break;
            }
        }
        steps
    }

    pub(super) fn open_path(&mut self, to: Endpoint) -> bool {
        let peer = &mut self.state.peers[to.index()];
        if let Path::Unopened = peer.path {
            match self.lanes.connect(to, &peer.address) {
                Ok(route) => {
                    peer.table = ProtocolTable::new(&Tuning::new(&self.state.config), &route);
                    (peer.lane, peer.path) = (route.lane, Path::Open);
                }
                // Closing would end messages too. The program's next call gets the same answer.
                Err(_) if self.state.is_restricted => return false,
                Err(cause) => {
                    let peer = peer.address.label.clone();
                    self.state
                        .close_path(to, Error::Unreachable { peer, cause });
                }
            }
        }
        self.state.peers[to.index()].failure().is_none()
    }

    #[inline]
    pub(super) fn has_room(&mut self, to: Endpoint, class: Class, len: usize) -> bool {
        self.lanes
            .has_room(to, self.state.peers[to.index()].lane, class, len)
    }

    /// The most that one frame takes of an operation whose sender can wait for its arrival.
    pub(super) fn bulk_fragment(&mut self, to: Endpoint, operation: SlabKey) -> usize {
        let is_contiguous = self.state.operations.table[operation]
            .buffer
            .is_contiguous();
        let is_zero_copy = is_contiguous && !self.lanes.stripes(to);
        self.state.peers[to.index()]
            .table
            .bulk_fragment(is_zero_copy)
    }

    /// Sends a frame that has no payload. False if there is no room.
    pub(super) fn send_bare(
        &mut self,
        to: Endpoint,
        class: Class,
        frame: &Frame,
        sequence: u32,
    ) -> bool {
        let header = frame.header(sequence);
        let fill = |room: &mut [u8]| {
            room.copy_from_slice(&header);
            header.len()
        };
        self.lanes
            .send(
                to,
                self.state.peers[to.index()].lane,
                class,
                header.len(),
                fill,
            )
            .is_ok()
    }

    /// Sends `header` and the start of `range` of a send's buffer, once there is room for `room`
    /// bytes of payload. Returns how many bytes that was.
    pub(super) fn send_payload(
        &mut self,
        to: Endpoint,
        class: Class,
        header: &[u8],
        send: SlabKey,
        range: Range<usize>,
        room: usize,
    ) -> usize {
        let (buffer, lane) = (
            &mut self.state.operations.table[send].buffer,
            self.state.peers[to.index()].lane,
        );
        let mut packed = range.len().min(room);
        let sent = match buffer.block(range.start..range.start + packed) {
            Some(payload) => self.lanes.send_zero_copy(to, lane, class, header, payload),
            None => {
                // `range` may end inside an element, which a layout that keeps elements whole could
                // never pack, so the layout may run past it.
                let room = room.min(buffer.len() - range.start);
                self.lanes
                    .send(to, lane, class, header.len() + room, |frame| {
                        let (front, back) = frame.split_at_mut(header.len());
                        packed = packed.min(buffer.pack(range.start, back));
                        front.copy_from_slice(header);
                        header.len() + packed
                    })
            }
        };
        sent.expect("the lane has room");
        self.hold_until_departure(to, send);
        packed
    }

    pub(super) fn send_notices(&mut self, to: Endpoint) -> usize {
        let mut sent = 0;
        while let Some(notice) = self.state.peers[to.index()].notices.pop_front() {
            if !self.send_bare(to, Class::Control, &notice.frame, 0) {
                self.state.peers[to.index()].notices.push_front(notice);
                break;
            }
            if let Some((operation, amount)) = notice.settles {
                self.hold_until_departure(to, operation);
                self.state.operations.settle(operation, amount);
            }
            sent += 1;
        }
        sent
    }
}
