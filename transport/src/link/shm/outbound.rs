//! The rings that a worker writes, and its access to their readers' memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rucx_params::CopyMethod;

use super::bulk::{self, BulkWriter, Copied};
use super::cell::Cells;
use super::inbound::Moment;
use super::ring::{LINE, Memory, Writer, lines_for};
use super::segment::Segment;
use super::{cma, socket};
use crate::link::{Class, Denied, Full};
use crate::sys::Socket;
use crate::types::endpoint::Endpoint;
use crate::types::statistics::Choice;

/// How many lines ahead of a stream of short frames the writer takes ownership.
const WRITE_AHEAD: usize = 16;
/// The same for frames of several lines. Frames much longer than this gain nothing.
const FARTHEST_AHEAD: usize = 32;
const LONGEST_PREPARED: usize = FARTHEST_AHEAD * LINE;
/// A long frame that starts so soon after another finds its reader still copying that.
const FOLLOWING: Duration = Duration::from_nanos(500);

pub(super) struct Outgoing {
    writer: Writer<Segment>,
    /// Lines that data frames leave free.
    control_reserve: usize,
    pub socket: Socket,
    /// A send has found no room since the last sleep.
    was_full: bool,
    /// Where the writer stood when the peer was last heard.
    turn_start: u64,
    /// Whether few lines were written between the last two times.
    turn_was_short: bool,
    /// A frame since then was too long to gain by having its lines taken ahead.
    has_long_frame: bool,
    /// When the last frame ended that was long enough to have parts.
    last_in_parts: Option<Instant>,
    bulk: Box<BulkWriter>,
}

impl Outgoing {
    /// A message is often answered as the last one was. Taking its lines from the peer's cache
    /// while the message is handled keeps that wait out of the answer. The head's line comes
    /// last, because the peer polls it and soon takes it back. A long frame is left alone: its
    /// copy writes whole lines without reading them, which is quicker still.
    #[inline(always)]
    pub fn prepare_reply(&mut self, moment: Moment) {
        match moment {
            Moment::Arrived => {
                let position = self.writer.position();
                let turn = position - std::mem::replace(&mut self.turn_start, position);
                self.turn_was_short = turn <= WRITE_AHEAD as u64;
                if !std::mem::take(&mut self.has_long_frame) && turn > 1 {
                    (1..FARTHEST_AHEAD.min(turn as usize))
                        .for_each(|ahead| self.writer.prepare(ahead));
                }
            }
            Moment::Awaited if self.turn_was_short => self.writer.prepare(0),
            Moment::Awaited => {}
        }
    }

    /// Sends as many bytes as `fill` returns of `len`.
    #[inline(always)]
    pub fn pack(
        &mut self,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        self.has_long_frame |= len > LONGEST_PREPARED;
        let is_pushed = self.writer.push(
            bulk::room_for(len),
            class.reserve(self.control_reserve),
            #[inline(always)]
            |room, segment| match len {
                ..bulk::LEAST => fill(room),
                _ => self.bulk.pack(room, segment.report(), fill),
            },
        );
        self.conclude(is_pushed)
    }

    #[inline]
    pub fn copy(&mut self, header: &[u8], payload: &[u8]) -> Result<(), Full> {
        let (len, reserve) = (header.len() + payload.len(), self.control_reserve);
        let start = self.writer.position();
        self.has_long_frame |= len > LONGEST_PREPARED;
        let is_pushed = if len < bulk::LEAST {
            self.writer.push(len, reserve, |room, _| {
                // The header goes last, since the reader is polling its line.
                room[header.len()..].copy_from_slice(payload);
                room[..header.len()].copy_from_slice(header);
                len
            })
        } else {
            let mut frame = Copied::new(header, payload);
            // An answer to the peer reads no clock.
            let may_follow = frame.has_parts() && start > self.turn_start + 1;
            let follows = may_follow
                && self
                    .last_in_parts
                    .is_some_and(|end| end.elapsed() < FOLLOWING);
            let (span, part_lines) = (frame.span(), frame.part_lines(follows));
            let take_cell = |segment: &Segment| segment.cells().take(span);
            // With a cell it would need less, but a send must agree with `has_room`.
            let is_pushed = self.writer.has_room(bulk::room_for(len), reserve)
                && self.writer.push_in_parts(
                    (span, reserve),
                    part_lines,
                    take_cell,
                    |offset, part, is_cell, segment| {
                        self.bulk
                            .copy(&mut frame, (offset, part), is_cell, segment.report());
                    },
                );
            if may_follow && is_pushed {
                self.last_in_parts = Some(Instant::now());
            }
            is_pushed
        };
        self.write_ahead((self.writer.position() - start) as usize);
        self.conclude(is_pushed)
    }

    #[inline(always)]
    fn conclude(&mut self, is_pushed: bool) -> Result<(), Full> {
        if !is_pushed {
            self.was_full = true;
            return Err(Full);
        }
        if self.writer.memory().reader_asleep().take() {
            socket::nudge(&self.socket);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push_line(&mut self, fill: impl FnOnce(&mut [u8]) -> usize) -> bool {
        if self.segment().reader_asleep().is_set()
            || !self.writer.push_line(self.control_reserve, fill)
        {
            return false;
        }
        self.writer.prepare(WRITE_AHEAD);
        true
    }

    /// As [`Outgoing::pack`] for a data frame that has no note.
    #[inline(always)]
    pub fn push_small(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> usize) -> bool {
        let is_pushed = len < bulk::LEAST && self.pack(Class::Data, len, fill).is_ok();
        if is_pushed {
            self.write_ahead(lines_for(len));
        }
        is_pushed
    }

    /// Follows a frame of a few lines, and takes those of a later one like it. Outside a stream the reader
    /// would take them back before they are written.
    #[inline(always)]
    fn write_ahead(&self, lines: usize) {
        let earlier = self.writer.position() - self.turn_start - lines as u64;
        if lines <= FARTHEST_AHEAD + 4 && (!self.turn_was_short || earlier > WRITE_AHEAD as u64) {
            let first = (WRITE_AHEAD * lines).min(FARTHEST_AHEAD);
            for ahead in first..first + lines {
                self.writer.prepare(ahead);
            }
        }
    }

    #[inline]
    pub fn has_room(&mut self, class: Class, len: usize) -> bool {
        let reserve = class.reserve(self.control_reserve);
        let fits = self.writer.has_room(bulk::room_for(len), reserve);
        self.was_full |= !fits;
        fits
    }

    #[inline(always)]
    pub fn segment(&self) -> &Segment {
        self.writer.memory()
    }
}

#[derive(Default)]
struct Peer {
    ring: Option<Outgoing>,
    memory: cma::Access,
    /// Present while it has a ring in either direction.
    cells: Option<Arc<Cells>>,
    is_dropped: bool,
}

pub(super) struct Outbound {
    method: Option<CopyMethod>,
    peers: Vec<Peer>,
    /// Those with a ring. Most peers of a large job have none.
    readers: Vec<Endpoint>,
}

impl Outbound {
    /// With no `method`, each ring learns its own.
    pub fn new(method: Option<CopyMethod>) -> Self {
        Self {
            method,
            peers: Vec::new(),
            readers: Vec::new(),
        }
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        let rings = self.readers.iter().filter_map(|&peer| self.get(peer));
        rings.flat_map(|ring| ring.bulk.choices())
    }

    pub fn insert(&mut self, peer: Endpoint, segment: Segment, socket: Socket) {
        self.readers.push(peer);
        self.peer(peer).ring = Some(Outgoing {
            control_reserve: segment.lines() / 16,
            bulk: Box::new(BulkWriter::new(self.method, segment.lines() * LINE)),
            writer: Writer::new(segment),
            socket,
            was_full: false,
            turn_start: 0,
            turn_was_short: true,
            has_long_frame: false,
            last_in_parts: None,
        });
    }

    pub fn remove(&mut self, peer: Endpoint) -> Option<Outgoing> {
        self.readers.retain(|&reader| reader != peer);
        let peer = self.peer(peer);
        (peer.cells, peer.is_dropped) = (None, true);
        peer.ring.take()
    }

    /// Follows [`Outbound::remove`].
    pub fn forget(&mut self, peer: Endpoint) {
        *self.peer(peer) = Peer::default();
    }

    pub fn has_dropped(&mut self, peer: Endpoint) -> bool {
        self.peer(peer).is_dropped
    }

    pub fn ring_count(&self) -> usize {
        self.readers.len()
    }

    pub fn get(&self, peer: Endpoint) -> Option<&Outgoing> {
        self.peers.get(peer.index())?.ring.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, peer: Endpoint) -> Option<&mut Outgoing> {
        self.peers.get_mut(peer.index())?.ring.as_mut()
    }

    pub fn memory(&mut self, peer: Endpoint) -> &mut cma::Access {
        &mut self.peer(peer).memory
    }

    pub fn cells(&mut self, peer: Endpoint) -> Arc<Cells> {
        self.peer(peer).cells.get_or_insert_default().clone()
    }

    pub fn write_memory(
        &mut self,
        peer: Endpoint,
        address: u64,
        from: &[u8],
    ) -> Result<(), Denied> {
        let Peer { ring, memory, .. } = self.peer(peer);
        // Once the peer has ended, its process id may be another's.
        let ring = (ring.as_ref()).filter(|ring| !socket::has_hung_up(&ring.socket));
        ring.ok_or(Denied)?
            .segment()
            .gate()
            .pass(|| memory.write(address, from))
    }

    /// Asks the readers of full rings for a wake-up when they make room, or takes that back.
    pub fn set_asleep(&mut self, asleep: bool) {
        self.for_full_rings(|ring| {
            ring.segment().writer_asleep().set(asleep);
            ring.was_full = asleep;
        });
    }

    /// Whether a ring that was full has been given room.
    pub fn has_new_room(&mut self) -> bool {
        let mut has_room = false;
        self.for_full_rings(|ring| has_room |= ring.writer.look_for_room());
        has_room
    }

    fn peer(&mut self, peer: Endpoint) -> &mut Peer {
        if self.peers.len() <= peer.index() {
            self.peers.resize_with(peer.index() + 1, Peer::default);
        }
        &mut self.peers[peer.index()]
    }

    fn for_full_rings(&mut self, mut visit: impl FnMut(&mut Outgoing)) {
        for peer in &self.readers {
            match &mut self.peers[peer.index()].ring {
                Some(ring) if ring.was_full => visit(ring),
                _ => {}
            }
        }
    }
}
