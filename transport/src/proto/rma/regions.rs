//! The memory that peers may access.

use rustc_hash::FxHashMap;

use crate::memory::MappedRange;
use crate::types::slab::{Slab, SlabKey};

#[derive(Default)]
pub(super) struct Regions {
    numbered: Slab<MappedRange>,
    /// Those whose owners have chosen their ids, from [`SlabKey::foreign`], and whether each may be written.
    named: FxHashMap<u64, (MappedRange, bool)>,
}

impl Regions {
    pub fn insert(&mut self, range: MappedRange) -> SlabKey {
        self.numbered.insert(range)
    }

    /// False if the id is taken.
    pub fn insert_as(&mut self, id: SlabKey, range: MappedRange, is_writable: bool) -> bool {
        let is_free = self.get(id).is_none();
        if is_free {
            self.named.insert(id.to_bits(), (range, is_writable));
        }
        is_free
    }

    #[inline]
    pub fn get(&self, id: SlabKey) -> Option<&MappedRange> {
        (self.numbered.get(id)).or_else(|| Some(&self.named.get(&id.to_bits())?.0))
    }

    #[inline]
    pub fn writable(&self, id: SlabKey) -> Option<&MappedRange> {
        self.numbered.get(id).or_else(|| {
            let (range, is_writable) = self.named.get(&id.to_bits())?;
            is_writable.then_some(range)
        })
    }

    pub fn remove(&mut self, id: SlabKey) -> Option<MappedRange> {
        (self.numbered.remove(id)).or_else(|| Some(self.named.remove(&id.to_bits())?.0))
    }
}
