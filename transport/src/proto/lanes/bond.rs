//! The lanes to one peer, used as one.
//!
//! With a single lane a frame goes as it is. With several, each frame is wrapped and kept until it
//! is acknowledged, and what a failed lane held is sent again on the others.

use std::collections::VecDeque;
use std::time::Duration;

use rucx_params::LinkKind;

use super::rail::{self, Rail};
use super::receipts::Receipts;
use super::speed::Speed;
use super::wire::{self, WRAPPER, Wrapper};
use crate::datatype::Block;
use crate::link::{Buffered, Class, FRAME_HEAD, Full, Lane, LaneState, LaneStatus};
use crate::types::endpoint::Endpoint;

/// How far the sender may get ahead of its oldest frame that is not acknowledged. The receiver may
/// have to keep as much, until that frame comes.
pub(in crate::proto) const MAX_BACKLOG: usize = 32 << 20;
/// What the bookkeeping of a kept frame counts as.
const ENTRY_COST: usize = 128;
/// Room for so many frames stays when a bond shrinks.
const KEPT_ENTRIES: usize = 64;
/// A data frame from this length on is worth the slower lanes' help.
const LEAST_STRIPED: usize = 1024;
/// What a bulk frame counts as when its rail is chosen: the usual length of one that is striped.
const BULK_WEIGHT: usize = 64 << 10;
/// This much is acknowledged at once, since the sender's window may be filling.
const ACKNOWLEDGE_AFTER: usize = 64 << 10;

/// How long a rail waits for an acknowledgement before it is tested.
const PING_AFTER: Duration = Duration::from_millis(500);

/// The copy of a frame. A long payload stays in its owner's buffer.
struct Kept {
    serial: u64,
    bytes: Vec<u8>,
    payload: Option<Block>,
    class: Class,
}

impl Kept {
    fn len(&self) -> usize {
        self.bytes.len() + self.payload.map_or(0, Block::len)
    }

    fn is_striped(&self) -> bool {
        is_striped(self.class, self.len())
    }
}

fn is_striped(class: Class, len: usize) -> bool {
    class == Class::Bulk || (class == Class::Data && len >= LEAST_STRIPED)
}

/// A frame that has not left, or is not acknowledged.
struct Entry {
    /// The rail and its mark, while the frame may lie in that rail's link.
    queued: Option<(usize, u64)>,
    kept: Option<Kept>,
    cost: usize,
}

/// What a change of the lanes means.
pub(super) enum Verdict {
    /// The lanes that have just failed, with the causes.
    Usable(Vec<(LaneStatus, String)>),
    Lost(String),
}

#[derive(Default)]
pub(super) struct Bond {
    rails: Vec<Rail>,
    keeps_copies: bool,
    /// The rail of short frames. They keep their order on it, which spares the receiver work.
    preferred: usize,
    ledger: VecDeque<Entry>,
    first_entry: u64,
    /// The entries before this number have left, and no longer need their owners' buffers.
    released: u64,
    backlog: usize,
    next_serial: u64,
    /// Entries whose lane has failed.
    orphans: VecDeque<u64>,
    pub receipts: Receipts,
    /// Whether it is in `Lanes::active`.
    pub is_active: bool,
}

impl Bond {
    pub fn kind(&self) -> Option<LinkKind> {
        Some(self.rails.get(self.preferred)?.status.lane.kind)
    }

    /// Frames fill several lanes evenly only if they are not too long.
    pub fn stripes(&self) -> bool {
        self.keeps_copies
    }

    pub fn has_hung_up(&self) -> bool {
        let is_in = |state| self.rails.iter().any(|rail| rail.status.state == state);
        is_in(LaneState::Ending) && !self.rails.iter().any(Rail::is_up)
    }

    /// Follows the lanes as they open, fail and return.
    pub fn update(&mut self, lanes: Vec<LaneStatus>) -> Verdict {
        let (mut failed, mut is_broken) = (Vec::new(), false);
        let best = rail::best_rate(&self.rails, Rail::is_up);
        for (index, status) in lanes.into_iter().enumerate() {
            if index == self.rails.len() {
                self.rails.push(Rail::opening(&status));
            }
            let before = std::mem::replace(&mut self.rails[index].status, status).state;
            if before != self.rails[index].status.state {
                if matches!(before, LaneState::Up(_)) {
                    self.evacuate(index);
                }
                let rail = &mut self.rails[index];
                rail.was_up |= rail.is_up();
                rail.speed = Speed::guess(best);
                if let (LaneState::Up(_) | LaneState::Ending, LaneState::Absent(cause)) =
                    (&before, &rail.status.state)
                {
                    failed.push((rail.status.clone(), cause.clone()));
                }
                // A hang-up is given its time, so that the launcher can name the cause first.
                is_broken |= rail.last_plain.is_some() && rail.status.state != LaneState::Ending;
            }
        }
        self.keeps_copies = self.rails.iter().filter(|rail| rail.may_carry()).count() > 1;
        rail::choose_link(&mut self.rails);
        let is_in_use = |rail: &Rail| rail.is_in_use;
        if !self.rails.get(self.preferred).is_some_and(is_in_use) {
            self.preferred = self.rails.iter().position(is_in_use).unwrap_or(0);
        }
        let is_absent = |rail: &Rail| matches!(rail.status.state, LaneState::Absent(_));
        if is_broken || self.rails.iter().all(is_absent) {
            return Verdict::Lost(rail::describe_loss(&self.rails));
        }
        if !self.rails.iter().any(Rail::is_up) {
            failed.clear();
        }
        Verdict::Usable(failed)
    }

    /// The link has dropped all that the rail held.
    fn evacuate(&mut self, index: usize) {
        let rail = &mut self.rails[index];
        rail.first_ticket += rail.held.len() as u64;
        self.orphans.extend(rail.held.drain(..));
        self.orphans.make_contiguous().sort_unstable();
        (rail.held_bytes, rail.held_striped, rail.owed) = (0, 0, None);
        let is_queued = |entry: &&mut Entry| entry.queued.is_some_and(|(rail, _)| rail == index);
        for entry in self.ledger.iter_mut().filter(is_queued) {
            // The mark belongs to a connection that is gone. The frame leaves only if it is sent again.
            let was_acknowledged = entry.cost > 0 && entry.kept.is_none();
            entry.queued = (!was_acknowledged).then_some((index, u64::MAX));
        }
    }

    /// The rail on which a frame would arrive soonest, if that has room. Waiting for it is better
    /// than taking a slower one.
    #[inline]
    fn choose(
        &self,
        link: &mut impl Buffered,
        to: Endpoint,
        class: Class,
        len: usize,
    ) -> Option<usize> {
        let mut index = self.preferred;
        if self.keeps_copies && is_striped(class, len) {
            // A fragment may turn out shorter than the room that was asked for, and must get the same rail.
            let weight = if class == Class::Bulk {
                BULK_WEIGHT
            } else {
                len
            };
            let arrival = |rail: &Rail| (rail.held_bytes + weight) as f64 / rail.speed.rate();
            let up = self
                .rails
                .iter()
                .enumerate()
                .filter(|(_, rail)| rail.is_in_use);
            index = up.min_by(|a, b| arrival(a.1).total_cmp(&arrival(b.1)))?.0;
        }
        let rail = self.rails.get(index).filter(|rail| rail.is_in_use)?;
        let fits =
            !self.keeps_copies || class == Class::Control || rail.held_bytes < rail.speed.window();
        (fits && link.has_room(to, rail.status.lane, class, WRAPPER + len)).then_some(index)
    }

    #[inline]
    pub fn rail_with_room(
        &self,
        link: &mut impl Buffered,
        to: Endpoint,
        class: Class,
        len: usize,
    ) -> Option<usize> {
        let may_add = match class {
            Class::Control => self.backlog < MAX_BACKLOG + MAX_BACKLOG / 8,
            _ => self.backlog < MAX_BACKLOG && self.orphans.is_empty(),
        };
        self.choose(link, to, class, len).filter(|_| may_add)
    }

    #[inline]
    pub fn send(
        &mut self,
        link: &mut impl Buffered,
        to: Endpoint,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        let index = self.rail_with_room(link, to, class, len).ok_or(Full)?;
        if self.keeps_copies {
            let mut bytes = vec![0; len];
            let used = fill(&mut bytes);
            bytes.truncate(used);
            self.keep(link, to, index, bytes, None, class);
        } else {
            link.send(to, self.rails[index].status.lane, class, len, fill)?;
            self.note_plain(link, to, index, len);
        }
        Ok(())
    }

    pub fn send_zero_copy(
        &mut self,
        link: &mut impl Buffered,
        to: Endpoint,
        class: Class,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let len = header.len() + payload.len();
        let index = self.rail_with_room(link, to, class, len).ok_or(Full)?;
        match class {
            _ if !self.keeps_copies => {
                link.send_zero_copy(to, self.rails[index].status.lane, header, payload)?;
                self.note_plain(link, to, index, len);
            }
            Class::Bulk => self.keep(link, to, index, header.to_vec(), Some(payload), class),
            _ => {
                let copy = [header, payload.bytes()].concat();
                self.keep(link, to, index, copy, None, class);
            }
        }
        Ok(())
    }

    #[inline]
    fn note_plain(&mut self, link: &impl Buffered, to: Endpoint, index: usize, len: usize) {
        let (number, rail) = (self.mark(), &mut self.rails[index]);
        rail.last_plain = Some(number);
        rail.sent_bytes += len as u64;
        let queued = Some((index, link.marks(to, rail.status.lane).accepted));
        self.ledger.push_back(Entry {
            queued,
            kept: None,
            cost: 0,
        });
    }

    fn keep(
        &mut self,
        link: &mut impl Buffered,
        to: Endpoint,
        index: usize,
        bytes: Vec<u8>,
        payload: Option<Block>,
        class: Class,
    ) {
        let kept = Kept {
            serial: self.next_serial,
            bytes,
            payload,
            class,
        };
        let cost = kept.len() + ENTRY_COST;
        self.next_serial += 1;
        self.backlog += cost;
        self.ledger.push_back(Entry {
            queued: None,
            kept: Some(kept),
            cost,
        });
        self.send_kept(link, to, index, self.mark() - 1);
    }

    /// Gives a kept frame to a rail that has room for it.
    fn send_kept(&mut self, link: &mut impl Buffered, to: Endpoint, index: usize, number: u64) {
        let entry = &mut self.ledger[(number - self.first_entry) as usize];
        let kept = entry.kept.as_ref().expect("it is not acknowledged");
        let rail = &mut self.rails[index];
        let lane = rail.status.lane;
        let ticket = rail.first_ticket + rail.held.len() as u64;
        let wrapper = Wrapper {
            ticket,
            serial: kept.serial,
            is_urgent: kept.is_striped(),
        }
        .encode();
        let len = WRAPPER + kept.bytes.len();
        let fill = |room: &mut [u8]| {
            room[..WRAPPER].copy_from_slice(&wrapper);
            room[WRAPPER..len].copy_from_slice(&kept.bytes);
            len
        };
        let sent = match kept.payload {
            None => link.send(to, lane, kept.class, len, fill),
            Some(payload) => {
                let mut header = [0; FRAME_HEAD];
                fill(&mut header);
                link.send_zero_copy(to, lane, &header[..len], payload)
            }
        };
        sent.expect("the lane has room");
        entry.queued = Some((index, link.marks(to, lane).accepted));
        rail.held.push_back(number);
        rail.held_bytes += entry.cost;
        rail.held_striped += usize::from(kept.is_striped());
        rail.sent_bytes += kept.len() as u64;
    }

    pub fn acknowledged(&mut self, lane: Lane, ticket: u64) {
        let Some(rail) = self.rails.iter_mut().find(|rail| rail.status.lane == lane) else {
            return;
        };
        while rail.first_ticket <= ticket
            && let Some(&number) = rail.held.front()
        {
            let entry = &mut self.ledger[(number - self.first_entry) as usize];
            let kept = entry.kept.take().expect("it was not acknowledged before");
            rail.held.pop_front();
            rail.first_ticket += 1;
            rail.held_bytes -= entry.cost;
            if kept.is_striped() {
                rail.held_striped -= 1;
                rail.delivered += kept.len();
            }
            // The lane keeps order, so whatever it carried before has arrived too.
            rail.last_plain = rail.last_plain.filter(|&plain| plain > number);
            rail.waited = Duration::ZERO;
        }
    }

    /// Notes a wrapped frame's arrival. Returns whether its acknowledgement should leave at once.
    pub fn owe(&mut self, lane: Lane, wrapper: Wrapper, len: usize) -> bool {
        let Some(rail) = self.rails.iter_mut().find(|rail| rail.status.lane == lane) else {
            return false;
        };
        let bytes = rail.owed.map_or(0, |(_, bytes)| bytes) + len + ENTRY_COST;
        rail.owed = Some((wrapper.ticket, bytes));
        wrapper.is_urgent || bytes >= ACKNOWLEDGE_AFTER
    }

    pub fn acknowledge(&mut self, link: &mut impl Buffered, to: Endpoint) {
        for rail in &mut self.rails {
            let Some((ticket, _)) = rail.owed else {
                continue;
            };
            let frame = wire::acknowledgement(ticket);
            if link.send_control(to, rail.status.lane, &frame).is_ok() {
                rail.owed = None;
            }
        }
    }

    /// A link notices a cut soon only if it has something to send, and all that a rail may be waiting
    /// for is an acknowledgement. And a rail that has carried plain frames cannot be replaced until
    /// one comes. `time` has passed since the last call.
    pub fn ping(&mut self, link: &mut impl Buffered, to: Endpoint, time: Duration) {
        for index in 0..self.rails.len() {
            let rail = &mut self.rails[index];
            let lane = rail.status.lane;
            if !rail.is_up() || !link.has_room(to, lane, Class::Control, WRAPPER + wire::PING.len())
            {
                continue;
            }
            if !rail.held.is_empty() {
                rail.waited += time;
                // A link's own probes, unlike frames, spend no credit of a peer that computes.
                if rail.waited >= PING_AFTER && !rail.status.attributes.has_own_keepalive {
                    rail.waited = Duration::ZERO;
                    let _ = link.send_control(to, lane, &wire::PING);
                }
            } else if self.keeps_copies && rail.last_plain.is_some() {
                self.keep(link, to, index, wire::PING.to_vec(), None, Class::Control);
            }
        }
    }

    /// Sends again what failed lanes held, and has the link write. Returns whether anything left.
    pub fn transmit(&mut self, link: &mut impl Buffered, to: Endpoint) -> bool {
        while let Some(&number) = self.orphans.front()
            && let Some(kept) = &self.ledger[(number - self.first_entry) as usize].kept
            && let Some(index) = self.choose(link, to, kept.class, kept.len())
        {
            self.orphans.pop_front();
            self.send_kept(link, to, index, number);
        }
        let up = self.rails.iter().filter(|rail| rail.is_up());
        up.fold(false, |wrote, rail| {
            link.transmit(to, rail.status.lane) | wrote
        })
    }

    /// The number of frames taken so far.
    #[inline]
    pub fn mark(&self) -> u64 {
        self.first_entry + self.ledger.len() as u64
    }

    /// How many of them, from the first on, need neither a further call nor their owners' buffers.
    #[inline]
    pub fn released(&mut self, link: &impl Buffered, to: Endpoint) -> u64 {
        while let Some(entry) = self.ledger.get((self.released - self.first_entry) as usize)
            && entry
                .kept
                .as_ref()
                .is_none_or(|kept| kept.payload.is_none())
            && entry.queued.is_none_or(|(rail, mark)| {
                link.marks(to, self.rails[rail].status.lane).departed >= mark
            })
        {
            self.released += 1;
        }
        while self.first_entry < self.released
            && let Some(Entry {
                kept: None, cost, ..
            }) = self.ledger.front()
        {
            self.backlog -= cost;
            self.ledger.pop_front();
            self.first_entry += 1;
        }
        self.released
    }

    /// Whether no frame and no acknowledgement is left with this end or its link.
    pub fn is_idle(&self, link: &impl Buffered, to: Endpoint) -> bool {
        let is_idle = |rail: &Rail| {
            let marks = link.marks(to, rail.status.lane);
            rail.owed.is_none() && marks.accepted == marks.departed
        };
        self.ledger.is_empty() && self.rails.iter().all(is_idle)
    }

    /// Frees the room that a past burst or outage has needed, which may be tens of MiB.
    pub fn shrink(&mut self) {
        self.ledger.shrink_to(KEPT_ENTRIES);
        self.orphans.shrink_to_fit();
        for rail in &mut self.rails {
            rail.held.shrink_to(KEPT_ENTRIES);
        }
    }

    /// Whether closing now would lose nothing.
    pub fn is_delivered(&self, link: &impl Buffered, to: Endpoint) -> bool {
        let is_delivered = |rail: &Rail| link.is_delivered(to, rail.status.lane);
        self.is_idle(link, to) && self.rails.iter().all(is_delivered)
    }

    /// Updates the lanes' speeds for the `time` since the last call.
    pub fn observe(&mut self, time: Duration) {
        if !rail::observe_speeds(&mut self.rails, time) {
            return;
        }
        let rate = self.rails[self.preferred].speed.rate();
        let is_faster = |rail: &Rail| rail.is_in_use && rail.speed.rate() > 2.0 * rate;
        if let Some(faster) = self.rails.iter().position(is_faster) {
            self.preferred = faster;
        }
    }

    /// Each lane that has worked, and what it was given.
    pub fn rails(&self) -> &[Rail] {
        &self.rails
    }

    pub fn describe(&self) -> Vec<String> {
        let used = self.rails.iter().filter(|rail| rail.was_up);
        used.map(Rail::describe).collect()
    }
}
