//! Connecting the lanes, and keeping their states up to date.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

use super::channel::{Channel, SEND_QUEUE};
use super::failure::{Backoff, STALL};
use super::library::{Fork, loaded};
use super::message::{Says, WireupMessage};
use super::pairing::pair_up;
use super::pinning::explain;
use super::port::Port;
use super::queue_pair::{QpInfo, QueuePair};
use super::{BURST, Connection, Peer, Rail, Verbs, ports};
use crate::link::bootstrap::{self, Bootstrap, Contact, Events};
use crate::link::stream::{Inbound, Outbound};
use crate::link::{Inbox, LaneState};
use crate::sys::random;
use crate::types::address::{Address, PortAddress};
use crate::types::endpoint::Endpoint;

const PROBE_EVERY: Duration = Duration::from_secs(1);
/// The kernel gives a RoCE neighbour a second to answer, and the caller waits meanwhile. So a sole lane
/// asks this often, and others do not ask again for a while.
const RESOLUTIONS: usize = 3;
const UNRESOLVED_FOR: Duration = Duration::from_secs(10);
const UNSAFE_FORK: &str = "a fork would stop verbs in this process, which registered memory before rucx started: set RDMAV_FORK_SAFE=1";
const ENDED: &str = "its process ended or shut down";

impl Verbs {
    /// Opens, probes and closes lanes, by what `bootstrap` has heard and [`Link::run_timers`] has
    /// made due.
    ///
    /// [`Link::run_timers`]: crate::link::Link::run_timers
    pub fn wire_up(&mut self, bootstrap: &mut impl Bootstrap, inbox: &mut impl Inbox) {
        let Events { messages, changed } = bootstrap.take_events();
        let mut due = std::mem::take(&mut self.due);
        for &peer in &changed {
            if let Some(address) = bootstrap.address_of(peer) {
                // A peer without a fitting port has TCP, or would not have called.
                let _ = self.plan(peer, address);
            }
            self.repeat_notes(peer);
        }
        for (peer, message) in &messages {
            self.hear(*peer, message, inbox);
            due.push(*peer);
        }
        for peer in due.into_iter().chain(changed) {
            if self.peer(peer).is_some() {
                self.attend(peer, &bootstrap.contact(peer), inbox);
                self.send_notes(peer, |message| bootstrap.send_message(peer, message));
                bootstrap.transmit_messages(peer);
            }
        }
    }

    /// Sets up the lanes to a peer, unless they exist.
    pub(super) fn plan(&mut self, endpoint: Endpoint, address: &Address) -> Result<(), String> {
        if self.peer(endpoint).is_some() {
            return Ok(());
        }
        let (own, leads) = (ports(&self.adapters), self.own.leads(address));
        let pairs: Vec<_> = match leads {
            true => pair_up(&own, &address.verbs),
            false => pair_up(&address.verbs, &own)
                .into_iter()
                .map(|(theirs, own)| (own, theirs))
                .collect(),
        };
        if pairs.is_empty() {
            return Err(self
                .absence
                .clone()
                .unwrap_or_else(|| "it has no verbs port of this host's kind".to_owned()));
        }
        let rail = |&(port, their_port): &(usize, usize)| {
            let ip = |port: PortAddress| IpAddr::from(port.gid).to_canonical();
            Rail {
                port,
                their_port,
                name: format!(
                    "{} ({} to {})",
                    self.adapters[port].found.name(),
                    ip(own[port]),
                    ip(address.verbs[their_port])
                ),
                generation: 0,
                connection: None,
                state: LaneState::Opening,
                was_up: false,
                backoff: Backoff::default(),
                late_writes_until: Duration::ZERO,
                unsent: None,
                last_note: None,
            }
        };
        let peer = Peer {
            rails: pairs.iter().map(rail).collect(),
            leads,
            has_tcp: self.own.allows_tcp_frames() && address.allows_tcp_frames(),
            transfers: Default::default(),
            reported: Vec::new(),
            last_up: None,
            next_probe: Duration::ZERO,
            is_active: false,
        };
        if self.peers.len() <= endpoint.index() {
            self.peers.resize_with(endpoint.index() + 1, || None);
        }
        self.peers[endpoint.index()] = Some(Box::new(peer));
        self.known.push(endpoint);
        self.review(endpoint, &Contact::Opening);
        Ok(())
    }

    pub(super) fn open_port(&mut self, index: usize) -> Result<(), String> {
        let adapter = &mut self.adapters[index];
        if adapter.port.is_none() {
            let opened = Port::open(&adapter.found, &self.poller);
            adapter.port =
                Some(opened.inspect_err(|cause| self.warnings.note("a port", cause.clone()))?);
            if loaded().fork == Fork::Unsafe {
                self.warnings.note("fork", UNSAFE_FORK.to_owned());
            }
        }
        Ok(())
    }

    pub(super) fn rail(&mut self, endpoint: Endpoint, index: usize) -> &mut Rail {
        &mut self.peers[endpoint.index()]
            .as_mut()
            .expect("the peer is planned")
            .rails[index]
    }

    /// Makes this end's queue pair, and queues the note that describes it.
    fn create(&mut self, endpoint: Endpoint, index: usize) -> Result<(), String> {
        let at = self.rail(endpoint, index).port;
        self.open_port(at)?;
        let adapter = &mut self.adapters[at];
        let (found, port) = (
            &mut adapter.found,
            adapter.port.as_mut().expect("it was just opened"),
        );
        if port.has_failed {
            return Err(format!("adapter {} has failed", found.device));
        }
        found.attachment = found.query()?;
        let depth = SEND_QUEUE.min(found.limits.send_queue);
        let pair = QueuePair::new(&port.queues, (found.number, &found.attachment), depth)
            .map_err(|cause| explain("make a queue pair", &cause, 32 << 10))?;
        let own = QpInfo {
            number: pair.number,
            first_packet: random().map_or(0, u32::from_ne_bytes) >> 8,
            gid: found.attachment.address.gid,
            lid: found.attachment.lid,
            is_global: found.attachment.is_global,
            mtu: found.attachment.mtu,
            reads: found.limits.reads,
            max_message: found.attachment.max_message as u32,
        };
        adapter.owners.insert(pair.number, (endpoint, index));
        let channel = Channel::new(pair, depth, port);
        self.channels += 1;
        let rail = self.rail(endpoint, index);
        let (outbound, inbound) = (Outbound::new(BURST), Inbound::default());
        rail.connection = Some(Box::new(Connection {
            channel,
            outbound,
            inbound,
            own,
            is_connected: false,
            max_message: 0,
            has_more: false,
        }));
        rail.tell(index, Says::QueuePair(own));
        Ok(())
    }

    fn join(&mut self, endpoint: Endpoint, index: usize, theirs: &QpInfo) -> Result<(), String> {
        let peer = self.peers[endpoint.index()]
            .as_mut()
            .expect("the peer is planned");
        let has_spare = peer.has_spare_lane();
        let patience = if has_spare { STALL } else { self.timeout };
        let rail = &mut peer.rails[index];
        let adapter = &mut self.adapters[rail.port];
        let (Some(connection), Some(port)) = (
            rail.connection
                .as_mut()
                .filter(|connection| !connection.is_connected),
            &mut adapter.port,
        ) else {
            return Ok(());
        };
        adapter
            .unresolved
            .retain(|_, until| self.clock.now() < *until);
        let (mut tries, mut connected) = (
            if has_spare { 1 } else { RESOLUTIONS },
            Err(ErrorKind::TimedOut.into()),
        );
        let is_unresolved = |outcome: &io::Result<()>| {
            outcome
                .as_ref()
                .is_err_and(|cause| cause.kind() == ErrorKind::TimedOut)
        };
        while tries > 0
            && is_unresolved(&connected)
            && !adapter.unresolved.contains_key(&theirs.gid)
        {
            let port = (adapter.found.number, &adapter.found.attachment);
            connected = connection
                .channel
                .pair
                .connect(port, &connection.own, theirs, patience);
            tries -= 1;
        }
        // TCP can carry the traffic meanwhile. Without it the peer would be lost by then.
        if peer.has_tcp && is_unresolved(&connected) {
            adapter
                .unresolved
                .entry(theirs.gid)
                .or_insert(self.clock.now() + UNRESOLVED_FOR);
        }
        connected.map_err(|cause| format!("cannot connect to its port: {cause}"))?;
        connection.channel.greeting = Some(128 << connection.own.mtu.min(theirs.mtu));
        (connection.is_connected, connection.max_message) = (
            true,
            connection.own.max_message.min(theirs.max_message) as usize,
        );
        // The other end is ready only if it has answered. Otherwise its greeting will tell.
        if peer.leads {
            connection.channel.greet(port);
        }
        Ok(())
    }

    /// Acts on a note of a peer that is planned. One that makes no sense is dropped.
    fn hear(&mut self, endpoint: Endpoint, frame: &[u8], inbox: &mut impl Inbox) {
        let (
            Some(peer),
            Some(WireupMessage {
                rail,
                generation,
                says,
            }),
        ) = (self.peer(endpoint), WireupMessage::decode(frame))
        else {
            return;
        };
        let (index, leads) = (usize::from(rail), peer.leads);
        let Some(rail) = peer.rails.get(index).filter(|rail| {
            generation == rail.generation || (generation > rail.generation && !leads)
        }) else {
            return;
        };
        let (is_new, has_connection) = (generation > rail.generation, rail.connection.is_some());
        let outcome = match says {
            Says::Withdrawn if is_new || has_connection => {
                Err("it has given up the lane, or cannot use its port".to_owned())
            }
            Says::Withdrawn => Ok(()),
            Says::QueuePair(theirs) if is_new => {
                if has_connection {
                    self.fail(
                        endpoint,
                        index,
                        "it has given up the lane".to_owned(),
                        inbox,
                    );
                }
                self.rail(endpoint, index).generation = generation;
                self.create(endpoint, index)
                    .and_then(|()| self.join(endpoint, index, &theirs))
            }
            Says::QueuePair(theirs) => self.join(endpoint, index, &theirs),
        };
        if let Err(cause) = outcome {
            self.rail(endpoint, index).generation = generation;
            self.fail(endpoint, index, cause, inbox);
        }
        // Either note shows that the peer's end of any earlier connection is gone.
        if is_new || says == Says::Withdrawn {
            self.rail(endpoint, index).late_writes_until = Duration::ZERO;
        }
    }

    /// A note may have been lost with a TCP lane.
    fn repeat_notes(&mut self, endpoint: Endpoint) {
        let rails = self
            .peers
            .get_mut(endpoint.index())
            .and_then(Option::as_mut)
            .map_or(&mut [][..], |peer| &mut peer.rails);
        rails
            .iter_mut()
            .filter(|rail| !rail.is_up())
            .for_each(|rail| rail.unsent = rail.last_note);
    }

    /// Offers each waiting note to `send`, which says whether it has taken it.
    fn send_notes(&mut self, endpoint: Endpoint, mut send: impl FnMut(&[u8]) -> bool) {
        let rails = self
            .peers
            .get_mut(endpoint.index())
            .and_then(Option::as_mut)
            .map_or(&mut [][..], |peer| &mut peer.rails);
        rails
            .iter_mut()
            .for_each(|rail| _ = rail.unsent.take_if(|note| send(&note.encode())));
    }

    /// Does what events and time have made due for a peer.
    fn attend(&mut self, endpoint: Endpoint, contact: &Contact, inbox: &mut impl Inbox) {
        let Some(peer) = self.peer(endpoint) else {
            return;
        };
        let (now, leads, count) = (self.clock.now(), peer.leads, peer.rails.len());
        for index in 0..count {
            let rail = self.rail(endpoint, index);
            let failure = rail.channel().and_then(|channel| channel.failure.clone());
            if let Contact::Ended { is_due } = *contact {
                self.close(endpoint, index, inbox);
                let rail = self.rail(endpoint, index);
                if !matches!(rail.state, LaneState::Absent(_)) {
                    rail.state = if is_due {
                        LaneState::Absent(ENDED.to_owned())
                    } else {
                        LaneState::Ending
                    };
                }
            } else if let Some(cause) = failure {
                self.fail(endpoint, index, cause, inbox);
            } else if rail.channel().is_some_and(|channel| channel.is_proved) {
                (rail.state, rail.was_up) = (LaneState::Up(rail.generation), true);
                rail.backoff.note_up(now);
            } else if rail.connection.is_none()
                && leads
                && rail.backoff.is_over(now)
                && matches!(contact, Contact::Up)
            {
                rail.generation += 1;
                if let Err(cause) = self.create(endpoint, index) {
                    self.fail(endpoint, index, cause, inbox);
                }
            }
        }
        let peer = self.peers[endpoint.index()]
            .as_mut()
            .expect("the peer is planned");
        if now >= peer.next_probe {
            peer.next_probe = now + PROBE_EVERY;
            let heeds_silence = !self.timeout.is_zero() || peer.has_spare_lane();
            for rail in peer.rails.iter_mut().filter(|rail| rail.is_up()) {
                if let (Some(connection), Some(port)) =
                    (&mut rail.connection, &mut self.adapters[rail.port].port)
                {
                    // A connection with a probe under way is not idle.
                    connection.shrink();
                    if heeds_silence {
                        connection.channel.probe(port);
                    }
                }
            }
        }
        if self.review(endpoint, contact) {
            inbox.lanes_changed(endpoint);
        }
    }

    /// Brings up to date what [`Verbs::lanes`] says, and returns whether that has changed.
    fn review(&mut self, endpoint: Endpoint, contact: &Contact) -> bool {
        let peer = self.peers[endpoint.index()]
            .as_mut()
            .expect("the peer is planned");
        let is_reached = peer.rails.iter().any(Rail::is_up);
        if is_reached {
            peer.last_up = Some(self.clock.now());
        }
        // Lanes that may replace each other give up early, but the peer has its whole timeout.
        let is_in_time =
            |since| self.timeout.is_zero() || self.clock.now() + STALL < since + self.timeout;
        let has_hope = !is_reached
            && !peer.has_tcp
            && peer.rails.len() > 1
            && peer.last_up.is_some_and(is_in_time);
        let state = |rail: &Rail| match (&rail.state, contact) {
            (LaneState::Absent(_), Contact::Opening | Contact::Up | Contact::Absent(_))
                if has_hope && rail.was_up =>
            {
                LaneState::Opening
            }
            (LaneState::Opening, Contact::Absent(cause)) => {
                LaneState::Absent(bootstrap::no_route(cause))
            }
            (state, _) => state.clone(),
        };
        let states: Vec<_> = peer.rails.iter().map(state).collect();
        states != std::mem::replace(&mut peer.reported, states.clone())
    }
}

impl Rail {
    pub(super) fn tell(&mut self, index: usize, says: Says) {
        self.last_note = Some(WireupMessage {
            rail: index as u8,
            generation: self.generation,
            says,
        });
        self.unsent = self.last_note;
    }
}
