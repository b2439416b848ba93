//! Connecting the lanes, and keeping their states up to date.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

use super::adapter::ports;
use super::channel::{Channel, SEND_QUEUE};
use super::failure::{self, STALL};
use super::message::{Says, WireupMessage};
use super::pairing::pair_up;
use super::peer::{Connection, Peer, Rail};
use super::pinning::explain;
use super::queue_pair::{QpInfo, QueuePair};
use super::table::Table;
use crate::link::bootstrap::{self, Bootstrap, Contact, Events};
use crate::link::clock::ENDED;
use crate::link::stream::{Inbound, Outbound};
use crate::link::{Inbox, LaneState};
use crate::sys::random;
use crate::types::address::{Address, PortAddress};
use crate::types::endpoint::Endpoint;

/// Posting is cheap, so only frames that follow each other at once are gathered.
const BURST: Duration = Duration::from_micros(1);
const PROBE_EVERY: Duration = Duration::from_secs(1);
/// The kernel gives a RoCE neighbour a second to answer, and the caller waits meanwhile. So a sole lane
/// asks this often, and others do not ask again for a while.
const RESOLUTIONS: usize = 3;
const UNRESOLVED_FOR: Duration = Duration::from_secs(10);

pub(super) struct Wireup {
    pub own: Address,
    pub timeout: Duration,
    /// Why there are no adapters, if so.
    pub absence: Option<String>,
}

impl Wireup {
    /// Acts on what `bootstrap` has heard, and attends to the peers that are due.
    pub fn run(&self, table: &mut Table, bootstrap: &mut impl Bootstrap, inbox: &mut impl Inbox) {
        let Events { messages, changed } = bootstrap.take_events();
        let mut due = std::mem::take(&mut table.due);
        for &peer in &changed {
            if let Some(address) = bootstrap.address_of(peer) {
                // A peer without a fitting port has TCP, or would not have called.
                let _ = self.plan(table, peer, address);
            }
            // A message may have been lost with a lane of the bootstrap.
            if let Some(peer) = table.peers.get_mut(peer) {
                for rail in peer.rails.iter_mut().filter(|rail| !rail.is_up()) {
                    rail.unsent = rail.last_message;
                }
            }
        }
        for (peer, message) in &messages {
            self.hear(table, *peer, message, inbox);
            due.push(*peer);
        }
        for peer in due.into_iter().chain(changed) {
            if table.peers.get(peer).is_none() {
                continue;
            }
            let contact = bootstrap.contact(peer);
            self.attend(table, peer, &contact, inbox);
            if let Contact::Up(lane) = contact {
                for rail in &mut table.peers[peer].rails {
                    if let Some(frame) = rail.unsent.map(|message| message.encode())
                        && bootstrap.send_control(peer, lane, &frame).is_ok()
                    {
                        rail.unsent = None;
                    }
                }
                bootstrap.transmit(peer, lane);
            }
        }
    }

    /// Sets up the lanes to a peer, unless they exist.
    pub fn plan(
        &self,
        table: &mut Table,
        endpoint: Endpoint,
        address: &Address,
    ) -> Result<(), String> {
        if table.peers.get(endpoint).is_some() {
            return Ok(());
        }
        let (own, leads) = (ports(&table.adapters), self.own.leads(address));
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
                    table.adapters[port].found.name(),
                    ip(own[port]),
                    ip(address.verbs[their_port])
                ),
                ..Rail::default()
            }
        };
        let peer = Peer {
            rails: pairs.iter().map(rail).collect(),
            leads,
            has_tcp: self.own.allows_tcp_frames() && address.allows_tcp_frames(),
            ..Peer::default()
        };
        *table.peers.slot(endpoint) = Some(Box::new(peer));
        table.known.push(endpoint);
        self.review(table, endpoint, &Contact::Opening);
        Ok(())
    }

    fn join(
        &self,
        table: &mut Table,
        endpoint: Endpoint,
        index: usize,
        theirs: &QpInfo,
    ) -> Result<(), String> {
        let peer = &mut table.peers[endpoint];
        let has_spare = peer.has_spare_lane();
        let patience = if has_spare { STALL } else { self.timeout };
        let rail = &mut peer.rails[index];
        let adapter = &mut table.adapters[rail.port];
        let waiting = rail
            .connection
            .as_mut()
            .filter(|connection| !connection.is_connected);
        let (Some(connection), Some(port)) = (waiting, &mut adapter.port) else {
            return Ok(());
        };
        let now = table.clock.now();
        adapter.unresolved.retain(|_, until| now < *until);
        let mut tries = if has_spare { 1 } else { RESOLUTIONS };
        let mut connected = Err(ErrorKind::TimedOut.into());
        let is_unresolved = |outcome: &io::Result<()>| {
            outcome.as_ref().err().map(io::Error::kind) == Some(ErrorKind::TimedOut)
        };
        while tries > 0
            && is_unresolved(&connected)
            && !adapter.unresolved.contains_key(&theirs.gid)
        {
            let port = (adapter.found.number, &adapter.found.attachment);
            let pair = &connection.channel.pair;
            connected = pair.connect(port, &connection.own, theirs, patience);
            tries -= 1;
        }
        // TCP can carry the traffic meanwhile. Without it the peer would be lost by then.
        if peer.has_tcp && is_unresolved(&connected) {
            let until = now + UNRESOLVED_FOR;
            adapter.unresolved.entry(theirs.gid).or_insert(until);
        }
        connected.map_err(|cause| format!("cannot connect to its port: {cause}"))?;
        connection.channel.greeting = Some(128 << connection.own.mtu.min(theirs.mtu));
        connection.max_message = connection.own.max_message.min(theirs.max_message) as usize;
        connection.is_connected = true;
        // The other end is ready only if it has answered. Otherwise its greeting will tell.
        if peer.leads {
            connection.channel.greet(port);
        }
        Ok(())
    }

    /// Acts on a message of a peer that is planned. One that makes no sense is dropped.
    fn hear(&self, table: &mut Table, endpoint: Endpoint, frame: &[u8], inbox: &mut impl Inbox) {
        let (Some(peer), Some(message)) = (table.peers.get(endpoint), WireupMessage::decode(frame))
        else {
            return;
        };
        let (index, generation, says) =
            (usize::from(message.rail), message.generation, message.says);
        let leads = peer.leads;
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
                    let cause = "it has given up the lane".to_owned();
                    failure::fail(table, endpoint, index, cause, inbox);
                }
                table.rail(endpoint, index).generation = generation;
                create(table, endpoint, index)
                    .and_then(|()| self.join(table, endpoint, index, &theirs))
            }
            Says::QueuePair(theirs) => self.join(table, endpoint, index, &theirs),
        };
        if let Err(cause) = outcome {
            table.rail(endpoint, index).generation = generation;
            failure::fail(table, endpoint, index, cause, inbox);
        }
        // Either message shows that the peer's end of any earlier connection is gone.
        if is_new || says == Says::Withdrawn {
            table.rail(endpoint, index).late_writes_until = Duration::ZERO;
        }
    }

    /// Does what events and time have made due for a peer.
    fn attend(
        &self,
        table: &mut Table,
        endpoint: Endpoint,
        contact: &Contact,
        inbox: &mut impl Inbox,
    ) {
        let peer = &table.peers[endpoint];
        let (now, leads, count) = (table.clock.now(), peer.leads, peer.rails.len());
        for index in 0..count {
            let rail = table.rail(endpoint, index);
            let failure = rail.channel().and_then(|channel| channel.failure.clone());
            if let Contact::Ended { is_due } = *contact {
                failure::close(table, endpoint, index, inbox);
                let rail = table.rail(endpoint, index);
                if !matches!(rail.state, LaneState::Absent(_)) {
                    rail.state = if is_due {
                        LaneState::Absent(ENDED.to_owned())
                    } else {
                        LaneState::Ending
                    };
                }
            } else if let Some(cause) = failure {
                failure::fail(table, endpoint, index, cause, inbox);
            } else if rail.channel().is_some_and(|channel| channel.is_proved) {
                (rail.state, rail.was_up) = (LaneState::Up(rail.generation), true);
                rail.backoff.note_up(now);
            } else if rail.connection.is_none()
                && leads
                && rail.backoff.is_over(now)
                && matches!(contact, Contact::Up(_))
            {
                rail.generation += 1;
                if let Err(cause) = create(table, endpoint, index) {
                    failure::fail(table, endpoint, index, cause, inbox);
                }
            }
        }
        let peer = &mut table.peers[endpoint];
        if now >= peer.next_probe {
            peer.next_probe = now + PROBE_EVERY;
            let heeds_silence = !self.timeout.is_zero() || peer.has_spare_lane();
            for rail in peer.rails.iter_mut().filter(|rail| rail.is_up()) {
                if let Some((connection, port)) = rail.connection_and_port(&mut table.adapters) {
                    // A connection with a probe under way is not idle.
                    connection.shrink();
                    if heeds_silence {
                        connection.channel.probe(port);
                    }
                }
            }
        }
        if self.review(table, endpoint, contact) {
            inbox.lanes_changed(endpoint);
        }
    }

    /// Brings the states up to date that the link reports, and returns whether they have changed.
    fn review(&self, table: &mut Table, endpoint: Endpoint, contact: &Contact) -> bool {
        let peer = &mut table.peers[endpoint];
        let is_reached = peer.rails.iter().any(Rail::is_up);
        if is_reached {
            peer.last_up = Some(table.clock.now());
        }
        // Lanes that may replace each other give up early, but the peer has its whole timeout.
        let is_in_time =
            |since| self.timeout.is_zero() || table.clock.now() + STALL < since + self.timeout;
        let has_hope = !is_reached
            && !peer.has_tcp
            && peer.rails.len() > 1
            && peer.last_up.is_some_and(is_in_time);
        let state = |rail: &Rail| match (&rail.state, contact) {
            (LaneState::Absent(_), Contact::Opening | Contact::Up(_) | Contact::Absent(_))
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

/// Makes this end's queue pair, and queues the message that describes it.
fn create(table: &mut Table, endpoint: Endpoint, index: usize) -> Result<(), String> {
    let at = table.rail(endpoint, index).port;
    table.open_port(at)?;
    let adapter = &mut table.adapters[at];
    let found = &mut adapter.found;
    let port = adapter.port.as_mut().expect("it was just opened");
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
    table.channels += 1;
    let rail = table.rail(endpoint, index);
    rail.connection = Some(Box::new(Connection {
        channel,
        outbound: Outbound::new(BURST),
        inbound: Inbound::default(),
        own,
        is_connected: false,
        max_message: 0,
        has_more: false,
    }));
    rail.tell(index, Says::QueuePair(own));
    Ok(())
}
