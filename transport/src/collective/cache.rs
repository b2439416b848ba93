//! The schedules that a sequence has built, by their shapes. One that makes few calls keeps none.

use super::call::Shape;
use super::schedule::Schedule;

/// Enough for a broadcast from each of many roots.
const MOST_ENTRIES: usize = 64;
/// A longer schedule is of a call that takes far longer than building it again.
const MOST_STEPS: usize = 256;

#[derive(Default)]
pub struct Cache {
    /// A shape lies at its hash, or at the other place of that pair.
    entries: Vec<(Option<Shape>, Schedule)>,
    /// The current one, unless that is an entry.
    spare: Schedule,
    current: Option<usize>,
}

impl Cache {
    #[inline(always)]
    fn place(&self, Shape { signature, .. }: &Shape) -> usize {
        let mixed = (signature.len as u64 ^ (signature.routine as u64) << 40)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((mixed >> 56) as usize + signature.root as usize) & self.entries.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn current(&self) -> &Schedule {
        self.current
            .map_or(&self.spare, |index| &self.entries[index].1)
    }

    /// Makes the shape's schedule the current one, if it is here.
    #[inline(always)]
    pub fn select(&mut self, shape: &Shape) -> bool {
        let place = self.place(shape);
        let holds = |&index: &usize| {
            self.entries
                .get(index)
                .is_some_and(|(key, _)| key.as_ref() == Some(shape))
        };
        self.current = [place, place ^ 1].into_iter().find(holds);
        self.current.is_some()
    }

    /// Makes it the current one. With a `shape` it is kept, if it is short or `is_only_one`.
    pub fn insert(&mut self, schedule: Schedule, shape: Option<Shape>, is_only_one: bool) {
        let Some(shape) = shape.filter(|_| is_only_one || schedule.steps.len() <= MOST_STEPS)
        else {
            (self.spare, self.current) = (schedule, None);
            return;
        };
        let pair = |cache: &Self| {
            cache
                .entries
                .chunks(2)
                .nth(cache.place(&shape) / 2)
                .map(|pair| pair.iter().all(|(key, _)| key.is_some()))
        };
        if pair(self) != Some(false) && self.entries.len() < MOST_ENTRIES {
            let larger = vec![Default::default(); (2 * self.entries.len()).max(2)];
            for (key, schedule) in std::mem::replace(&mut self.entries, larger) {
                key.inspect(|&key| self.put(key, schedule));
            }
        }
        self.put(shape, schedule);
    }

    /// The older one of its pair gives way.
    fn put(&mut self, shape: Shape, schedule: Schedule) {
        let place = self.place(&shape);
        if self.entries[place].0.is_some() {
            self.entries.swap(place, place ^ 1);
        }
        (self.entries[place], self.current) = ((Some(shape), schedule), Some(place));
    }

    #[inline(always)]
    pub fn uses_spare(&self) -> bool {
        self.current.is_none()
    }

    pub fn drop_spare(&mut self) {
        self.spare = Schedule::default();
    }
}
