//! Receives that wait for a message.

use std::collections::VecDeque;

use super::SCAN_LIMIT;
use super::chains::{Chains, set_growing};
use crate::message::{Envelope, Pattern, Wildcards};
use crate::slab::SlabKey;

#[derive(Default)]
pub(in crate::proto) struct Posted {
    listed: VecDeque<(Pattern, SlabKey)>,
    /// One table for each kind of pattern.
    hashed: [Chains; 4],
    hashed_count: usize,
    /// The order of posting, which decides between the tables.
    ages: Vec<u64>,
    next_age: u64,
}

impl Posted {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.hashed_count == 0
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receive: SlabKey) {
        self.listed.push_back((pattern, receive));
    }

    /// Takes out the oldest receive that accepts `envelope`.
    #[inline(always)]
    pub fn take(&mut self, envelope: Envelope) -> Option<SlabKey> {
        if self.hashed_count == 0 {
            let &(pattern, receive) = self.listed.front()?;
            if pattern.matches(envelope) {
                self.listed.pop_front();
                return Some(receive);
            }
        }
        self.search(envelope)
    }

    #[inline(never)]
    fn search(&mut self, envelope: Envelope) -> Option<SlabKey> {
        if let Some(receive) = self.take_hashed(envelope) {
            return Some(receive);
        }
        let mut front = self.listed.iter().take(SCAN_LIMIT);
        if let Some(place) = front.position(|(pattern, _)| pattern.matches(envelope)) {
            return self.listed.remove(place).map(|(_, receive)| receive);
        }
        if self.listed.len() <= SCAN_LIMIT {
            return None;
        }
        self.hash_listed();
        self.take_hashed(envelope)
    }

    #[inline]
    fn take_hashed(&mut self, envelope: Envelope) -> Option<SlabKey> {
        let candidates = Wildcards::ALL.into_iter().filter_map(|kind| {
            let chains = &self.hashed[kind as usize];
            let key = kind.key_of(envelope).filter(|_| !chains.is_empty())?;
            Some((kind, key, chains.first(key)?))
        });
        let (kind, key, receive) = candidates.min_by_key(|(.., first)| self.ages[first.index()])?;
        self.hashed[kind as usize].remove(key, receive);
        self.hashed_count -= 1;
        Some(receive)
    }

    fn hash_listed(&mut self) {
        self.hashed_count += self.listed.len();
        for (pattern, receive) in self.listed.drain(..) {
            self.hashed[pattern.wildcards as usize].push(pattern.key, receive);
            set_growing(&mut self.ages, receive, self.next_age);
            self.next_age += 1;
        }
    }

    /// `receive` must be waiting with `pattern`.
    pub fn remove(&mut self, pattern: Pattern, receive: SlabKey) {
        let mut front = self.listed.iter().take(SCAN_LIMIT);
        if let Some(place) = front.position(|(_, listed)| *listed == receive) {
            self.listed.remove(place);
            return;
        }
        self.hash_listed();
        self.hashed[pattern.wildcards as usize].remove(pattern.key, receive);
        self.hashed_count -= 1;
    }
}
