//! The free ranges of one segment. It lies apart from them, so that they stay untouched.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Default)]
pub struct FreeList {
    /// The end of each, by its start. No two touch.
    by_start: BTreeMap<usize, usize>,
    /// The length and start of each.
    by_len: BTreeSet<(usize, usize)>,
}

impl FreeList {
    fn insert(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.by_len.insert((range.len(), range.start));
            self.by_start.insert(range.start, range.end);
        }
    }

    /// Removes the one that starts there, and returns its end.
    fn remove(&mut self, start: usize) -> Option<usize> {
        let end = self.by_start.remove(&start)?;
        self.by_len.remove(&(end - start, start));
        Some(end)
    }

    /// Takes `len` bytes from the shortest range that holds them wherever it starts, and returns their start.
    /// All starts are multiples of `grain`.
    pub fn take(&mut self, len: usize, alignment: usize, grain: usize) -> Option<usize> {
        let &(_, start) = self
            .by_len
            .range((len.checked_add(alignment.saturating_sub(grain))?, 0)..)
            .next()?;
        let (end, aligned) = (self.remove(start)?, start.next_multiple_of(alignment));
        self.insert(start..aligned);
        self.insert(aligned + len..end);
        Some(aligned)
    }

    pub fn give(&mut self, Range { mut start, end }: Range<usize>) {
        if let Some((&before, _)) = self
            .by_start
            .range(..start)
            .next_back()
            .filter(|&(_, &end)| end == start)
        {
            self.remove(before);
            start = before;
        }
        let end = self.remove(end).unwrap_or(end);
        self.insert(start..end);
    }

    /// Those of at least `len` bytes.
    pub fn ranges(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        self.by_len
            .range((len, 0)..)
            .map(|&(len, start)| start..start + len)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(64) })]

        #[test]
        fn blocks_are_aligned_never_overlap_and_merge_again(steps in prop::collection::vec((1..40usize, 3..10u32, any::<Option<usize>>()), 0..100)) {
            let (mut list, mut taken) = (FreeList::default(), Vec::<Range<usize>>::new());
            list.give(8..8000);
            for (words, shift, freed) in steps {
                if let Some(start) = list.take(8 * words, 1 << shift, 8) {
                    let block = start..start + 8 * words;
                    prop_assert!(start % (1 << shift) == 0 && start >= 8 && block.end <= 8000);
                    prop_assert!(taken.iter().all(|other| other.end <= start || block.end <= other.start));
                    taken.push(block);
                }
                if let Some(index) = freed.filter(|_| !taken.is_empty()) {
                    list.give(taken.swap_remove(index % taken.len()));
                }
            }
            taken.into_iter().for_each(|block| list.give(block));
            prop_assert!(list.ranges(0).eq(std::iter::once(8..8000)));
        }
    }
}
