//! A broadcast goes down a binomial tree.

use super::{Group, bytes_at, distances};

/// From this length on, the tree only scatters, and the members then share their parts. Each then
/// moves the bytes twice, where the root would send them once in every round.
const LONG: usize = 256 << 10;

impl Group<'_> {
    /// Copies the `len` bytes of the member at `root` to every `target`, its own too.
    ///
    /// # Safety
    /// The root's `source` must be readable, and nothing else may touch `target` meanwhile.
    pub unsafe fn broadcast(&self, [target, source]: [*mut u8; 2], len: usize, root: i32) {
        let tree = self.starting_at(self.check_place("a broadcast's root PE", root));
        if len == 0 {
            return;
        }
        self.check_target("a broadcast", target, len);
        if tree.place == 0 {
            self.check_source("a broadcast", source, len);
            // SAFETY: the target has been checked, and the caller promises the source.
            unsafe { std::ptr::copy(source, target, len) };
        }
        // SAFETY: likewise.
        tree.spread(unsafe { bytes_at(target, len) });
    }

    /// The lowest bit of a place is the distance from its parent, and the width of its subtree.
    fn spread(&self, whole: &mut [u8]) {
        let (count, place, len) = (self.count(), self.place, whole.len());
        let scatters = len >= LONG && count > 4;
        let bound = |place: usize| (len.div_ceil(count) * place).min(len);
        let wanted_by = |place: usize, width: usize| match scatters {
            true => bound(place)..bound(place + width),
            false => 0..len,
        };
        let mut width = count;
        if place > 0 {
            width = 1 << place.trailing_zeros();
            self.receive(place - width, &mut whole[wanted_by(place, width)]);
        }
        let sends: Vec<_> = distances(width.min(count - place))
            .rev()
            .map(|distance| {
                let child = place + distance;
                // SAFETY: nothing writes the bytes before the sends have finished, just below.
                unsafe { self.start_send(child, &whole[wanted_by(child, distance)]) }
            })
            .collect();
        sends
            .into_iter()
            .for_each(|sent| self.rma.progress().finish(sent));
        if scatters {
            self.share_parts(whole, bound);
        }
    }
}
