//! The links between hosts, as one: verbs where it works, and TCP beside it.
//!
//! TCP also carries the notes that connect queue pairs, and tells when a peer has ended, even where
//! it may carry no frames. Unlike a datagram, it lets a peer that computes be told from a dead one.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rucx_params::{Config, LinkKind};

use super::tcp::Tcp;
use super::verbs::{self, Contact, Verbs, note};
use super::{
    Class, Flow, Full, Inbox, Lane, LaneState, LaneStatus, Link, Marks, Purpose, Route, Transfer,
};
use crate::datatype::Block;
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// A peer has at most a few notes under way for each lane.
const MAX_NOTES: usize = 1 << 16;
const MAX_NOTE_LEN: usize = 64;

#[derive(Default)]
struct News {
    /// Without a verbs port every frame is the engine's.
    expects_notes: bool,
    notes: Vec<(Endpoint, Vec<u8>)>,
    changed: Vec<Endpoint>,
}

/// Takes the notes out of what TCP delivers.
struct Sieve<'a, I> {
    news: &'a mut News,
    inbox: &'a mut I,
}

impl<I: Inbox> Inbox for Sieve<'_, I> {
    fn introduce(&mut self, address: Address) -> Endpoint {
        self.inbox.introduce(address)
    }

    #[inline]
    fn frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow {
        if self.news.expects_notes
            && frame.first() == Some(&note::KIND)
            && frame.len() <= MAX_NOTE_LEN
            && self.news.notes.len() < MAX_NOTES
        {
            self.news.notes.push((from, frame.to_vec()));
            return Flow::Continue;
        }
        self.inbox.frame(from, lane, frame)
    }

    fn landing(
        &mut self,
        from: Endpoint,
        lane: Lane,
        head: &[u8],
        len: usize,
    ) -> Option<&mut [u8]> {
        self.inbox.landing(from, lane, head, len)
    }

    fn landed(&mut self, from: Endpoint, lane: Lane, head: &[u8], len: usize) -> Flow {
        self.inbox.landed(from, lane, head, len)
    }

    fn lanes_changed(&mut self, peer: Endpoint) {
        self.news.changed.push(peer);
    }

    fn lost(&mut self, peer: Endpoint, link: LinkKind, cause: String) {
        self.inbox.lost(peer, link, cause);
    }
}

pub(super) struct Fabric {
    verbs: Verbs,
    tcp: Tcp,
    news: News,
}

/// Calls the link that owns `$lane`.
macro_rules! by_lane {
    ($fabric:ident, $lane:ident, $($call:tt)*) => {
        match $lane.kind {
            LinkKind::Verbs => $fabric.verbs.$($call)*,
            _ => $fabric.tcp.$($call)*,
        }
    };
}

impl Fabric {
    /// As [`Tcp::new`].
    pub fn new(
        config: &Config,
        address: &mut Address,
        poller: &Arc<OwnedFd>,
    ) -> Result<Self, Error> {
        let verbs = Verbs::new(config, poller.clone());
        address.verbs = verbs.ports();
        let for_set_up = (!address.verbs.is_empty()).then(|| verbs.network_devices());
        let tcp = Tcp::listen(config, address, poller, for_set_up.as_deref())?;
        Ok(Self {
            verbs,
            tcp,
            news: News {
                expects_notes: for_set_up.is_some(),
                ..News::default()
            },
        })
    }

    pub fn publish(&mut self, address: &Address) {
        self.tcp.publish(address);
    }

    pub fn listen_everywhere(&mut self) -> Result<(), Error> {
        self.tcp.listen_everywhere()
    }

    pub fn expect_calls_from(&mut self, address: &Address) -> Result<(), Error> {
        self.tcp.expect_calls_from(address)
    }

    pub fn has_closed_ports(&self) -> bool {
        self.tcp.has_closed_ports()
    }

    /// For a job that has no other link. The error says why this one reaches nobody.
    pub fn insist(&mut self) -> Result<(), String> {
        self.tcp.insist().or_else(|not_by_tcp| {
            self.verbs
                .insist()
                .map_err(|not_by_verbs| format!("{not_by_tcp}; {not_by_verbs}"))
        })
    }

    #[inline(always)]
    pub fn has_open_lanes(&self) -> bool {
        self.tcp.has_open_lanes() || self.verbs.has_channels()
    }

    #[inline(never)]
    pub fn poll_beside(&mut self, inbox: &mut impl Inbox, has_faster_link: bool) -> usize {
        let has_verbs = self.verbs.has_channels();
        let events = if has_verbs { self.verbs.poll(inbox) } else { 0 };
        events
            + self.tcp.poll_beside(
                &mut Sieve {
                    news: &mut self.news,
                    inbox,
                },
                has_faster_link || has_verbs,
            )
    }

    pub fn request_wakeup(&mut self) -> bool {
        self.news.notes.is_empty() && self.tcp.request_wakeup() && self.verbs.request_wakeup()
    }

    pub fn cancel_wakeup(&mut self) {
        self.tcp.cancel_wakeup();
    }

    fn plan_verbs(&mut self, peer: Endpoint, address: &Address) -> Result<(), String> {
        self.verbs.plan(
            peer,
            address,
            self.tcp.leads(address),
            self.tcp.refusal(address).is_none(),
        )
    }

    fn attend(&mut self, peer: Endpoint, inbox: &mut impl Inbox) {
        if !self.verbs.serves(peer) {
            return;
        }
        let (mut up, mut is_ending, mut is_opening, mut causes) = (None, false, false, Vec::new());
        for (lane, state) in self.tcp.states(peer) {
            match state {
                LaneState::Up(_) => up = up.or(Some(lane)),
                LaneState::Ending => is_ending = true,
                LaneState::Opening => is_opening = true,
                LaneState::Absent(cause) => {
                    causes.extend((!cause.is_empty()).then_some(cause.as_str()))
                }
            }
        }
        let contact = match up {
            _ if self.tcp.has_ended(peer) => Contact::Ended { is_due: !is_ending },
            Some(_) => Contact::Up,
            None if is_opening || is_ending => Contact::Opening,
            None => Contact::Absent(causes.join("; ")),
        };
        self.verbs.attend(peer, &contact, inbox);
        let Some(lane) = up else { return };
        self.verbs.send_notes(peer, |note| {
            let fill = |room: &mut [u8]| {
                room.copy_from_slice(note);
                note.len()
            };
            self.tcp
                .send(peer, lane, Class::Control, note.len(), fill)
                .is_ok()
        });
        self.tcp.transmit(peer, lane);
    }
}

impl Link for Fabric {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        let by_verbs = self.plan_verbs(peer, address);
        if let (Err(not_by_verbs), Some(not_by_tcp)) = (&by_verbs, self.tcp.refusal(address)) {
            return Err(format!("{not_by_tcp}; {not_by_verbs}"));
        }
        let route = self.tcp.dial(peer, address).map_err(|cause| {
            format!("verbs needs an IP route to the peer for its set-up: {cause}")
        })?;
        Ok(if by_verbs.is_ok() {
            Route {
                lane: verbs::lane(0),
                ..route
            }
        } else {
            route
        })
    }

    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus> {
        let mut lanes = self.verbs.lanes(peer);
        if self
            .tcp
            .address_of(peer)
            .is_some_and(|address| self.tcp.refusal(address).is_none())
        {
            lanes.extend(self.tcp.lanes(peer));
        }
        lanes
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.tcp.watches(peer)
    }

    fn disconnect(&mut self, peer: Endpoint) {
        self.verbs.disconnect(peer);
        self.tcp.disconnect(peer);
    }

    #[inline]
    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, len: usize) -> bool {
        by_lane!(self, lane, has_room(peer, lane, class, len))
    }

    #[inline]
    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        by_lane!(self, lane, send(peer, lane, class, len, fill))
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        by_lane!(self, lane, send_zero_copy(peer, lane, header, payload))
    }

    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool {
        by_lane!(self, lane, transmit(peer, lane))
    }

    #[inline]
    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks {
        by_lane!(self, lane, marks(peer, lane))
    }

    fn is_delivered(&self, peer: Endpoint, lane: Lane) -> bool {
        by_lane!(self, lane, is_delivered(peer, lane))
    }

    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        self.poll_beside(inbox, false)
    }

    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        let result = self.tcp.run_timers(
            now,
            &mut Sieve {
                news: &mut self.news,
                inbox,
            },
        );
        let notes = std::mem::take(&mut self.news.notes);
        let changed = std::mem::take(&mut self.news.changed);
        let mut due = self.verbs.run_timers(self.tcp.clock());
        for &peer in &changed {
            if let Some(address) = self
                .tcp
                .address_of(peer)
                .filter(|address| !address.verbs.is_empty())
                .cloned()
            {
                // A peer without a fitting port has TCP, or would not have called.
                let _ = self.plan_verbs(peer, &address);
            }
            self.verbs.repeat_notes(peer);
            inbox.lanes_changed(peer);
        }
        for (peer, note) in &notes {
            self.verbs.hear(*peer, note, inbox);
            due.push(*peer);
        }
        due.into_iter()
            .chain(changed)
            .for_each(|peer| self.attend(peer, inbox));
        result
    }

    #[inline]
    fn is_connecting(&self) -> bool {
        self.tcp.is_connecting()
    }

    fn next_warning(&mut self) -> Option<String> {
        (self.tcp.next_warning()).or_else(|| self.verbs.next_warning())
    }

    fn pin(&mut self, memory: Block, purpose: Purpose) -> Option<MemoryHandle> {
        self.verbs.pin(memory, purpose)
    }

    fn can_transfer(&self, peer: Endpoint, remote: RemoteKey) -> bool {
        self.verbs.can_transfer(peer, remote)
    }

    fn transfer(&mut self, peer: Endpoint, transfer: Transfer) {
        self.verbs.transfer(peer, transfer);
    }
}
