//! Counts of direct accesses. They feed the statistics, and tell a poller when to make progress.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SLOT_BITS: u32 = 6;

struct Count {
    accesses: AtomicU64,
    bytes: AtomicU64,
}

impl Count {
    const fn new() -> Self {
        Self {
            accesses: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
        }
    }

    /// Two threads that share a slot may lose each other's updates; a locked add would cost as
    /// much as the access.
    #[inline(always)]
    fn add(&self, bytes: usize) -> u64 {
        let accesses = self.accesses.load(Relaxed) + 1;
        self.accesses.store(accesses, Relaxed);
        self.bytes
            .store(self.bytes.load(Relaxed) + bytes as u64, Relaxed);
        accesses
    }
}

#[repr(align(128))]
struct Slot {
    writes: Count,
    reads: Count,
}

static SLOTS: [Slot; 1 << SLOT_BITS] = [const {
    Slot {
        writes: Count::new(),
        reads: Count::new(),
    }
}; 1 << SLOT_BITS];

/// The address of the stack tells threads apart, and costs less than a library's thread-local.
#[inline(always)]
fn slot() -> &'static Slot {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    let stack = marker.as_ptr().addr() as u64 >> 16;
    &SLOTS[(stack.wrapping_mul(ODD) >> (u64::BITS - SLOT_BITS)) as usize]
}

#[inline(always)]
pub fn count_write(bytes: usize) {
    slot().writes.add(bytes);
}

/// Returns about how many reads this thread has made.
#[inline(always)]
pub fn count_read(bytes: usize) -> u64 {
    slot().reads.add(bytes)
}

/// In the form of the engine's statistics.
pub fn line() -> Option<String> {
    let sum = |pick: fn(&Slot) -> &AtomicU64| {
        SLOTS
            .iter()
            .map(|slot| pick(slot).load(Relaxed))
            .sum::<u64>()
    };
    let (writes, reads) = (
        sum(|slot| &slot.writes.accesses),
        sum(|slot| &slot.reads.accesses),
    );
    (writes + reads > 0).then(|| {
        format!(
            "link=mapped protocol=direct sent_messages={writes} sent_bytes={} received_messages={reads} received_bytes={}",
            sum(|slot| &slot.writes.bytes),
            sum(|slot| &slot.reads.bytes),
        )
    })
}
