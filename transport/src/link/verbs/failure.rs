//! How a lane ends: the adapters' events, and taking a queue pair down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll;

use super::device::Event;
use super::message::Says;
use super::peer::Rail;
use super::table::Table;
use crate::link::{Inbox, LaneState};
use crate::types::endpoint::Endpoint;

/// How long a lane's adapter is waited for if there is another lane to use.
pub(super) const STALL: Duration = Duration::from_millis(1500);
/// Soft-RoCE, and an adapter that has failed, may never say that a queue pair is drained.
const LONGEST_DRAIN: Duration = Duration::from_millis(10);

/// Stops the lane's queue pair, and takes its last completions. Destroying it drops those that
/// are left, and with them receive buffers that all the port's lanes need.
pub(super) fn drain(table: &mut Table, endpoint: Endpoint, index: usize) {
    let Some(channel) = table.rail(endpoint, index).channel() else {
        return;
    };
    channel.pair.stop();
    let deadline = Instant::now() + LONGEST_DRAIN;
    let is_busy = |rail: &Rail| rail.channel().is_some_and(|channel| !channel.is_drained);
    while is_busy(table.rail(endpoint, index)) && Instant::now() < deadline {
        take_events(table);
    }
    while table.collect() {}
}

/// Destroys the lane's queue pair, after delivering what had come through it.
pub(super) fn close(table: &mut Table, endpoint: Endpoint, index: usize, inbox: &mut impl Inbox) {
    if table.rail(endpoint, index).connection.is_some() {
        drain(table, endpoint, index);
        while table.read(endpoint, index, inbox).has_more {}
        destroy(table, endpoint, index);
        // Its pieces wait for the next poll. A frame just now may have cost the peer its
        // standing, and the transfers their buffers.
        table.activate(endpoint);
    }
}

/// After [`drain`].
pub(super) fn destroy(table: &mut Table, endpoint: Endpoint, index: usize) {
    let peer = &mut table.peers[endpoint];
    let rail = &mut peer.rails[index];
    let adapter = &mut table.adapters[rail.port];
    if let (Some(connection), Some(port)) = (rail.connection.take(), &mut adapter.port) {
        adapter.owners.remove(&connection.own.number);
        if peer.transfers.take_back(connection.channel.close(port)) {
            rail.late_writes_until = table.clock.now() + STALL;
        }
        table.channels -= 1;
    }
}

pub(super) fn fail(
    table: &mut Table,
    endpoint: Endpoint,
    index: usize,
    cause: String,
    inbox: &mut impl Inbox,
) {
    close(table, endpoint, index, inbox);
    let peer = &mut table.peers[endpoint];
    let is_needed = !peer.has_tcp && !peer.rails.iter().any(Rail::is_up);
    let rail = &mut peer.rails[index];
    let warning = format!(
        "cannot open lane verbs {}: {cause}; going on over TCP",
        rail.name
    );
    rail.state = LaneState::Absent(cause);
    rail.backoff
        .note_failure(table.clock.now(), rail.was_up, is_needed);
    rail.tell(index, Says::Withdrawn);
    // The engine reports only lanes that have worked. A port that cannot open has said why.
    let has_never_worked = |rail: &Rail| !rail.was_up && matches!(rail.state, LaneState::Absent(_));
    if peer.has_tcp && peer.rails.iter().all(has_never_worked) {
        table.warnings.note("a port", warning);
    }
}

/// Marks the channels that the adapters' events concern. It takes none down.
pub(super) fn take_events(table: &mut Table) {
    for index in 0..table.adapters.len() {
        let context = table.adapters[index].found.context.clone();
        while let Some(event) = context.next_event() {
            for at in 0..table.adapters.len() {
                if Arc::ptr_eq(&table.adapters[at].found.context, &context) {
                    handle_event(table, at, event);
                }
            }
        }
    }
}

fn handle_event(table: &mut Table, port: usize, event: Event) {
    let adapter = &mut table.adapters[port];
    match event {
        Event::Fatal => {
            if let Some(port) = &mut adapter.port {
                port.has_failed = true;
            }
            // The descriptor of an adapter that is gone stays ready, and would wake every sleeper.
            if let Ok(events) = adapter.found.context.events() {
                let _ = epoll::delete(&*table.poller, events);
            }
        }
        Event::PortChanged(number) if number == adapter.found.number => {
            adapter.unresolved.clear();
            let failure = match adapter.found.query() {
                Ok(now) if now == adapter.found.attachment => None,
                Ok(_) => Some(format!("port {} has a new address", adapter.found.name())),
                Err(cause) => Some(cause),
            };
            affect_port(table, port, failure, false);
        }
        Event::PortChanged(_) => {}
        Event::PairFailed(number) | Event::PairDrained(number) => {
            let Some(&(endpoint, index)) = adapter.owners.get(&number) else {
                return;
            };
            let connection = table.rail(endpoint, index).connection.as_mut();
            let channel = &mut connection.expect("it owns a queue pair").channel;
            if let Event::PairFailed(_) = event {
                channel
                    .failure
                    .get_or_insert("the adapter has refused one of its requests".to_owned());
                table.due.push(endpoint);
            } else {
                channel.is_drained = true;
            }
        }
    }
}

/// No completion will come from a port whose queues have failed.
pub(super) fn give_up_failed_ports(table: &mut Table) {
    for index in 0..table.adapters.len() {
        let adapter = &table.adapters[index];
        if let Some(port) = &adapter.port
            && port.has_failed
            && port.channels > 0
        {
            let cause = format!("adapter {} has failed", adapter.found.device);
            affect_port(table, index, Some(cause), true);
        }
    }
}

/// Fails the lanes of a port that has gone down or moved, and retries those of one that is back.
fn affect_port(table: &mut Table, port: usize, failure: Option<String>, is_for_good: bool) {
    for &endpoint in &table.known {
        let peer = &mut table.peers[endpoint];
        // A lane that nothing can replace is left to the adapter's retries: the port may return.
        let gives_up = is_for_good || peer.has_spare_lane();
        for rail in peer.rails.iter_mut().filter(|rail| rail.port == port) {
            rail.backoff.start_afresh();
            if let (Some(connection), Some(cause), true) =
                (&mut rail.connection, &failure, gives_up)
            {
                connection.channel.failure.get_or_insert(cause.clone());
            }
        }
        table.due.push(endpoint);
    }
}
