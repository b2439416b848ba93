//! How a worker names its peers.

use std::ops::{Index, IndexMut};

/// A peer, as one worker numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint(pub(crate) u32);

impl Endpoint {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    /// A number that [`Endpoint::from_bits`] turns back, for tables of atomics.
    pub fn to_bits(self) -> u32 {
        self.0
    }

    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }
}

/// State that only some peers have. It costs a word for each of the others.
pub(crate) struct EndpointMap<T>(Vec<Option<Box<T>>>);

impl<T> Default for EndpointMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> EndpointMap<T> {
    #[inline]
    pub fn get(&self, peer: Endpoint) -> Option<&T> {
        self.0.get(peer.index())?.as_deref()
    }

    #[inline]
    pub fn get_mut(&mut self, peer: Endpoint) -> Option<&mut T> {
        self.0.get_mut(peer.index())?.as_deref_mut()
    }

    #[inline]
    pub fn slot(&mut self, peer: Endpoint) -> &mut Option<Box<T>> {
        if self.0.len() <= peer.index() {
            self.0.resize_with(peer.index() + 1, || None);
        }
        &mut self.0[peer.index()]
    }

    /// The peer's state, which is made on first use.
    #[inline]
    pub fn at(&mut self, peer: Endpoint) -> &mut T
    where
        T: Default,
    {
        self.slot(peer).get_or_insert_default()
    }

    pub fn remove(&mut self, peer: Endpoint) {
        self.0.get_mut(peer.index()).map(Option::take);
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(Option::as_deref)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().filter_map(Option::as_deref_mut)
    }

    pub fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        (0..self.0.len() as u32)
            .map(Endpoint)
            .filter(|&peer| self.get(peer).is_some())
    }
}

impl<T> Index<Endpoint> for EndpointMap<T> {
    type Output = T;

    fn index(&self, peer: Endpoint) -> &T {
        self.get(peer).expect("the peer is in the map")
    }
}

impl<T> IndexMut<Endpoint> for EndpointMap<T> {
    fn index_mut(&mut self, peer: Endpoint) -> &mut T {
        self.get_mut(peer).expect("the peer is in the map")
    }
}
