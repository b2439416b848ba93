//! Which shared connections have ended lately, so that a new one gets another number and a straggler
//! of the old one is turned away. Its size is bounded.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::types::address::ConnectionId;

const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct ClosedConnections {
    /// By the other worker's name, the first number that is unused.
    unused: FxHashMap<u64, ConnectionId>,
    /// The names, the oldest first.
    order: VecDeque<u64>,
}

impl ClosedConnections {
    pub fn add(&mut self, name: u64, connection: ConnectionId) {
        let unused = self.unused.entry(name).or_insert_with(|| {
            self.order.push_back(name);
            ConnectionId::default()
        });
        *unused = connection.next().max(*unused);
        if self.order.len() > REMEMBERED
            && let Some(oldest) = self.order.pop_front()
        {
            self.unused.remove(&oldest);
        }
    }

    /// The number for a new connection to that worker. All lower ones have ended.
    pub fn next_for(&self, name: u64) -> ConnectionId {
        self.unused.get(&name).copied().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_workers_are_remembered() {
        let (mut closed, last) = (ClosedConnections::default(), 3 * REMEMBERED as u64);
        (0..=last).for_each(|name| closed.add(name, ConnectionId(4)));
        closed.add(last, ConnectionId(2));
        assert_eq!(
            (closed.unused.len(), closed.order.len()),
            (REMEMBERED, REMEMBERED)
        );
        assert_eq!([0, last].map(|name| closed.next_for(name).0), [0, 5]);
    }
}
