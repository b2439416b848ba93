//! This PE's own symmetric memory.
//!
//! What peers on the host can map lies in one file, the `backing`. The heap is there from the start.
//! Static data stays the program's private memory, except for the pages that peers ask for.

mod atfork;
pub mod backing;
pub mod control;
pub mod executable;
pub mod fork;
pub mod heap;
pub mod interposed;
mod maps;
pub mod sharing;
mod threads;

use std::ops::Range;

use rustix::param::page_size;

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty())
}

/// The smallest range that holds `range`, and starts and ends at multiples of `unit`.
fn rounded_out(range: &Range<usize>, unit: usize) -> Range<usize> {
    range.start / unit * unit..range.end.next_multiple_of(unit)
}

fn whole_pages(range: &Range<usize>) -> Range<usize> {
    rounded_out(range, page_size())
}

fn pointer<T>(address: usize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address)
}
