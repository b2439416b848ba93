//! Arithmetic on ranges of addresses.

use std::ops::Range;

use rustix::param::page_size;

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty())
}

/// The smallest range that holds `range`, and starts and ends at multiples of `unit`.
pub fn rounded_out(range: &Range<usize>, unit: usize) -> Range<usize> {
    range.start / unit * unit..range.end.next_multiple_of(unit)
}

pub fn whole_pages(range: &Range<usize>) -> Range<usize> {
    rounded_out(range, page_size())
}

pub fn pointer<T>(address: usize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address)
}
