//! This PE's symmetric addresses, and the places that they stand for on every PE.

use std::ops::Range;

use super::backing::positioned;

/// The index of the heap's segment. The others are static data.
pub const HEAP: usize = 0;

/// Where some symmetric bytes start, in terms that all PEs agree on.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub segment: usize,
    pub offset: usize,
}

impl Place {
    /// As one number, which grows with the offset.
    pub fn to_bits(self) -> u64 {
        (self.segment as u64) << 56 | self.offset as u64
    }
}

#[derive(Clone)]
pub struct Segments {
    ranges: Box<[Range<usize>]>,
    /// For each segment but the heap, its position in a backing's static data.
    positions: Box<[usize]>,
}

impl Segments {
    /// The heap's addresses come first.
    pub fn new(ranges: Box<[Range<usize>]>) -> Self {
        let positions = positioned(&ranges[1..]).map(|(_, position)| position);
        let positions = std::iter::once(0).chain(positions).collect();
        Self { ranges, positions }
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    pub fn statics(&self) -> &[Range<usize>] {
        &self.ranges[1..]
    }

    /// `None` unless one segment holds `len` bytes at `address`.
    pub fn find(&self, address: usize, len: usize) -> Option<Place> {
        let segment = (self.ranges.iter()).position(|range| range.contains(&address))?;
        let range = &self.ranges[segment];
        let offset = address - range.start;
        (len <= range.end - address).then_some(Place { segment, offset })
    }

    pub fn address(&self, place: Place) -> usize {
        self.ranges[place.segment].start + place.offset
    }

    /// Where static data lies in a backing.
    pub fn position(&self, place: Place) -> usize {
        self.positions[place.segment] + place.offset
    }

    /// Addresses differ between PEs, so an offset tells more.
    pub fn describe(&self, address: usize) -> String {
        match self.find(address, 0) {
            Some(place) if place.segment == HEAP => {
                format!("{address:#x} (heap+{:#x})", place.offset)
            }
            Some(_) => format!("{address:#x} (static data)"),
            None => format!("{address:#x} (not symmetric, so no other PE can write it)"),
        }
    }
}
