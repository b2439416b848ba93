//! A table whose keys are never mistaken for those of earlier occupants.

use std::ops::{Index, IndexMut};

/// Keys cross the wire and come back late, so each carries its slot's generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SlabKey(u64);

impl SlabKey {
    #[inline]
    fn new(index: u32, generation: u32) -> Self {
        Self(u64::from(generation) << 32 | u64::from(index))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline]
    fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// A key that no slab gives, since its generation is even.
    pub fn foreign(random: u64) -> Self {
        Self(random & !(1 << 32))
    }

    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

struct Slot<T> {
    /// Odd while the slot is occupied, so no key is zero.
    generation: u32,
    next_free: u32,
    value: Option<T>,
}

pub(crate) struct Slab<T> {
    slots: Vec<Slot<T>>,
    /// The slot freed last, or the length of `slots`.
    first_free: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            first_free: 0,
        }
    }
}

impl<T> Slab<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> SlabKey {
        self.insert_and_get(value).0
    }

    #[inline(always)]
    pub fn insert_and_get(&mut self, value: T) -> (SlabKey, &mut T) {
        let index = self.first_free;
        if index as usize == self.slots.len() {
            self.grow();
        }
        let slot = &mut self.slots[index as usize];
        self.first_free = slot.next_free;
        slot.generation = slot.generation.wrapping_add(1);
        // A free slot holds nothing; forgetting it spares the hot path the drop check.
        std::mem::forget(slot.value.take());
        (
            SlabKey::new(index, slot.generation),
            slot.value.insert(value),
        )
    }

    #[cold]
    fn grow(&mut self) {
        let next_free = u32::try_from(self.slots.len() + 1).expect("under 2^32 live entries");
        self.slots.push(Slot {
            generation: 0,
            next_free,
            value: None,
        });
    }

    pub fn remove(&mut self, key: SlabKey) -> Option<T> {
        self.get(key)?;
        self.vacate(key).take()
    }

    /// Drops a live entry where it lies.
    #[inline(always)]
    pub fn discard(&mut self, key: SlabKey) {
        assert!(self.get(key).is_some(), "the key is live");
        *self.vacate(key) = None;
    }

    /// Drops a live entry that owns nothing, with no call to its destructor.
    #[inline(always)]
    pub fn forget(&mut self, key: SlabKey) {
        debug_assert!(self.get(key).is_some(), "the key is live");
        std::mem::forget(self.vacate(key).take());
    }

    #[inline(always)]
    fn vacate(&mut self, key: SlabKey) -> &mut Option<T> {
        let slot = &mut self.slots[key.index()];
        slot.generation = slot.generation.wrapping_add(1);
        slot.next_free = std::mem::replace(&mut self.first_free, key.index() as u32);
        &mut slot.value
    }

    #[inline(always)]
    pub fn get(&self, key: SlabKey) -> Option<&T> {
        let slot = self.slots.get(key.index())?;
        (slot.value.as_ref()).filter(|_| slot.generation == key.generation())
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: SlabKey) -> Option<&mut T> {
        let slot = self.slots.get_mut(key.index())?;
        (slot.value.as_mut()).filter(|_| slot.generation == key.generation())
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlabKey, &T)> {
        self.slots.iter().zip(0..).filter_map(|(slot, index)| {
            Some((SlabKey::new(index, slot.generation), slot.value.as_ref()?))
        })
    }
}

impl<T> Index<SlabKey> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: SlabKey) -> &T {
        self.get(key).expect("the key is live")
    }
}

impl<T> IndexMut<SlabKey> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, key: SlabKey) -> &mut T {
        self.get_mut(key).expect("the key is live")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_key_does_not_reach_the_slots_next_occupant() {
        let mut slab = Slab::default();
        let old = slab.insert("old");
        assert_eq!(slab.remove(old), Some("old"));
        let new = slab.insert("new");
        assert_eq!(new.index(), old.index());
        assert_eq!(slab.get(old), None);
        assert_eq!(slab.remove(old), None);
        assert_eq!(slab.iter().collect::<Vec<_>>(), [(new, &"new")]);
    }
}
