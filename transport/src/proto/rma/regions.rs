//! The memory that peers may access.

use rustc_hash::FxHashMap;

use crate::memory::MappedRange;
use crate::types::slab::{Slab, SlabKey};

#[derive(Default)]
pub(super) struct Regions {
    numbered: Slab<MappedRange>,
    /// Those whose owners have chosen their ids, from [`SlabKey::foreign`].
    named: FxHashMap<u64, MappedRange>,
}

impl Regions {
    pub fn insert(&mut self, range: MappedRange) -> SlabKey {
        self.numbered.insert(range)
    }

    /// False if the id is taken.
    pub fn insert_as(&mut self, id: SlabKey, range: MappedRange) -> bool {
        let is_free = self.get(id).is_none();
        if is_free {
            self.named.insert(id.to_bits(), range);
        }
        is_free
    }

    #[inline]
    pub fn get(&self, id: SlabKey) -> Option<&MappedRange> {
        (self.numbered.get(id)).or_else(|| self.named.get(&id.to_bits()))
    }

    pub fn remove(&mut self, id: SlabKey) -> Option<MappedRange> {
        (self.numbered.remove(id)).or_else(|| self.named.remove(&id.to_bits()))
    }
}
