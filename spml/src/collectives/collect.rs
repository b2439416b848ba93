//! Giving every member the parts of all.

use std::ptr;

use super::{Group, bytes_at, distances};

impl Group<'_> {
    /// Completes `whole`, of which the member at place `i` has the bytes from `bound(i)` to
    /// `bound(i + 1)`. In each round a member doubles the run of parts that it has, which begins with
    /// its own.
    pub(super) fn share_parts(&self, whole: &mut [u8], bound: impl Fn(usize) -> usize) {
        let count = self.count();
        assert!(bound(count) <= whole.len());
        let whole = whole.as_mut_ptr();
        let run = |first: usize, parts: usize| {
            let end = first + parts;
            [first..end.min(count), 0..end.saturating_sub(count)]
                .map(|parts| bound(parts.start)..bound(parts.end))
                .map(|at| ptr::slice_from_raw_parts_mut(whole.wrapping_add(at.start), at.len()))
                .map(|bytes| (!bytes.is_empty()).then_some(bytes))
        };
        for distance in distances(count) {
            let parts = distance.min(count - distance);
            let (from, to) = (self.after(distance), self.before(distance));
            // SAFETY: a round's two runs lie within `whole` and do not overlap, and all of this has
            // finished before the next round.
            let (receives, sends) = unsafe {
                (
                    run(from, parts)
                        .map(|into| into.map(|into| (self.start_receive(from, into), into.len()))),
                    run(self.place, parts)
                        .map(|bytes| bytes.map(|bytes| self.start_send(to, bytes))),
                )
            };
            for (started, len) in receives.into_iter().flatten() {
                self.rma.progress().finish_receive(started, len);
            }
            for started in sends.into_iter().flatten() {
                self.rma.progress().finish(started);
            }
        }
    }

    /// Where each member's part begins, and then where the last one ends.
    fn bounds_of_parts(&self, own_len: usize) -> Vec<usize> {
        let mut lens = vec![own_len.to_le_bytes(); self.count()];
        self.share_parts(lens.as_flattened_mut(), |place| place * size_of::<usize>());
        let mut bounds = vec![0usize];
        for len in lens {
            bounds.push(usize::from_le_bytes(len).saturating_add(bounds[bounds.len() - 1]));
        }
        bounds
    }

    /// Joins each member's `len` bytes in `target`. With `is_fixed`, all have the same `len`. Open
    /// MPI's own way without MPI takes a fence for a quiet, and can return too soon.
    ///
    /// # Safety
    /// `source` must be readable for `len` bytes, and nothing else may touch `target` meanwhile.
    pub unsafe fn collect(&self, [target, source]: [*mut u8; 2], len: usize, is_fixed: bool) {
        self.check_source("a collect", source, len);
        let bounds = (!is_fixed).then(|| self.bounds_of_parts(len));
        let bound = |place: usize| match &bounds {
            Some(bounds) => bounds[place],
            None => len.saturating_mul(place),
        };
        let total = bound(self.count());
        self.check_target("a collect", target, total);
        // SAFETY: the target has just been checked, and the caller promises the rest.
        let whole = unsafe {
            ptr::copy(source, target.add(bound(self.place)), len);
            bytes_at(target, total)
        };
        self.share_parts(whole, bound);
    }
}
