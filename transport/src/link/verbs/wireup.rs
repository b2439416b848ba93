//! The life of the lanes: which ports pair up, how they connect, fail, and are tried again.

use std::net::IpAddr;
use std::time::Duration;

use super::channel::{Channel, SEND_QUEUE};
use super::device::Event;
use super::note::{Note, Says};
use super::port::{Port, explain};
use super::queue_pair::{Particulars, QueuePair};
use super::{BURST, Connection, Peer, Rail, Verbs, lane};
use crate::address::{Address, Endpoint, PortAddress, random};
use crate::link::stream::{Inbound, Outbound};
use crate::link::{Inbox, LaneState, LaneStatus};

/// How long a lane's adapter is waited for if there is another lane to use.
const STALL: Duration = Duration::from_millis(1500);
const PROBE_EVERY: Duration = Duration::from_secs(1);
/// Before the leader offers again: a lane that has worked, and one that never has.
const RETRY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];
const ENDED: &str = "its process ended or shut down";

/// What the TCP link, which carries the notes, knows of a peer.
pub(in crate::link) enum Contact {
    Opening,
    Up,
    /// Why there is no way.
    Absent(String),
    /// The peer has ended, which is to be reported now or after a grace.
    Ended {
        is_due: bool,
    },
}

/// Pairs of indices into the two lists. Ports whose GIDs have the longest common start are taken
/// to be on one fabric.
fn pair_up(first: &[PortAddress], second: &[PortAddress]) -> Vec<(usize, usize)> {
    let mut candidates: Vec<_> = (0..first.len())
        .flat_map(|i| (0..second.len()).map(move |j| (i, j)))
        .collect();
    candidates.retain(|&(i, j)| first[i].is_ethernet == second[j].is_ethernet);
    candidates.sort_by_key(|&(i, j)| {
        let shared = (u128::from_be_bytes(first[i].gid) ^ u128::from_be_bytes(second[j].gid))
            .leading_zeros();
        // Beyond the subnet, a GID says nothing of the wiring unless the port is the same.
        let subnet = if first[i].is_ethernet && first[i].gid[..10] == [0; 10] {
            120
        } else {
            64
        };
        (shared != 128, std::cmp::Reverse(shared.min(subnet)), i != j)
    });
    let mut pairs: Vec<(usize, usize)> = Vec::new();
    for (i, j) in candidates {
        if pairs.iter().all(|pair| pair.0 != i && pair.1 != j) {
            pairs.push((i, j));
        }
    }
    pairs
}

impl Verbs {
    /// Sets up the lanes to a peer, unless they exist. `has_tcp` says whether TCP may take over.
    pub fn plan(
        &mut self,
        endpoint: Endpoint,
        address: &Address,
        leads: bool,
        has_tcp: bool,
    ) -> Result<(), String> {
        if self.peer(endpoint).is_some() {
            return Ok(());
        }
        let own = self.ports();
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
                next_offer: Duration::ZERO,
                unsent: None,
                last_note: None,
            }
        };
        let peer = Peer {
            rails: pairs.iter().map(rail).collect(),
            leads,
            has_tcp,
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
        }
        Ok(())
    }

    fn rail(&mut self, endpoint: Endpoint, index: usize) -> &mut Rail {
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
        let pair = QueuePair::new(&port.queues, found.number, depth)
            .map_err(|cause| explain("make a queue pair", &cause, 32 << 10))?;
        let own = Particulars {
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

    fn join(
        &mut self,
        endpoint: Endpoint,
        index: usize,
        theirs: &Particulars,
    ) -> Result<(), String> {
        let peer = self.peers[endpoint.index()]
            .as_mut()
            .expect("the peer is planned");
        let patience = if peer.has_tcp || peer.rails.len() > 1 {
            STALL
        } else {
            self.timeout
        };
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
        let connected = connection.channel.pair.connect(
            (adapter.found.number, &adapter.found.attachment),
            &connection.own,
            theirs,
            patience,
        );
        connected.map_err(|cause| format!("cannot connect to its port: {cause}"))?;
        (connection.is_connected, connection.max_message) = (
            true,
            connection.own.max_message.min(theirs.max_message) as usize,
        );
        if peer.leads {
            connection.channel.greet(port);
        }
        Ok(())
    }

    /// Destroys the lane's queue pair, after delivering what had come through it.
    fn close(&mut self, endpoint: Endpoint, index: usize, inbox: &mut impl Inbox) {
        if let Some(connection) = &self.rail(endpoint, index).connection {
            connection.channel.pair.stop();
            while self.collect() {}
            while self.read(endpoint, index, inbox).has_more {}
            self.destroy(endpoint, index);
            self.post_pieces(endpoint);
        }
    }

    pub(super) fn destroy(&mut self, endpoint: Endpoint, index: usize) {
        let peer = self.peers[endpoint.index()]
            .as_mut()
            .expect("the peer is planned");
        let rail = &mut peer.rails[index];
        let adapter = &mut self.adapters[rail.port];
        if let (Some(connection), Some(port)) = (rail.connection.take(), &mut adapter.port) {
            adapter.owners.remove(&connection.own.number);
            peer.transfers.take_back(connection.channel.close(port));
            self.channels -= 1;
        }
    }

    fn fail(&mut self, endpoint: Endpoint, index: usize, cause: String, inbox: &mut impl Inbox) {
        self.close(endpoint, index, inbox);
        let now = self.clock;
        let rail = self.rail(endpoint, index);
        (rail.state, rail.next_offer) = (
            LaneState::Absent(cause),
            now + RETRY[usize::from(!rail.was_up)],
        );
        rail.tell(index, Says::Withdrawn);
    }

    /// Acts on a note of a peer that is planned. One that makes no sense is dropped.
    pub fn hear(&mut self, endpoint: Endpoint, frame: &[u8], inbox: &mut impl Inbox) {
        let (
            Some(peer),
            Some(Note {
                rail,
                generation,
                says,
            }),
        ) = (self.peer(endpoint), Note::decode(frame))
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
    }

    /// A note may have been lost with a TCP lane.
    pub fn repeat_notes(&mut self, endpoint: Endpoint) {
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
    pub fn send_notes(&mut self, endpoint: Endpoint, mut send: impl FnMut(&[u8]) -> bool) {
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
    pub fn attend(&mut self, endpoint: Endpoint, contact: &Contact, inbox: &mut impl Inbox) {
        let Some(peer) = self.peer(endpoint) else {
            return;
        };
        let (now, leads, count, probes) = (
            self.clock,
            peer.leads,
            peer.rails.len(),
            self.clock >= peer.next_probe && !self.timeout.is_zero(),
        );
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
            } else if rail.connection.is_none()
                && leads
                && now >= rail.next_offer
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
        if probes {
            peer.next_probe = now + PROBE_EVERY;
            for rail in peer.rails.iter_mut().filter(|rail| rail.is_up()) {
                if let (Some(connection), Some(port)) =
                    (&mut rail.connection, &mut self.adapters[rail.port].port)
                {
                    connection.channel.probe(port);
                    connection.shrink();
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
            peer.last_up = Some(self.clock);
        }
        // Lanes that may replace each other give up early, but the peer has its whole timeout.
        let is_in_time =
            |since| self.timeout.is_zero() || self.clock + STALL < since + self.timeout;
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
            (LaneState::Opening, Contact::Absent(cause)) => LaneState::Absent(format!(
                "verbs needs an IP route to the peer for its set-up: {cause}"
            )),
            (state, _) => state.clone(),
        };
        let states: Vec<_> = peer.rails.iter().map(state).collect();
        states != std::mem::replace(&mut peer.reported, states.clone())
    }

    pub fn lanes(&self, endpoint: Endpoint) -> Vec<LaneStatus> {
        let Some(peer) = self.peer(endpoint) else {
            return Vec::new();
        };
        let status = |((rail, state), index): ((&Rail, &LaneState), u8)| LaneStatus {
            lane: lane(index),
            state: state.clone(),
            name: rail.name.clone(),
            device: self.adapters[rail.port].found.name(),
        };
        peer.rails
            .iter()
            .zip(&peer.reported)
            .zip(0..)
            .map(status)
            .collect()
    }

    /// Fails the lanes of a port that has gone down or moved, and retries those of one that is back.
    pub(super) fn take_port_events(&mut self) {
        for index in 0..self.adapters.len() {
            let context = self.adapters[index].found.context.clone();
            while let Some(event) = context.next_event() {
                let shares = |adapter: &super::Adapter| {
                    std::sync::Arc::ptr_eq(&adapter.found.context, &context)
                };
                for at in (0..self.adapters.len())
                    .filter(|&at| shares(&self.adapters[at]))
                    .collect::<Vec<_>>()
                {
                    let adapter = &mut self.adapters[at];
                    let failure = match event {
                        Event::Fatal => {
                            adapter
                                .port
                                .iter_mut()
                                .for_each(|port| port.has_failed = true);
                            Some(format!("adapter {} has failed", adapter.found.device))
                        }
                        Event::PortChanged(number) if number != adapter.found.number => continue,
                        Event::PortChanged(_) => match adapter.found.query() {
                            Ok(now) if now == adapter.found.attachment => None,
                            Ok(_) => {
                                Some(format!("port {} has a new address", adapter.found.name()))
                            }
                            Err(cause) => Some(cause),
                        },
                    };
                    self.affect_port(at, failure);
                }
            }
        }
    }

    fn affect_port(&mut self, port: usize, failure: Option<String>) {
        for &endpoint in &self.known {
            let peer = self.peers[endpoint.index()]
                .as_mut()
                .expect("the peer is planned");
            // A lane that nothing can replace is left to the adapter's retries: the port may return.
            let is_replaceable = peer.has_tcp || peer.rails.len() > 1;
            for rail in peer.rails.iter_mut().filter(|rail| rail.port == port) {
                rail.next_offer = Duration::ZERO;
                if let (Some(connection), Some(cause), true) =
                    (&mut rail.connection, &failure, is_replaceable)
                {
                    connection.channel.failure.get_or_insert(cause.clone());
                }
            }
            self.due.push(endpoint);
        }
    }
}

impl Rail {
    fn tell(&mut self, index: usize, says: Says) {
        self.last_note = Some(Note {
            rail: index as u8,
            generation: self.generation,
            says,
        });
        self.unsent = self.last_note;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports(is_ethernet: bool, gids: &[&str]) -> Vec<PortAddress> {
        let port = |gid: &&str| PortAddress {
            gid: gid.parse::<std::net::Ipv6Addr>().unwrap().octets(),
            is_ethernet,
        };
        gids.iter().map(port).collect()
    }

    #[test]
    fn ports_pair_by_subnet_and_otherwise_in_order() {
        let roce = |gids| ports(true, gids);
        let crossed = pair_up(
            &roce(&["::ffff:10.1.0.1", "::ffff:10.2.0.1"]),
            &roce(&["::ffff:10.2.0.2", "::ffff:10.1.0.2"]),
        );
        assert_eq!(crossed, [(0, 1), (1, 0)]);
        let (own, theirs) = (
            ports(false, &["fe80::9", "fe80::1"]),
            ports(false, &["fe80::2", "fe80::8", "fe80::7"]),
        );
        assert_eq!(pair_up(&own, &theirs), [(0, 0), (1, 1)]);
        assert_eq!(pair_up(&own, &roce(&["fe80::9"])), []);
    }
}
