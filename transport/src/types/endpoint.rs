//! How a worker names its peers.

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
