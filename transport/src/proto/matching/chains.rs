//! A hash table of first-in, first-out queues, from which any entry leaves in constant time.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::message::Key;
use crate::slab::SlabKey;

const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Node {
    entry: SlabKey,
    before: u32,
    after: u32,
}

#[derive(Clone, Copy)]
struct Ends {
    first: u32,
    last: u32,
}

#[derive(Default)]
pub(super) struct Chains {
    queues: FxHashMap<Key, Ends>,
    /// Indexed like the slab that the entries belong to.
    nodes: Vec<Node>,
}

impl Chains {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    #[inline]
    pub fn push(&mut self, key: Key, entry: SlabKey) {
        let index = entry.index() as u32;
        let mut node = Node {
            entry,
            before: END,
            after: END,
        };
        match self.queues.entry(key) {
            Entry::Vacant(vacant) => drop(vacant.insert(Ends {
                first: index,
                last: index,
            })),
            Entry::Occupied(mut queue) => {
                node.before = std::mem::replace(&mut queue.get_mut().last, index);
                self.nodes[node.before as usize].after = index;
            }
        }
        set_growing(&mut self.nodes, entry, node);
    }

    #[inline]
    pub fn first(&self, key: Key) -> Option<SlabKey> {
        let ends = self.queues.get(&key)?;
        Some(self.nodes[ends.first as usize].entry)
    }

    /// `entry` must be queued under `key`.
    #[inline]
    pub fn remove(&mut self, key: Key, entry: SlabKey) {
        let Node { before, after, .. } = self.nodes[entry.index()];
        if before == END && after == END {
            self.queues.remove(&key);
            return;
        }
        let ends = self.queues.get_mut(&key).expect("the entry is queued");
        match before {
            END => ends.first = after,
            _ => self.nodes[before as usize].after = after,
        }
        match after {
            END => ends.last = before,
            _ => self.nodes[after as usize].before = before,
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = SlabKey> {
        self.queues.values().flat_map(|ends| {
            let next = |node: &&Node| self.nodes.get(node.after as usize);
            std::iter::successors(self.nodes.get(ends.first as usize), next).map(|node| node.entry)
        })
    }
}

/// Stores `value` in a table that is indexed like the slab of `entry`.
#[inline]
pub(super) fn set_growing<T: Copy>(table: &mut Vec<T>, entry: SlabKey, value: T) {
    match table.get_mut(entry.index()) {
        Some(slot) => *slot = value,
        None => table.resize(entry.index() + 1, value),
    }
}
