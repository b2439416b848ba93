//! Objects that Java names by number.

use crate::failure::{Failure, Result};

/// A place in a table in the low half, and which of its occupants is meant in the high one. It is positive.
pub type Handle = i64;

pub struct Table<T> {
    /// What is said of a stale handle.
    gone: &'static str,
    places: Vec<(Handle, Option<T>)>,
    vacant: Vec<usize>,
}

const NEXT_OCCUPANT: Handle = 1 << 32;

fn place_of(handle: Handle) -> usize {
    handle as u32 as usize
}

impl<T> Table<T> {
    pub fn new(gone: &'static str) -> Self {
        let (places, vacant) = Default::default();
        Self {
            gone,
            places,
            vacant,
        }
    }

    pub fn insert(&mut self, value: T) -> Handle {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.places.push((self.places.len() as Handle, None));
            self.places.len() - 1
        });
        let last = self.places[place].0;
        let handle = (last.checked_add(NEXT_OCCUPANT)).unwrap_or(NEXT_OCCUPANT + place as Handle);
        self.places[place] = (handle, Some(value));
        handle
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Result<&T> {
        match self.places.get(place_of(handle)) {
            Some((current, Some(value))) if *current == handle => Ok(value),
            _ => Err(Failure::invalid(self.gone)),
        }
    }

    pub fn take(&mut self, handle: Handle) -> Result<T> {
        self.remove(handle)
            .ok_or_else(|| Failure::invalid(self.gone))
    }

    pub fn remove(&mut self, handle: Handle) -> Option<T> {
        let (current, value) = self.places.get_mut(place_of(handle))?;
        let value = value.take_if(|_| *current == handle)?;
        self.vacant.push(place_of(handle));
        Some(value)
    }

    /// The handles stay valid.
    pub fn replace_each(&mut self, mut replace: impl FnMut(T) -> T) {
        for (_, value) in &mut self.places {
            *value = value.take().map(&mut replace);
        }
    }

    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Handle, &mut T)> {
        (self.places.iter_mut()).filter_map(|(handle, value)| Some((*handle, value.as_mut()?)))
    }
}
