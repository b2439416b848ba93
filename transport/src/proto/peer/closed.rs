//! Which shared connections have ended lately, so that a new one gets another number and a straggler
//! of the old one is turned away. Its size is bounded.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::types::address::ConnectionId;

const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct ClosedConnections {
    /// By the other worker's name: the first number that is unused, and whether that worker may live on.
    unused: FxHashMap<u64, (ConnectionId, bool)>,
    /// The names, the oldest first.
    order: VecDeque<u64>,
    /// Unused with all the living workers that are no longer remembered here, but may remember this one.
    floor: ConnectionId,
}

impl ClosedConnections {
    pub fn add(&mut self, name: u64, connection: ConnectionId, may_live_on: bool) {
        let entry = self.unused.entry(name).or_insert_with(|| {
            self.order.push_back(name);
            Default::default()
        });
        *entry = (entry.0.max(connection.next()), may_live_on);
        if self.order.len() > REMEMBERED
            && let Some(oldest) = self.order.pop_front()
            && let Some((unused, true)) = self.unused.remove(&oldest)
        {
            self.floor = self.floor.max(unused);
        }
    }

    pub fn contains(&self, name: u64, connection: ConnectionId) -> bool {
        (self.unused.get(&name)).is_some_and(|&(unused, _)| connection < unused)
    }

    /// The number for a new connection to that worker.
    pub fn next_for(&self, name: u64) -> ConnectionId {
        (self.unused.get(&name)).map_or(self.floor, |&(unused, _)| unused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_not_used_again_although_its_worker_is_forgotten() {
        for may_live_on in [false, true] {
            let mut closed = ClosedConnections::default();
            closed.add(0, ConnectionId(4), may_live_on);
            assert!(closed.contains(0, ConnectionId(4)) && !closed.contains(0, ConnectionId(5)));
            (1..=3 * REMEMBERED as u64).for_each(|name| closed.add(name, ConnectionId(0), false));
            assert_eq!(
                (closed.unused.len(), closed.order.len()),
                (REMEMBERED, REMEMBERED)
            );
            assert_eq!(closed.next_for(0), ConnectionId(5 * u64::from(may_live_on)));
        }
    }
}
