//! The `verbs` link: InfiniBand and RoCE, with a lane for each pair of ports.
//!
//! Frames travel as a stream of bytes, as over TCP. Beside them the link offers RDMA, which needs no
//! call from the peer. It makes no use of the adapter's atomics: those cover only 64 bits, are
//! rarely atomic with the processor's own, and cannot be repeated after a failure.

mod adapter;
mod attachment;
mod channel;
mod device;
mod discovery;
mod failure;
mod library;
mod message;
mod objects;
mod pairing;
mod peer;
mod pinning;
mod pool;
mod port;
mod queue_pair;
mod rdma;
pub(super) mod route;
mod table;
mod transfer;
mod wireup;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rucx_params::Config;

pub(super) use self::discovery::query;
use self::peer::{Peer, Rail};
use self::rdma::Regions;
use self::route::{ROUTE, lane};
use self::table::Table;
use self::wireup::Wireup;
use super::bootstrap::Bootstrap;
use super::{
    Buffered, Class, ConnectError, Full, Inbox, Lane, LaneState, LaneStatus, Link, Marks, Purpose,
    Rdma, Route, Transfer,
};
use crate::datatype::Block;
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// How often requests that asked for no completion are confirmed. Later traffic mostly does it for free.
const CONFIRM_EVERY: Duration = Duration::from_millis(10);
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Verbs {
    table: Table,
    wireup: Wireup,
    regions: Regions,
    next_tick: Duration,
    next_confirmation: Duration,
}

impl Verbs {
    /// Finds the ports, and lists them in `address`. An event of theirs makes `poller` readable.
    pub fn new(config: &Config, address: &mut Address, poller: Arc<OwnedFd>) -> Self {
        let found = discovery::discover(config);
        let absence = found.as_ref().err().cloned();
        let table = Table::new(found.unwrap_or_default(), poller);
        address.verbs = adapter::ports(&table.adapters);
        Self {
            table,
            wireup: Wireup {
                own: address.clone(),
                timeout: config.peer_timeout,
                absence,
            },
            regions: Regions::default(),
            next_tick: Duration::ZERO,
            next_confirmation: Duration::ZERO,
        }
    }

    /// Opens, probes and closes lanes, by what `bootstrap` has heard and `run_timers` has made due.
    pub fn wire_up(&mut self, bootstrap: &mut impl Bootstrap, inbox: &mut impl Inbox) {
        self.wireup.run(&mut self.table, bootstrap, inbox);
    }

    /// The worker's whole address, once every link has added its part.
    pub fn publish(&mut self, address: &Address) {
        self.wireup.own = address.clone();
    }

    /// The network devices that carry the ports, where they have any. `None` without a port.
    pub fn network_devices(&self) -> Option<Vec<String>> {
        let adapters = &self.table.adapters;
        let devices = adapters
            .iter()
            .filter_map(|adapter| adapter.found.network_device());
        (!adapters.is_empty()).then(|| devices.collect())
    }

    /// For a job that has no other link, and should hear at once that this one cannot work.
    pub fn open_ports(&mut self) -> Result<(), String> {
        let causes: Vec<_> = (0..self.table.adapters.len())
            .filter_map(|index| self.table.open_port(index).err())
            .collect();
        match causes.len() == self.table.adapters.len() {
            true => Err(self.wireup.absence.clone().unwrap_or(causes.join("; "))),
            false => Ok(()),
        }
    }

    #[inline(always)]
    pub fn is_in_use(&self) -> bool {
        let table = &self.table;
        table.channels > 0 || !table.active.is_empty() || !table.finished.is_empty()
    }
}

impl Link for Verbs {
    /// The lanes open in [`Verbs::wire_up`], once the bootstrap reaches the peer.
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, ConnectError> {
        self.wireup
            .plan(&mut self.table, peer, address)
            .map_err(ConnectError::OutOfReach)?;
        Ok(ROUTE)
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.table.peers.get(peer).is_some()
    }

    fn disconnect(&mut self, endpoint: Endpoint) {
        let table = &mut self.table;
        let Some(peer) = table.peers.get_mut(endpoint) else {
            return;
        };
        // The transfers have lost their buffers, so what completes from here on must not count.
        for connection in peer.rails.iter_mut().flat_map(|rail| &mut rail.connection) {
            connection.channel.failure.get_or_insert_default();
        }
        for index in 0..peer.rails.len() {
            failure::drain(table, endpoint, index);
            failure::destroy(table, endpoint, index);
        }
        table.peers.remove(endpoint);
        table.known.retain(|&known| known != endpoint);
        table.finished.retain(|&(peer, ..)| peer != endpoint);
    }

    fn forget(&mut self, endpoint: Endpoint) {
        self.disconnect(endpoint);
        self.table.active.retain(|&active| active != endpoint);
        self.table.due.retain(|&due| due != endpoint);
    }

    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, _: usize) -> bool {
        self.table
            .connection(peer, lane)
            .is_some_and(|connection| connection.outbound.has_room(class))
    }

    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        let (connection, port) = self.table.sender(peer, lane, class)?;
        let (channel, outbound) = (&mut connection.channel, &mut connection.outbound);
        outbound.send(|pieces| channel.write(port, pieces), len, fill);
        Ok(())
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let (connection, port) = self.table.sender(peer, lane, Class::Data)?;
        let (channel, outbound) = (&mut connection.channel, &mut connection.outbound);
        outbound.send_zero_copy(|pieces| channel.write(port, pieces), header, payload);
        Ok(())
    }

    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let table = &mut self.table;
        table.collect();
        let (mut events, mut index) = (0, 0);
        while let Some(&endpoint) = table.active.get(index) {
            let Some(peer) = table.peers.get(endpoint) else {
                table.active.swap_remove(index);
                continue;
            };
            let (rails, has_unposted) = (peer.rails.len(), peer.transfers.has_unposted());
            if has_unposted {
                rdma::post_pieces(table, endpoint);
            }
            let mut is_stopped = false;
            for rail in 0..rails {
                let turn = table.read(endpoint, rail, inbox);
                events += turn.events.max(turn.is_stopped.into());
                is_stopped |= turn.is_stopped;
            }
            if is_stopped {
                // Another peer comes first next time.
                table.active.rotate_left(index + 1);
                break;
            }
            index += 1;
        }
        events += table.finished.len();
        for (peer, id, is_whole) in table.finished.drain(..) {
            inbox.transferred(peer, id, is_whole);
        }
        events
    }

    /// Takes the adapters' events. [`Verbs::wire_up`] must follow, and acts on them.
    fn run_timers(&mut self, now: Instant, _: &mut impl Inbox) -> Result<(), Error> {
        let table = &mut self.table;
        table.clock.advance(now);
        let clock = table.clock.now();
        failure::take_events(table);
        failure::give_up_failed_ports(table);
        let ticks = clock >= self.next_tick;
        for port in table
            .adapters
            .iter_mut()
            .flat_map(|adapter| &mut adapter.port)
        {
            port.queues.take_notices();
            port.can_grow |= ticks;
            port.refill();
            if let Some(shortage) = port.shortage.take() {
                table.warnings.note("more buffers", shortage);
            }
        }
        let confirms = clock >= self.next_confirmation;
        if confirms {
            self.next_confirmation = clock + CONFIRM_EVERY;
        }
        let mut active = std::mem::take(&mut table.active);
        active.retain(|&endpoint| {
            let has_unread = table.has_unread(endpoint);
            let Some(peer) = table.peers.get_mut(endpoint) else {
                return false;
            };
            peer.is_active = has_unread || peer.transfers.has_unposted();
            for rail in peer.rails.iter_mut().filter(|rail| rail.is_up()) {
                // Requests that asked for no completion are confirmed by one that does.
                if let Some((connection, port)) = rail.connection_and_port(&mut table.adapters)
                    && !connection.channel.is_idle()
                {
                    if confirms {
                        connection.channel.probe(port);
                    }
                    peer.is_active = true;
                }
            }
            peer.is_active
        });
        table.active = active;
        if ticks {
            self.next_tick = clock + TICK;
            table.due.clone_from(&table.known);
        }
        Ok(())
    }

    fn request_wakeup(&mut self) -> bool {
        let table = &mut self.table;
        if table.channels == 0 {
            return table.finished.is_empty();
        }
        for port in table.adapters.iter().flat_map(|adapter| &adapter.port) {
            port.queues.request_notice();
        }
        // A completion before the request gives no notice.
        let before = table.completions;
        table.collect();
        before == table.completions
            && table.finished.is_empty()
            && table.due.is_empty()
            && !table.active.iter().any(|&peer| table.has_unread(peer))
    }

    fn next_warning(&mut self) -> Option<String> {
        self.table.warnings.waiting.pop()
    }
}

impl Buffered for Verbs {
    fn lanes(&self, endpoint: Endpoint) -> Vec<LaneStatus> {
        let Some(peer) = self.table.peers.get(endpoint) else {
            return Vec::new();
        };
        let status = |((rail, state), index): ((&Rail, &LaneState), u8)| LaneStatus {
            lane: lane(index),
            attributes: ROUTE.attributes,
            state: state.clone(),
            name: rail.name.clone(),
            device: self.table.adapters[rail.port].found.name(),
        };
        let rails = peer.rails.iter().zip(&peer.reported);
        rails.zip(0..).map(status).collect()
    }

    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool {
        self.table.activate(peer);
        let Some((connection, port)) = self.table.connection_and_port(peer, lane.rail.into())
        else {
            return false;
        };
        let (channel, outbound) = (&mut connection.channel, &mut connection.outbound);
        !outbound.is_empty() && outbound.write(|pieces| channel.write(port, pieces))
    }

    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks {
        self.table
            .connection(peer, lane)
            .map_or(Marks::default(), |connection| connection.outbound.marks())
    }

    fn is_delivered(&self, peer: Endpoint, lane: Lane) -> bool {
        let is_up = |peer: &Peer| peer.rails[usize::from(lane.rail)].is_up();
        !self.table.peers.get(peer).is_some_and(is_up)
            || self.table.connection(peer, lane).is_none_or(|connection| {
                connection.outbound.is_empty() && connection.channel.is_idle()
            })
    }
}

impl Rdma for Verbs {
    fn pin(&mut self, purpose: Purpose) -> Option<MemoryHandle> {
        self.regions.pin(&mut self.table, purpose)
    }

    fn can_transfer(&self, peer: Endpoint, remote: RemoteKey) -> bool {
        let has_way = |peer: &Peer| peer.ways(remote).next().is_some();
        self.table.peers.get(peer).is_some_and(has_way)
    }

    fn transfer(&mut self, peer: Endpoint, transfer: Transfer) {
        self.regions.transfer(&mut self.table, peer, transfer);
    }
}
