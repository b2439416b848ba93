//! The rings that a worker reads, polled so that the cost follows the active ones.

use rucx_params::LinkKind;

use super::bulk::{self, BulkReader};
use super::ring::{Popped, Reader};
use super::segment::Segment;
use super::socket;
use crate::link::{Burst, FULL_ROUND, Flow, Inbox, Lane};
use crate::sys::Socket;
use crate::types::endpoint::Endpoint;

pub(super) const LANE: Lane = Lane::immediate(LinkKind::Shm);
/// Once a ring has given this many frames, the others get their turn.
const BURST: usize = 64;
/// This few rings cost less to poll than to sort.
const ALWAYS_ACTIVE: usize = 2;
/// Reviews without a frame after which a ring counts as quiet.
const QUIET_AFTER: u8 = 8;
const ABSENT: u32 = u32::MAX;

pub(super) struct Incoming {
    reader: Reader<Segment>,
    bulk: BulkReader,
    peer: Endpoint,
    pub socket: Socket,
    reviewed_at: u64,
    silent_reviews: u8,
}

impl Incoming {
    pub fn segment(&self) -> &Segment {
        self.reader.memory()
    }

    #[inline(always)]
    fn deliver_one(&mut self, inbox: &mut impl Inbox) -> Option<Flow> {
        let peer = self.peer;
        match self.reader.pop_line(
            #[inline(always)]
            |frame| inbox.frame(peer, LANE, frame),
        ) {
            Some(popped) => Some(self.announce_room(popped)),
            None => self.deliver_any(inbox),
        }
    }

    #[inline(never)]
    fn deliver_any(&mut self, inbox: &mut impl Inbox) -> Option<Flow> {
        let (origin, has_new_part) = ((self.peer, LANE), self.reader.has_new_part());
        if has_new_part && let Some(flow) = self.deliver_parts(inbox) {
            return Some(flow);
        }
        let popped = self.reader.pop(
            #[inline(always)]
            |room, segment| self.bulk.deliver(room, segment.report(), inbox, origin),
        );
        match popped {
            Some(popped) => Some(self.announce_room(popped)),
            None => has_new_part.then_some(Flow::Continue),
        }
    }

    #[inline(never)]
    fn deliver_parts(&mut self, inbox: &mut impl Inbox) -> Option<Flow> {
        let flow = self
            .bulk
            .take_parts(&mut self.reader, inbox, (self.peer, LANE))?;
        self.bulk.let_go(self.reader.memory().report());
        let popped = self.reader.pass(flow);
        Some(self.announce_room(popped))
    }

    #[inline(always)]
    fn announce_room<R>(&self, popped: Popped<R>) -> R {
        if popped.made_room && self.segment().writer_asleep().take() {
            socket::nudge(&self.socket);
        }
        popped.result
    }

    /// Delivers the frames that follow one which did not stop the poll, and counts them.
    #[inline(never)]
    fn deliver_more(&mut self, inbox: &mut impl Inbox) -> (usize, Flow) {
        let (mut frames, mut bursts_pay) = (0, true);
        while frames < BURST && !self.reader.is_empty() {
            // The cell that it may have brought should be written while it is warm.
            if self.bulk.take_last_len() >= self.segment().long_frame() {
                return (frames + FULL_ROUND, Flow::Continue);
            }
            if bursts_pay {
                let (taken, flow) = inbox.burst(self.peer, LANE, self);
                (frames, bursts_pay) = (frames + taken, taken > 0);
                if flow == Flow::Stop {
                    return (frames, flow);
                }
            }
            match self.deliver_one(inbox) {
                None => break,
                Some(Flow::Continue) => frames += 1,
                Some(Flow::Stop) => return (frames + 1, Flow::Stop),
            }
        }
        (frames, Flow::Continue)
    }

    pub fn deliver_all(&mut self, inbox: &mut impl Inbox) {
        while self.deliver_one(inbox).is_some() {}
    }
}

impl Burst for Incoming {
    #[inline(always)]
    fn take_while(&mut self, take: impl FnMut(&[u8]) -> bool) -> usize {
        let popped = self.reader.pop_short(BURST, bulk::LEAST, take);
        self.announce_room(popped)
    }
}

/// When a poll tells of a peer's frames.
#[derive(Clone, Copy)]
pub(super) enum Moment {
    /// The first is about to be handled.
    Arrived,
    /// The one that the caller was waiting for has been handled.
    Awaited,
}

/// Every poll reads the active rings and glances at one quiet ring.
#[derive(Default)]
pub(super) struct Inbound {
    /// The active rings come first.
    rings: Vec<Incoming>,
    active: usize,
    /// Each endpoint's index in `rings`.
    places: Vec<u32>,
    next_active: usize,
    next_quiet: usize,
}

impl Inbound {
    pub fn insert(&mut self, peer: Endpoint, segment: Segment, socket: Socket) {
        if self.places.len() <= peer.index() {
            self.places.resize(peer.index() + 1, ABSENT);
        }
        self.places[peer.index()] = self.rings.len() as u32;
        self.rings.push(Incoming {
            reader: Reader::new(segment),
            bulk: BulkReader::default(),
            peer,
            socket,
            reviewed_at: 0,
            silent_reviews: 0,
        });
        self.activate(peer);
    }

    pub fn remove(&mut self, peer: Endpoint) -> Option<Incoming> {
        let mut place = self.place(peer)?;
        if place < self.active {
            self.active -= 1;
            self.swap(place, self.active);
            place = self.active;
        }
        self.swap(place, self.rings.len() - 1);
        self.places[peer.index()] = ABSENT;
        self.rings.pop()
    }

    pub fn is_unused(&self) -> bool {
        self.rings.is_empty()
    }

    pub fn get(&self, peer: Endpoint) -> Option<&Incoming> {
        self.place(peer).map(|place| &self.rings[place])
    }

    #[inline(always)]
    fn place(&self, peer: Endpoint) -> Option<usize> {
        let place = *self.places.get(peer.index())?;
        (place != ABSENT).then_some(place as usize)
    }

    fn swap(&mut self, first: usize, second: usize) {
        self.rings.swap(first, second);
        for place in [first, second] {
            self.places[self.rings[place].peer.index()] = place as u32;
        }
    }

    /// The place of the peer's ring, if that is a quiet one.
    #[inline(always)]
    pub fn quiet_place(&self, peer: Endpoint) -> Option<usize> {
        if self.active == self.rings.len() {
            return None;
        }
        self.place(peer).filter(|&place| place >= self.active)
    }

    #[inline(always)]
    pub fn activate(&mut self, peer: Endpoint) {
        if let Some(place) = self.quiet_place(peer) {
            self.promote(place);
        }
    }

    #[inline(never)]
    fn promote(&mut self, place: usize) {
        self.rings[place].silent_reviews = 0;
        self.swap(place, self.active);
        self.active += 1;
    }

    #[inline(always)]
    pub fn poll(
        &mut self,
        inbox: &mut impl Inbox,
        mut heard: impl FnMut(Endpoint, Moment),
    ) -> usize {
        if self.active < self.rings.len() && !self.has_passed_empty_ring() {
            self.promote(self.next_quiet);
        }
        let mut frames = 0;
        let rings = &mut self.rings[..self.active];
        for _ in 0..rings.len() {
            // The start rotates, so that a peer whose frames stop the poll starves no other.
            self.next_active = if self.next_active + 1 < rings.len() {
                self.next_active + 1
            } else {
                0
            };
            let ring = &mut rings[self.next_active];
            if ring.reader.is_empty() {
                continue;
            }
            heard(ring.peer, Moment::Arrived);
            let (more, flow) = match ring.deliver_one(inbox) {
                // A filler came before its frame, or the frame has no new part.
                None => continue,
                Some(Flow::Continue) => ring.deliver_more(inbox),
                Some(Flow::Stop) => (0, Flow::Stop),
            };
            frames += 1 + more;
            if flow == Flow::Stop {
                heard(ring.peer, Moment::Awaited);
                break;
            }
        }
        frames
    }

    /// Looks where a poll would, and returns whether all those rings are empty.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        for ring in &self.rings[..self.active] {
            if !ring.reader.is_empty() {
                return false;
            }
        }
        self.active == self.rings.len() || self.has_passed_empty_ring()
    }

    /// Moves on from the quiet ring whose turn it is, unless that holds a frame. There must be one.
    #[inline(always)]
    fn has_passed_empty_ring(&mut self) -> bool {
        if !(self.active..self.rings.len()).contains(&self.next_quiet) {
            self.next_quiet = self.active;
        }
        let is_empty = self.rings[self.next_quiet].reader.is_empty();
        self.next_quiet += usize::from(is_empty);
        is_empty
    }

    /// Demotes the rings that have stayed silent, and promotes every ring that holds a frame.
    pub fn review(&mut self) {
        for place in (0..self.active).rev() {
            let ring = &mut self.rings[place];
            let position = ring.reader.position();
            let silent = std::mem::replace(&mut ring.reviewed_at, position) == position;
            ring.silent_reviews = if silent {
                ring.silent_reviews.saturating_add(1)
            } else {
                0
            };
            if ring.silent_reviews >= QUIET_AFTER && self.active > ALWAYS_ACTIVE {
                self.active -= 1;
                self.swap(place, self.active);
            }
        }
        self.promote_waiting();
    }

    pub fn promote_waiting(&mut self) {
        for place in self.active..self.rings.len() {
            if !self.rings[place].reader.is_empty() {
                self.promote(place);
            }
        }
    }

    pub fn set_asleep(&self, asleep: bool) {
        (self.rings.iter()).for_each(|ring| ring.segment().reader_asleep().set(asleep));
    }

    pub fn has_news(&self) -> bool {
        self.rings.iter().any(|ring| ring.reader.has_news())
    }
}
