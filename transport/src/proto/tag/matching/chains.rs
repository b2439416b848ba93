//! A hash table of first-in, first-out queues, from which any entry leaves in constant time.
//!
//! It is not a general map because matching has a habit to exploit: programs count their tags up,
//! and neighbouring tags get neighbouring buckets here.

use crate::types::envelope::Key;
use crate::types::slab::SlabKey;

/// So many masks at once get a table, whose size follows all entries. Patterns with further ones are compared one by one.
pub(super) const MAX_MASKS: usize = 8;
const END: u32 = u32::MAX;
const MIN_BUCKETS: usize = 64;

#[derive(Clone, Copy)]
struct Node {
    key: Key,
    entry: SlabKey,
    /// The order of pushing, as the owner counts it.
    age: u64,
    /// In a queue's first node, its last.
    before: u32,
    after: u32,
    /// In a queue's first node, the next queue in the bucket.
    next_queue: u32,
}

#[derive(Default)]
pub(super) struct Chains {
    /// The first queue of each bucket. Their number is a power of two, or zero.
    buckets: Vec<u32>,
    /// Indexed like the slab that the entries belong to.
    nodes: Vec<Node>,
    queues: usize,
}

/// Where a queue hangs: on its bucket, or on the queue before it there.
#[derive(Clone, Copy)]
struct Hook {
    bucket: usize,
    previous: u32,
}

impl Chains {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queues == 0
    }

    #[inline(always)]
    fn bucket_of(&self, key: Key) -> usize {
        key.hash() as usize & self.buckets.len().wrapping_sub(1)
    }

    /// The first node under `key`, and where it hangs.
    #[inline(always)]
    fn find(&self, key: Key) -> Option<(u32, Hook)> {
        let mut hook = Hook {
            bucket: self.bucket_of(key),
            previous: END,
        };
        let mut index = *self.buckets.get(hook.bucket)?;
        loop {
            let node = self.nodes.get(index as usize)?;
            if node.key == key {
                return Some((index, hook));
            }
            (hook.previous, index) = (index, node.next_queue);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, key: Key, entry: SlabKey, age: u64) {
        let index = entry.index() as u32;
        let (mut before, mut next_queue) = (index, END);
        if let Some((first, _)) = self.find(key) {
            before = std::mem::replace(&mut self.nodes[first as usize].before, index);
            self.nodes[before as usize].after = index;
        } else {
            if 2 * self.queues >= self.buckets.len() {
                self.rehash();
            }
            self.queues += 1;
            let bucket = self.bucket_of(key);
            next_queue = std::mem::replace(&mut self.buckets[bucket], index);
        }
        if self.nodes.len() <= entry.index() {
            self.make_node(key, entry);
        }
        self.nodes[entry.index()] = Node {
            key,
            entry,
            age,
            before,
            after: END,
            next_queue,
        };
    }

    #[cold]
    fn make_node(&mut self, key: Key, entry: SlabKey) {
        let unused = Node {
            key,
            entry,
            age: 0,
            before: END,
            after: END,
            next_queue: END,
        };
        self.nodes.resize(entry.index() + 1, unused);
    }

    /// Brings the table to between two and four buckets a queue.
    #[cold]
    fn rehash(&mut self) {
        let firsts: Vec<_> = self.firsts().collect();
        self.buckets = vec![END; (2 * self.queues + 1).next_power_of_two().max(MIN_BUCKETS)];
        for first in firsts {
            let bucket = self.bucket_of(self.nodes[first as usize].key);
            self.nodes[first as usize].next_queue =
                std::mem::replace(&mut self.buckets[bucket], first);
        }
    }

    #[inline]
    pub fn first(&self, key: Key) -> Option<SlabKey> {
        self.find(key)
            .map(|(first, _)| self.nodes[first as usize].entry)
    }

    /// Takes out the first entry under `key`.
    #[inline(always)]
    pub fn pop(&mut self, key: Key) -> Option<SlabKey> {
        self.pop_with(key, Some)
    }

    /// Takes out the first entry under `key`, unless `take` refuses it.
    #[inline(always)]
    pub fn pop_with<R>(&mut self, key: Key, take: impl FnOnce(SlabKey) -> Option<R>) -> Option<R> {
        let (first, hook) = self.find(key)?;
        let Node {
            entry,
            before,
            after,
            next_queue,
            ..
        } = self.nodes[first as usize];
        let taken = take(entry)?;
        let successor = match self.nodes.get_mut(after as usize) {
            Some(second) => {
                (second.before, second.next_queue) = (before, next_queue);
                after
            }
            None => {
                self.queues -= 1;
                next_queue
            }
        };
        match self.nodes.get_mut(hook.previous as usize) {
            Some(previous) => previous.next_queue = successor,
            None => self.buckets[hook.bucket] = successor,
        }
        Some(taken)
    }

    /// `entry` must be queued.
    pub fn remove(&mut self, entry: SlabKey) {
        let Node {
            key, before, after, ..
        } = self.nodes[entry.index()];
        // The last node, which is before the first, leads nowhere.
        let is_first = self.nodes[before as usize].after == END;
        if is_first {
            self.pop(key);
            return;
        }
        self.nodes[before as usize].after = after;
        let next = match after {
            END => self.find(key).expect("the entry is queued").0,
            after => after,
        };
        self.nodes[next as usize].before = before;
    }

    /// The key and age of an entry that is queued.
    #[inline]
    pub fn details(&self, entry: SlabKey) -> (Key, u64) {
        let node = &self.nodes[entry.index()];
        (node.key, node.age)
    }

    /// The entries under `key`, the first first.
    pub fn queue(&self, key: Key) -> impl Iterator<Item = SlabKey> {
        let first = self.find(key).map_or(END, |(first, _)| first);
        (self.follow(first, |node| node.after)).map(|index| self.nodes[index as usize].entry)
    }

    fn firsts(&self) -> impl Iterator<Item = u32> {
        self.buckets
            .iter()
            .flat_map(|&first| self.follow(first, |node| node.next_queue))
    }

    fn follow(&self, start: u32, step: fn(&Node) -> u32) -> impl Iterator<Item = u32> {
        let present = |index: u32| (index != END).then_some(index);
        std::iter::successors(present(start), move |&index| {
            present(step(&self.nodes[index as usize]))
        })
    }

    /// It visits every bucket, so a table that a past burst has left large shrinks first.
    pub fn entries(&mut self) -> Vec<SlabKey> {
        if self.buckets.len() > MIN_BUCKETS.max(16 * self.queues) {
            self.rehash();
        }
        let all = self
            .firsts()
            .flat_map(|first| self.follow(first, |node| node.after));
        all.map(|index| self.nodes[index as usize].entry).collect()
    }

    /// What making the table again, or visiting all of it, would cost.
    #[cfg(test)]
    pub fn sizes(&self) -> (usize, usize) {
        (self.nodes.len(), self.buckets.len())
    }
}
