//! Messages that wait for a receive.

use std::collections::VecDeque;

use super::SCAN_LIMIT;
use super::chains::{Chains, set_growing};
use crate::message::{Envelope, Pattern, Wildcards};
use crate::slab::SlabKey;

/// Where a search found a message.
#[derive(Clone, Copy)]
enum Place {
    Listed(usize),
    Hashed,
}

#[derive(Default)]
pub(in crate::proto) struct Unexpected {
    listed: VecDeque<(Envelope, SlabKey)>,
    /// One table for each kind of pattern. Those for wildcards are filled when first searched.
    hashed: [Chains; 4],
    /// A bit for each wildcard table that holds all hashed messages; the rest are empty.
    filled: u8,
    /// Each hashed message's envelope and order of arrival.
    details: Vec<(Envelope, u64)>,
    next_age: u64,
}

impl Unexpected {
    #[inline(always)]
    fn any_hashed(&self) -> bool {
        !self.hashed[Wildcards::None as usize].is_empty()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && !self.any_hashed()
    }

    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, message: SlabKey) {
        self.listed.push_back((envelope, message));
    }

    /// The oldest message that `pattern` accepts.
    pub fn peek(&mut self, pattern: Pattern) -> Option<SlabKey> {
        self.search(pattern).map(|(_, message)| message)
    }

    /// Takes out the oldest message that `pattern` accepts.
    #[inline]
    pub fn take(&mut self, pattern: Pattern) -> Option<SlabKey> {
        let (place, message) = self.search(pattern)?;
        match place {
            Place::Listed(0) => drop(self.listed.pop_front()),
            Place::Listed(index) => drop(self.listed.remove(index)),
            Place::Hashed => self.unhash(message),
        }
        Some(message)
    }

    /// Takes out every message whose envelope is `unwanted`.
    pub fn take_all(&mut self, unwanted: impl Fn(Envelope) -> bool) -> Vec<SlabKey> {
        let hashed = self.hashed[Wildcards::None as usize].entries();
        let mut taken: Vec<_> = hashed
            .filter(|key| unwanted(self.details[key.index()].0))
            .collect();
        taken.iter().for_each(|&message| self.unhash(message));
        self.listed.retain(|&(envelope, message)| {
            let goes = unwanted(envelope);
            taken.extend(goes.then_some(message));
            !goes
        });
        taken
    }

    #[inline]
    fn search(&mut self, pattern: Pattern) -> Option<(Place, SlabKey)> {
        if self.any_hashed()
            && let Some(message) = self.first_hashed(pattern)
        {
            return Some((Place::Hashed, message));
        }
        let mut front = self.listed.iter().take(SCAN_LIMIT);
        if let Some(index) = front.position(|(envelope, _)| pattern.matches(*envelope)) {
            return Some((Place::Listed(index), self.listed[index].1));
        }
        if self.listed.len() <= SCAN_LIMIT {
            return None;
        }
        self.hash_listed();
        Some((Place::Hashed, self.first_hashed(pattern)?))
    }

    #[inline]
    fn first_hashed(&mut self, pattern: Pattern) -> Option<SlabKey> {
        if !self.is_filled(pattern.wildcards) {
            self.fill(pattern.wildcards);
        }
        self.hashed[pattern.wildcards as usize].first(pattern.key)
    }

    #[inline(always)]
    fn is_filled(&self, kind: Wildcards) -> bool {
        kind == Wildcards::None || self.filled & (1 << kind as u8) != 0
    }

    #[cold]
    fn fill(&mut self, kind: Wildcards) {
        let mut messages: Vec<_> = self.hashed[Wildcards::None as usize].entries().collect();
        messages.sort_unstable_by_key(|message| self.details[message.index()].1);
        for message in messages {
            if let Some(key) = kind.key_of(self.details[message.index()].0) {
                self.hashed[kind as usize].push(key, message);
            }
        }
        self.filled |= 1 << kind as u8;
    }

    #[inline(never)]
    fn hash_listed(&mut self) {
        while let Some((envelope, message)) = self.listed.pop_front() {
            set_growing(&mut self.details, message, (envelope, self.next_age));
            self.next_age += 1;
            self.in_each_table(envelope, |chains, key| chains.push(key, message));
        }
    }

    #[inline]
    fn unhash(&mut self, message: SlabKey) {
        let (envelope, _) = self.details[message.index()];
        self.in_each_table(envelope, |chains, key| chains.remove(key, message));
        if !self.any_hashed() {
            self.filled = 0;
        }
    }

    #[inline(always)]
    fn in_each_table(
        &mut self,
        envelope: Envelope,
        change: impl Fn(&mut Chains, crate::message::Key),
    ) {
        for kind in Wildcards::ALL {
            if self.is_filled(kind)
                && let Some(key) = kind.key_of(envelope)
            {
                change(&mut self.hashed[kind as usize], key);
            }
        }
    }
}
