//! The schedules that a sequence has built, by their shapes and blocks. One that makes few calls keeps none.

use super::call::{Blocks, Shape};
use super::schedule::Schedule;

/// Enough for a broadcast from each of many roots.
const MOST_ENTRIES: usize = 64;
/// By messages, a longer schedule is of a call that takes far longer than building it again.
const MOST_STEPS: usize = 256;
/// A step on the board may take less time than its building. Few sequences have a board, so each keeps
/// longer schedules too, of up to so many steps together.
const MOST_STEPS_ON_BOARD: usize = 8192;

/// All that decides a schedule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key<'a> {
    pub shape: &'a Shape,
    pub blocks: Option<&'a Blocks>,
}

impl Key<'_> {
    #[inline(always)]
    fn hash(self) -> usize {
        let (signature, digest) = (self.shape.signature, self.blocks.map_or(0, Blocks::digest));
        let mixed = (signature.len as u64 ^ (signature.routine as u64) << 40 ^ digest)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed >> 56) as usize + signature.root as usize
    }
}

#[derive(Clone, Default)]
struct Entry {
    /// `None` in a free one.
    shape: Option<Shape>,
    blocks: Option<Box<Blocks>>,
    schedule: Schedule,
}

impl Entry {
    #[inline(always)]
    fn key(&self) -> Option<Key<'_>> {
        let (shape, blocks) = (self.shape.as_ref()?, self.blocks.as_deref());
        Some(Key { shape, blocks })
    }
}

#[derive(Default)]
pub struct Cache {
    /// A key lies at its hash, or at the other place of that pair.
    entries: Vec<Entry>,
    /// The current one, unless that is an entry.
    spare: Schedule,
    current: Option<usize>,
    /// The hashes of the latest irregular calls that were not here.
    missed: [u8; 8],
}

impl Cache {
    #[inline(always)]
    fn place(&self, key: Key) -> usize {
        key.hash() & self.entries.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn current(&self) -> &Schedule {
        self.current
            .map_or(&self.spare, |index| &self.entries[index].schedule)
    }

    /// Makes the key's schedule the current one, if it is here.
    #[inline(always)]
    pub fn select(&mut self, key: Key) -> bool {
        let place = self.place(key);
        let holds = |&index: &usize| self.entries.get(index).and_then(Entry::key) == Some(key);
        self.current = [place, place ^ 1].into_iter().find(holds);
        self.current.is_some()
    }

    /// Whether a call that was not here is likely to come again. Many programs never repeat their counts.
    pub fn expects_again(&mut self, key: Key) -> bool {
        let hash = key.hash() as u8;
        key.blocks.is_none() || self.missed.contains(&hash) || {
            self.missed.rotate_right(1);
            self.missed[0] = hash;
            false
        }
    }

    /// Makes it the current one. With a `key` it is kept, if it `is_only_one` or not too long.
    pub fn insert(&mut self, schedule: Schedule, key: Option<Key>, is_only_one: bool) {
        let Some(key) = key.filter(|_| is_only_one || self.admit(&schedule)) else {
            (self.spare, self.current) = (schedule, None);
            return;
        };
        let pair = self.entries.chunks(2).nth(self.place(key) / 2);
        let has_room = pair.is_some_and(|pair| pair.iter().any(|entry| entry.shape.is_none()));
        if !has_room && self.entries.len() < MOST_ENTRIES {
            let larger = vec![Entry::default(); (2 * self.entries.len()).max(2)];
            for entry in std::mem::replace(&mut self.entries, larger) {
                self.put(entry);
            }
        }
        self.put(Entry {
            shape: Some(*key.shape),
            blocks: key.blocks.cloned().map(Box::new),
            schedule,
        });
    }

    /// Whether it is worth keeping. Other long ones give way if they must.
    fn admit(&mut self, schedule: &Schedule) -> bool {
        let steps = schedule.steps.len();
        if steps <= MOST_STEPS || steps > MOST_STEPS_ON_BOARD || schedule.slots == 0 {
            return steps <= MOST_STEPS;
        }
        let mut room = MOST_STEPS_ON_BOARD - steps;
        for entry in &mut self.entries {
            match entry.schedule.steps.len() {
                ..=MOST_STEPS => {}
                long if long <= room => room -= long,
                _ => *entry = Entry::default(),
            }
        }
        true
    }

    /// The older one of its pair gives way.
    fn put(&mut self, entry: Entry) {
        let Some(place) = entry.key().map(|key| self.place(key)) else {
            return;
        };
        if self.entries[place].shape.is_some() {
            self.entries.swap(place, place ^ 1);
        }
        (self.entries[place], self.current) = (entry, Some(place));
    }

    #[inline(always)]
    pub fn uses_spare(&self) -> bool {
        self.current.is_none()
    }

    pub fn drop_spare(&mut self) {
        self.spare = Schedule::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collective::call::Routine;
    use crate::collective::schedule::Step;

    /// Whether the call of that root had a schedule already.
    fn call(cache: &mut Cache, root: usize, steps: usize, slots: u32) -> bool {
        let (shape, blocks) = (&Shape::new(Routine::Reduce, root, 1 << 20), None);
        let was_kept = cache.select(Key { shape, blocks });
        if !was_kept {
            let schedule = Schedule {
                steps: vec![Step::Publish; steps],
                slots,
                ..Schedule::default()
            };
            cache.insert(schedule, Some(Key { shape, blocks }), false);
        }
        assert_eq!(cache.current().steps.len(), steps);
        was_kept
    }

    #[test]
    fn long_schedules_are_kept_only_for_a_board_and_within_a_bound() {
        let mut cache = Cache::default();
        for (root, steps, slots, is_kept) in [
            (0, MOST_STEPS, 0, true),
            (1, MOST_STEPS + 1, 0, false),
            (2, MOST_STEPS + 1, 1, true),
            (3, MOST_STEPS_ON_BOARD + 1, 1, false),
            (4, MOST_STEPS_ON_BOARD / 2, 1, true),
            (5, MOST_STEPS_ON_BOARD / 2, 1, true),
            (6, MOST_STEPS_ON_BOARD, 1, true),
        ] {
            assert!(!call(&mut cache, root, steps, slots));
            assert_eq!(call(&mut cache, root, steps, slots), is_kept, "{root}");
            let held = cache.entries.iter().map(|it| it.schedule.steps.len());
            assert!(held.sum::<usize>() <= MOST_STEPS + MOST_STEPS_ON_BOARD);
        }
        assert!(call(&mut cache, 0, MOST_STEPS, 0));
    }
}
