//! Receives that wait for a message.

use super::chains::Chains;
use super::list::List;
use crate::message::{Envelope, Pattern, Wildcards};
use crate::slab::{Slab, SlabKey};

pub(in crate::proto) struct Posted<R> {
    listed: List<(Pattern, R)>,
    hashed: Slab<(Wildcards, R)>,
    hashed_count: usize,
    /// One table for each kind of pattern.
    tables: [Chains; 4],
    /// The order of posting decides between the tables.
    next_age: u64,
}

impl<R> Default for Posted<R> {
    fn default() -> Self {
        Self {
            listed: List::default(),
            hashed: Slab::default(),
            hashed_count: 0,
            tables: Default::default(),
            next_age: 0,
        }
    }
}

impl<R: Copy> Posted<R> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.hashed_count == 0
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receiver: R) {
        self.listed.push((pattern, receiver));
    }

    /// Whether [`Posted::push`] would allocate.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.listed.is_full()
    }

    /// The oldest receive of all, if it accepts `envelope` and no search is needed to tell.
    #[inline(always)]
    pub fn oldest_for(&self, envelope: Envelope) -> Option<&R> {
        let (pattern, receiver) = self.listed.get(0)?;
        (self.hashed_count == 0 && pattern.matches(envelope)).then_some(receiver)
    }

    /// Every receive, the oldest first, unless some are hashed.
    #[inline(always)]
    pub fn in_order(&self) -> Option<&[(Pattern, R)]> {
        (self.hashed_count == 0).then(|| self.listed.items())
    }

    /// The same, if comparing each costs no more than a search.
    #[inline(always)]
    pub fn if_few(&self) -> Option<&[(Pattern, R)]> {
        self.in_order().filter(|_| !self.listed.is_long())
    }

    /// Takes out the first receives that [`Posted::oldest_for`] or [`Posted::in_order`] has shown.
    #[inline(always)]
    pub fn take_oldest(&mut self, count: usize) {
        self.listed.remove_first(count);
    }

    /// Whether the hashed receives, which are the oldest, are there and have no wildcards.
    #[inline(always)]
    pub fn has_only_exact_hashed(&self) -> bool {
        self.hashed_count > 0 && self.tables[1..].iter().all(Chains::is_empty)
    }

    /// As [`Posted::take`] if [`Posted::has_only_exact_hashed`], the receive is one of those and
    /// `take` accepts it. Otherwise it changes nothing, and returns false.
    #[inline(always)]
    pub fn take_exact_with(&mut self, envelope: Envelope, take: impl FnOnce(&R) -> bool) -> bool {
        let taken = self.tables[Wildcards::None as usize].pop_with(
            Wildcards::None.key_of(envelope),
            #[inline(always)]
            |entry| take(&self.hashed[entry].1).then_some(entry),
        );
        taken.map(|entry| self.forget(entry)).is_some()
    }

    /// Takes out the oldest receive that accepts `envelope`.
    #[inline(always)]
    pub fn take(&mut self, envelope: Envelope) -> Option<R> {
        if self.hashed_count > 0
            && let Some(receiver) = self.take_hashed(envelope)
        {
            return Some(receiver);
        }
        if let Some(place) = self.listed.scan(|(pattern, _)| pattern.matches(envelope)) {
            return Some(self.listed.remove(place).1);
        }
        if !self.listed.is_long() {
            return None;
        }
        self.hash_listed();
        self.take_hashed(envelope)
    }

    #[inline(never)]
    fn take_hashed(&mut self, envelope: Envelope) -> Option<R> {
        if self.has_only_exact_hashed() {
            let entry =
                self.tables[Wildcards::None as usize].pop(Wildcards::None.key_of(envelope))?;
            return Some(self.forget(entry));
        }
        let candidates =
            Wildcards::ALL
                .into_iter()
                .zip(&self.tables)
                .filter_map(|(kind, table)| {
                    let entry = table.first(kind.key_of(envelope))?;
                    Some((table.details(entry).1, entry))
                });
        let (_, oldest) = candidates.min_by_key(|(age, _)| *age)?;
        Some(self.unhash(oldest))
    }

    #[inline(never)]
    fn hash_listed(&mut self) {
        for (pattern, receiver) in self.listed.drain() {
            self.hashed_count += 1;
            let entry = self.hashed.insert((pattern.wildcards(), receiver));
            self.tables[pattern.wildcards() as usize].push(pattern.key, entry, self.next_age);
            self.next_age += 1;
        }
    }

    fn unhash(&mut self, entry: SlabKey) -> R {
        self.tables[self.hashed[entry].0 as usize].remove(entry);
        self.forget(entry)
    }

    #[inline(always)]
    fn forget(&mut self, entry: SlabKey) -> R {
        let receiver = self.hashed[entry].1;
        self.hashed.forget(entry);
        self.hashed_count -= 1;
        receiver
    }

    /// Takes out the receive that `is_it`, if that waits with `pattern`.
    pub fn remove(&mut self, pattern: Pattern, is_it: impl Fn(&R) -> bool) -> Option<R> {
        if let Some(place) = self.listed.scan(|(_, receiver)| is_it(receiver)) {
            return Some(self.listed.remove(place).1);
        }
        self.hash_listed();
        let mut alike = self.tables[pattern.wildcards() as usize].inwards(pattern.key);
        let entry = alike.find(|&entry| is_it(&self.hashed[entry].1))?;
        drop(alike);
        Some(self.unhash(entry))
    }

    /// Every receive, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Pattern, R)> {
        let describe = |(entry, &(kind, receiver)): (SlabKey, &(Wildcards, R))| {
            let (key, age) = self.tables[kind as usize].details(entry);
            (age, (kind.pattern_of(key), receiver))
        };
        let mut hashed: Vec<_> = self.hashed.iter().map(describe).collect();
        hashed.sort_unstable_by_key(|&(age, _)| age);
        let listed = (0..).map_while(|place| self.listed.get(place).copied());
        hashed.into_iter().map(|(_, receive)| receive).chain(listed)
    }

    /// Takes out every receive that is `unwanted`.
    pub fn take_all(&mut self, unwanted: impl Fn(&R) -> bool) -> Vec<R> {
        self.hash_listed();
        let entries = self.hashed.iter().filter(|(_, hashed)| unwanted(&hashed.1));
        let entries: Vec<_> = entries.map(|(entry, _)| entry).collect();
        entries
            .into_iter()
            .map(|entry| self.unhash(entry))
            .collect()
    }
}
