//! Receives that wait for a message.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::chains::{Chains, MAX_MASKS};
use super::list::List;
use crate::types::envelope::{Envelope, Mask, Pattern};
use crate::types::slab::{Slab, SlabKey};

/// `I` tells one receive from all others.
pub(in crate::proto::tag) struct PostedQueue<R, I> {
    listed: List<(Pattern, R)>,
    hashed: Slab<(Place, R)>,
    hashed_count: usize,
    exact: Chains,
    /// One table for each further mask. An empty one passes to the next new mask.
    masked: Vec<(Mask, Chains)>,
    /// The patterns that found no table, with their ages, the oldest first.
    rest: Vec<(Pattern, SlabKey, u64)>,
    /// How many hashed receives are not in `exact`.
    inexact_count: usize,
    /// The order of posting decides between the tables.
    next_age: u64,
    index: Option<Box<Index<I>>>,
}

/// Where a hashed receive is.
#[derive(Clone, Copy)]
enum Place {
    Exact,
    Masked(u8),
    Rest,
}

/// Finds hashed receives by id, for a program that cancels them. Matching does not update it, so
/// its entries may be gone, and it is dropped once most are.
struct Index<I> {
    by_id: FxHashMap<I, SlabKey>,
    /// Entries that have yet to join `by_id`.
    newer: Vec<SlabKey>,
}

impl<R, I> Default for PostedQueue<R, I> {
    fn default() -> Self {
        Self {
            listed: List::default(),
            hashed: Slab::default(),
            hashed_count: 0,
            exact: Chains::default(),
            masked: Vec::new(),
            rest: Vec::new(),
            inexact_count: 0,
            next_age: 0,
            index: None,
        }
    }
}

impl<R: Copy, I: Eq + Hash> PostedQueue<R, I> {
    pub fn len(&self) -> usize {
        self.listed.items().len() + self.hashed_count
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.hashed_count == 0
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receiver: R) {
        self.listed.push((pattern, receiver));
    }

    /// Whether [`PostedQueue::push`] would allocate.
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

    /// As [`PostedQueue::in_order`], if comparing each costs no more than a search.
    #[inline(always)]
    pub fn if_few(&self) -> Option<&[(Pattern, R)]> {
        self.in_order().filter(|_| !self.listed.is_long())
    }

    /// Takes out the first receives that [`PostedQueue::oldest_for`] or [`PostedQueue::in_order`] has shown.
    #[inline(always)]
    pub fn take_oldest(&mut self, count: usize) {
        self.listed.remove_first(count);
    }

    #[inline(always)]
    pub fn has_hashed(&self) -> bool {
        self.hashed_count > 0
    }

    /// Takes out the oldest receive that accepts `envelope`, if that is hashed and `take` agrees.
    #[inline(always)]
    pub fn take_hashed_with(
        &mut self,
        envelope: Envelope,
        take: impl FnOnce(&R) -> bool,
    ) -> Option<R> {
        if self.inexact_count > 0 {
            let entry = self.oldest_hashed(envelope)?;
            return take(&self.hashed[entry].1).then(|| self.unhash(entry));
        }
        let entry = self.exact.pop_with(
            Mask::EXACT.key_of(envelope),
            #[inline(always)]
            |entry| take(&self.hashed[entry].1).then_some(entry),
        )?;
        Some(self.forget(entry))
    }

    #[inline(never)]
    fn oldest_hashed(&self, envelope: Envelope) -> Option<SlabKey> {
        let unhashed = (self.rest.iter()).find(|(pattern, ..)| pattern.matches(envelope));
        let mut oldest = unhashed.map_or((None, u64::MAX), |&(_, entry, age)| (Some(entry), age));
        let mut search = |mask: Mask, table: &Chains| {
            if !table.is_empty()
                && let Some(entry) = table.first(mask.key_of(envelope))
                && let (_, age) = table.details(entry)
                && age < oldest.1
            {
                oldest = (Some(entry), age);
            }
        };
        search(Mask::EXACT, &self.exact);
        (self.masked.iter()).for_each(|(mask, table)| search(*mask, table));
        oldest.0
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
        self.take_hashed_with(envelope, |_| true)
    }

    #[inline(never)]
    fn hash_listed(&mut self) {
        (self.index).take_if(|index| index.by_id.len() + index.newer.len() > 2 * self.hashed_count);
        for (pattern, receiver) in self.listed.drain() {
            self.hashed_count += 1;
            let place = place_for(pattern.mask, &mut self.masked);
            let (entry, age) = (self.hashed.insert((place, receiver)), self.next_age);
            match place {
                Place::Exact => self.exact.push(pattern.key, entry, age),
                Place::Masked(at) => self.masked[usize::from(at)].1.push(pattern.key, entry, age),
                Place::Rest => self.rest.push((pattern, entry, age)),
            }
            self.inexact_count += usize::from(!matches!(place, Place::Exact));
            self.next_age += 1;
            if let Some(index) = &mut self.index {
                index.newer.push(entry);
            }
        }
    }

    fn unhash(&mut self, entry: SlabKey) -> R {
        let place = self.hashed[entry].0;
        match place {
            Place::Exact => self.exact.remove(entry),
            Place::Masked(at) => self.masked[usize::from(at)].1.remove(entry),
            Place::Rest => self.rest.retain(|&(_, other, _)| other != entry),
        }
        self.inexact_count -= usize::from(!matches!(place, Place::Exact));
        self.forget(entry)
    }

    #[inline(always)]
    fn forget(&mut self, entry: SlabKey) -> R {
        let receiver = self.hashed[entry].1;
        self.hashed.forget(entry);
        self.hashed_count -= 1;
        receiver
    }

    /// Takes out the receive that has `id`.
    pub fn remove(&mut self, id: I, id_of: impl Fn(&R) -> I) -> Option<R> {
        if let Some(place) = self.listed.scan(|(_, receiver)| id_of(receiver) == id) {
            return Some(self.listed.remove(place).1);
        }
        if self.listed.is_long() {
            self.hash_listed();
        }
        let index = self.index.get_or_insert_with(|| {
            let masked = self
                .masked
                .iter_mut()
                .flat_map(|(_, table)| table.entries());
            let rest = self.rest.iter().map(|&(_, entry, _)| entry);
            let newer = (self.exact.entries().into_iter().chain(masked).chain(rest)).collect();
            let by_id = FxHashMap::default();
            Box::new(Index { by_id, newer })
        });
        let with_id = |entry| Some((id_of(&self.hashed.get(entry)?.1), entry));
        (index.by_id).extend(index.newer.drain(..).filter_map(with_id));
        let entry = index.by_id.remove(&id)?;
        self.hashed.get(entry)?;
        Some(self.unhash(entry))
    }

    /// Every receive, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Pattern, R)> {
        let describe = |(entry, &(place, receiver)): (SlabKey, &(Place, R))| {
            let (mask, table) = match place {
                Place::Exact => (Mask::EXACT, &self.exact),
                Place::Masked(at) => {
                    let (mask, table) = &self.masked[usize::from(at)];
                    (*mask, table)
                }
                Place::Rest => return None,
            };
            let (key, age) = table.details(entry);
            Some((age, (mask.pattern_of(key), receiver)))
        };
        let rest =
            (self.rest.iter()).map(|&(pattern, entry, age)| (age, (pattern, self.hashed[entry].1)));
        let mut hashed: Vec<_> = self
            .hashed
            .iter()
            .filter_map(describe)
            .chain(rest)
            .collect();
        hashed.sort_unstable_by_key(|&(age, _)| age);
        let listed = (0..).map_while(|place| self.listed.get(place).copied());
        hashed.into_iter().map(|(_, receive)| receive).chain(listed)
    }

    /// Takes out every receive that is `unwanted`. The others stay as quick to match as they were.
    pub fn take_all(&mut self, unwanted: impl Fn(&R) -> bool) -> Vec<R> {
        let entries = self.hashed.iter().filter(|(_, hashed)| unwanted(&hashed.1));
        let entries: Vec<_> = entries.map(|(entry, _)| entry).collect();
        let listed = self.listed.take_all(|(_, receiver)| unwanted(receiver));
        let hashed = entries.into_iter().map(|entry| self.unhash(entry));
        (hashed.chain(listed.into_iter().map(|(_, receiver)| receiver))).collect()
    }
}

#[inline(always)]
fn place_for(mask: Mask, tables: &mut Vec<(Mask, Chains)>) -> Place {
    if mask == Mask::EXACT {
        return Place::Exact;
    }
    let at = (tables.iter().position(|(known, _)| *known == mask))
        .or_else(|| tables.iter().position(|(_, table)| table.is_empty()))
        .unwrap_or(tables.len());
    match tables.get_mut(at) {
        Some((known, _)) => *known = mask,
        None if at < MAX_MASKS => tables.push((mask, Chains::default())),
        None => return Place::Rest,
    }
    Place::Masked(at as u8)
}
