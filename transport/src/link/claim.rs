//! How a sender and a receiver divide the copying of one message without waiting for each other.
//!
//! The sender takes ranges from the front and the receiver from the back, so either finishes
//! alone while the other computes. A claim only divides the work: frames report that bytes have
//! arrived, which is why no ordering is needed here.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Messages from one peer that can be divided at once.
pub(crate) const CLAIM_SLOTS: usize = 64;

/// A word is `ticket:20 front:22 back:22`. A ticket comes round again only after 2^20 transfers,
/// more than the control frames of which fit in any ring, so a sender has heard that its transfer is
/// over by then.
const INDEX_BITS: u32 = 22;
const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;
const TICKET_MASK: u32 = (1 << 20) - 1;
const MIN_UNIT: usize = 1024;

/// Names one use of one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    pub slot: u8,
    pub ticket: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Front,
    Back,
}

/// All zeros is a valid table, so it can lie in fresh shared memory.
#[repr(transparent)]
pub(crate) struct ClaimTable([AtomicU64; CLAIM_SLOTS]);

impl Default for ClaimTable {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; CLAIM_SLOTS])
    }
}

fn unit_of(len: usize) -> usize {
    (len.div_ceil(INDEX_MASK as usize).next_power_of_two()).max(MIN_UNIT)
}

impl ClaimTable {
    /// Offers a message in a slot that has nothing left to claim. For the receiver only.
    pub fn open(&self, slot: u8, len: usize) -> Share {
        let word = &self.0[usize::from(slot)];
        let ticket = ((word.load(Relaxed) >> (2 * INDEX_BITS)) as u32 + 1) & TICKET_MASK;
        let units = len.div_ceil(unit_of(len)) as u64;
        word.store(u64::from(ticket) << (2 * INDEX_BITS) | units, Relaxed);
        Share { slot, ticket }
    }

    /// Takes about `wanted` of the `len` bytes, or nothing if all are taken.
    pub fn claim(&self, share: Share, len: usize, end: End, wanted: usize) -> Option<Range<usize>> {
        let unit = unit_of(len);
        let wanted = (wanted / unit).max(1) as u64;
        let mut taken = 0..0;
        let take = |word: u64| {
            let (front, back) = (word >> INDEX_BITS & INDEX_MASK, word & INDEX_MASK);
            if (word >> (2 * INDEX_BITS)) as u32 != share.ticket || front >= back {
                return None;
            }
            let units = wanted.min(back - front);
            taken = match end {
                End::Front => front..front + units,
                End::Back => back - units..back,
            };
            Some(match end {
                End::Front => word + (units << INDEX_BITS),
                End::Back => word - units,
            })
        };
        let word = self.0.get(usize::from(share.slot))?;
        word.fetch_update(Relaxed, Relaxed, take).ok()?;
        let byte = |index: u64| (index as usize).saturating_mul(unit).min(len);
        Some(byte(taken.start)..byte(taken.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_threads_take_every_byte_exactly_once() {
        for len in [1, 1024, 1_000_001, (1 << 34) + 1] {
            let table = ClaimTable::default();
            let share = table.open(3, len);
            let drain = |end| -> Vec<_> {
                std::iter::from_fn(|| table.claim(share, len, end, len / 500)).collect()
            };
            let mut ranges = std::thread::scope(|scope| {
                let front = scope.spawn(|| drain(End::Front));
                [drain(End::Back), front.join().unwrap()].concat()
            });
            ranges.sort_by_key(|range| range.start);
            let end = (ranges.iter()).try_fold(0, |at, r| (r.start == at).then_some(r.end));
            assert_eq!(end, Some(len));
        }
    }

    #[test]
    fn a_late_sender_takes_nothing_from_the_slots_next_message() {
        let table = ClaimTable::default();
        let old = table.open(0, 10);
        assert_eq!(table.claim(old, 10, End::Back, 10), Some(0..10));
        let new = table.open(0, 10);
        assert_eq!(table.claim(old, 10, End::Front, 10), None);
        assert_eq!(table.claim(new, 10, End::Front, 10), Some(0..10));
    }
}
