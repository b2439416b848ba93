//! Messages that wait for a receive.

use super::chains::{Chains, MAX_MASKS};
use super::list::List;
use crate::types::envelope::{Envelope, Mask, Pattern};
use crate::types::slab::SlabKey;

#[derive(Default)]
pub(in crate::proto::tag) struct UnexpectedQueue {
    listed: List<(Envelope, SlabKey)>,
    hashed: Hashed,
}

impl UnexpectedQueue {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.hashed.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, message: SlabKey) {
        self.listed.push((envelope, message));
    }

    /// The oldest message that `pattern` accepts.
    pub fn peek(&mut self, pattern: Pattern) -> Option<SlabKey> {
        self.search(pattern, Hashed::first, |listed, place| {
            listed.get(place).expect("it was found").1
        })
    }

    /// Takes out the oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn take(&mut self, pattern: Pattern) -> Option<SlabKey> {
        self.search(
            pattern,
            #[inline(always)]
            |hashed, pattern| hashed.take(pattern),
            #[inline(always)]
            |listed, place| listed.remove(place).1,
        )
    }

    #[inline(always)]
    fn search(
        &mut self,
        pattern: Pattern,
        from_tables: impl Fn(&mut Hashed, Pattern) -> Option<SlabKey>,
        from_list: impl Fn(&mut List<(Envelope, SlabKey)>, usize) -> SlabKey,
    ) -> Option<SlabKey> {
        loop {
            if !self.hashed.is_empty()
                && let Some(message) = from_tables(&mut self.hashed, pattern)
            {
                return Some(message);
            }
            match self.listed.scan(|(envelope, _)| pattern.matches(*envelope)) {
                Some(place) => return Some(from_list(&mut self.listed, place)),
                None if self.listed.is_long() => self.hash_listed(),
                None => return None,
            }
        }
    }

    /// Every message, the oldest first.
    pub fn all(&mut self) -> Vec<SlabKey> {
        let mut all = self.hashed.by_age();
        all.extend(self.listed.items().iter().map(|&(_, message)| message));
        all
    }

    /// The messages of one context with their tags, the oldest first. Other contexts' messages add
    /// nothing to the time of a second call.
    pub fn find_in(&mut self, context: u64) -> Vec<(i32, SlabKey)> {
        if self.listed.is_long() {
            self.hash_listed();
        }
        let mut found = self.hashed.find_in(context);
        let listed = self.listed.items().iter();
        let listed = listed.filter(|(envelope, _)| envelope.context == context);
        found.extend(listed.map(|&(envelope, message)| (envelope.tag, message)));
        found
    }

    /// Takes out those messages of one context whose tags are `unwanted`.
    pub fn take_from(&mut self, context: u64, unwanted: impl Fn(i32) -> bool) -> Vec<SlabKey> {
        let found = self.find_in(context).into_iter();
        let taken = found.filter(|&(tag, _)| unwanted(tag));
        let taken: Vec<_> = taken.map(|(_, message)| message).collect();
        taken.iter().for_each(|&message| self.remove(message));
        taken
    }

    /// `message` must be queued.
    pub fn remove(&mut self, message: SlabKey) {
        if self.listed.is_long() {
            self.hash_listed();
        }
        match self.listed.scan(|&(_, listed)| listed == message) {
            Some(place) => drop(self.listed.remove(place)),
            None => self.hashed.remove(message),
        }
    }

    #[inline(never)]
    fn hash_listed(&mut self) {
        self.listed
            .drain()
            .for_each(|(envelope, message)| self.hashed.push(envelope, message));
    }
}

struct WildTable {
    mask: Mask,
    table: Chains,
    was_searched: bool,
}

#[derive(Default)]
struct Hashed {
    exact: Chains,
    /// A further table for each mask in use. One goes when `exact` has filled and
    /// emptied without a search in it, since making it again takes a sort.
    wild: Vec<WildTable>,
    /// Emptied tables. A new one costs as much as the most messages that ever waited.
    spare: Vec<Chains>,
    next_age: u64,
}

impl Hashed {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.exact.is_empty()
    }

    #[inline(always)]
    fn push(&mut self, envelope: Envelope, message: SlabKey) {
        self.next_age += 1;
        self.exact
            .push(Mask::EXACT.key_of(envelope), message, self.next_age);
        for WildTable { mask, table, .. } in &mut self.wild {
            table.push(mask.key_of(envelope), message, self.next_age);
        }
    }

    fn first(&mut self, pattern: Pattern) -> Option<SlabKey> {
        let mask = pattern.mask;
        if mask == Mask::EXACT {
            return self.exact.first(pattern.key);
        } else if self.wild.len() >= MAX_MASKS && self.wild.iter().all(|wild| wild.mask != mask) {
            let place = self.search_table(Mask::NOTHING);
            let mut all = (self.wild[place].table).queue(Mask::NOTHING.key_of(Envelope::default()));
            return all.find(|&message| pattern.matches(self.exact.details(message).0.envelope()));
        }
        let place = self.search_table(mask);
        self.wild[place].table.first(pattern.key)
    }

    /// The place of a table that is about to be searched.
    #[inline(always)]
    fn search_table(&mut self, mask: Mask) -> usize {
        let known = self.wild.iter().position(|wild| wild.mask == mask);
        let place = known.unwrap_or_else(|| self.add_table(mask));
        self.wild[place].was_searched = true;
        place
    }

    fn find_in(&mut self, context: u64) -> Vec<(i32, SlabKey)> {
        if self.is_empty() {
            return Vec::new();
        }
        let place = self.search_table(Mask::CONTEXT);
        // That table tells tags apart only by their signs.
        let keys = [0, -1].map(|tag| {
            Mask::CONTEXT.key_of(Envelope {
                context,
                source: 0,
                tag,
            })
        });
        let table = &self.wild[place].table;
        let mut found: Vec<_> = keys.into_iter().flat_map(|key| table.queue(key)).collect();
        found.sort_by_key(|&message| self.exact.details(message).1);
        let with_tag = |message| (self.exact.details(message).0.envelope().tag, message);
        found.into_iter().map(with_tag).collect()
    }

    fn by_age(&mut self) -> Vec<SlabKey> {
        let mut messages = self.exact.entries();
        messages.sort_unstable_by_key(|&message| self.exact.details(message).1);
        messages
    }

    #[cold]
    fn add_table(&mut self, mask: Mask) -> usize {
        let messages = self.by_age();
        let mut table = self.spare.pop().unwrap_or_default();
        for message in messages {
            let (key, age) = self.exact.details(message);
            table.push(mask.key_of(key.envelope()), message, age);
        }
        self.wild.push(WildTable {
            mask,
            table,
            was_searched: true,
        });
        self.wild.len() - 1
    }

    #[inline(always)]
    fn take(&mut self, pattern: Pattern) -> Option<SlabKey> {
        if self.wild.is_empty() && pattern.mask == Mask::EXACT {
            return self.exact.pop(pattern.key);
        }
        self.take_from_all(pattern)
    }

    #[inline(never)]
    fn take_from_all(&mut self, pattern: Pattern) -> Option<SlabKey> {
        self.first(pattern).inspect(|&message| self.remove(message))
    }

    fn remove(&mut self, message: SlabKey) {
        self.exact.remove(message);
        self.wild
            .iter_mut()
            .for_each(|wild| wild.table.remove(message));
        if self.exact.is_empty() {
            let unused = (self.wild).extract_if(.., |wild| !std::mem::take(&mut wild.was_searched));
            self.spare.extend(unused.map(|wild| wild.table));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::slab::Slab;

    #[test]
    fn a_past_burst_does_not_make_each_wildcard_search_dear() {
        let (mut queue, mut keys) = (UnexpectedQueue::default(), Slab::default());
        for (count, source) in [(5000, None), (10, Some(0)), (10, None), (10, Some(0))] {
            for tag in 0..count {
                queue.push(
                    Envelope {
                        context: 0,
                        source: 0,
                        tag,
                    },
                    keys.insert(()),
                );
            }
            for tag in (0..count).rev() {
                keys.remove(queue.take(Pattern::new(0, source, Some(tag))).unwrap());
            }
        }
        assert_eq!(queue.hashed.exact.sizes(), (5000, 64));
        let spare: Vec<_> = queue
            .hashed
            .spare
            .iter()
            .map(|table| table.sizes().0)
            .collect();
        assert_eq!(spare, [5000]);
    }
}
