//! Counts of direct accesses. They feed the statistics, and tell a poller when to make progress.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const SLOT_BITS: u32 = 6;
/// The usual length, which is not added up.
const WORD: u64 = 8;
/// A loop of reads makes progress about this often, however long the program takes between them.
const POLL_EVERY_NS: u64 = 10_000;
/// A loop that suddenly slows down makes this many reads before that is noticed.
const MAX_READS_PER_POLL: u64 = 1024;

struct Count {
    accesses: AtomicU64,
    /// The bytes beyond a word for each access, modulo 2^64.
    excess: AtomicU64,
}

impl Count {
    const fn new() -> Self {
        Self {
            accesses: AtomicU64::new(0),
            excess: AtomicU64::new(0),
        }
    }

    /// Two threads that share a slot may lose each other's updates; a locked add would cost as
    /// much as the access.
    #[inline(always)]
    fn add(&self, count: u64, bytes: usize) -> u64 {
        let accesses = self.accesses.load(Relaxed) + count;
        self.accesses.store(accesses, Relaxed);
        if bytes as u64 != WORD {
            let excess = (bytes as u64).wrapping_sub(WORD).wrapping_mul(count);
            (self.excess).store(self.excess.load(Relaxed).wrapping_add(excess), Relaxed);
        }
        accesses
    }
}

#[repr(align(128))]
struct Slot {
    writes: Count,
    reads: Count,
    /// The count of reads at the next poll.
    poll_at: AtomicU64,
    /// The count of reads at the last poll.
    polled_at: AtomicU64,
    polled_ns: AtomicU64,
}

static SLOTS: [Slot; 1 << SLOT_BITS] = [const {
    Slot {
        writes: Count::new(),
        reads: Count::new(),
        poll_at: AtomicU64::new(0),
        polled_at: AtomicU64::new(0),
        polled_ns: AtomicU64::new(0),
    }
}; 1 << SLOT_BITS];

/// Taking a variable's address would give the direct path a stack frame.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn stack_address() -> usize {
    let address;
    // SAFETY: it only reads a register.
    unsafe {
        std::arch::asm!("mov {}, rsp", out(reg) address, options(pure, nomem, nostack, preserves_flags))
    };
    address
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn stack_address() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

/// The address of the stack tells threads apart, and costs less than a library's thread-local.
#[inline(always)]
fn slot() -> &'static Slot {
    const ODD: u32 = 0x9E37_79B9;
    let stack = (stack_address() >> 16) as u32;
    &SLOTS[(stack.wrapping_mul(ODD) >> (u32::BITS - SLOT_BITS)) as usize]
}

#[inline(always)]
pub fn count_write(bytes: usize) {
    slot().writes.add(1, bytes);
}

/// Counts the accesses that came before one that is counted on its own.
#[inline(always)]
pub fn count_further(are_writes: bool, count: usize, bytes: usize) {
    let slot = slot();
    let counts = if are_writes {
        &slot.writes
    } else {
        &slot.reads
    };
    counts.add(count as u64, bytes);
}

/// The reads of one thread, when it is time for them to make progress.
#[repr(transparent)]
pub struct Poller(&'static Slot);

#[inline(always)]
pub fn count_read(bytes: usize) -> Option<Poller> {
    let slot = slot();
    (slot.reads.add(1, bytes) >= slot.poll_at.load(Relaxed)).then_some(Poller(slot))
}

impl Poller {
    /// Sets the next poll by the pace of the reads since the last.
    pub fn reschedule(self) {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let Self(slot) = self;
        let count = slot.reads.accesses.load(Relaxed);
        let now = START.elapsed().as_nanos() as u64;
        let made = count.saturating_sub(slot.polled_at.load(Relaxed));
        let took = now.saturating_sub(slot.polled_ns.load(Relaxed));
        let interval = (made * POLL_EVERY_NS / took.max(1)).clamp(1, MAX_READS_PER_POLL);
        slot.poll_at.store(count + interval, Relaxed);
        slot.polled_at.store(count, Relaxed);
        slot.polled_ns.store(now, Relaxed);
    }
}

/// The accesses and bytes of all threads.
fn total(pick: fn(&Slot) -> &Count) -> (u64, u64) {
    let counts = || SLOTS.iter().map(pick);
    let accesses: u64 = counts().map(|count| count.accesses.load(Relaxed)).sum();
    let excesses = counts().map(|count| count.excess.load(Relaxed));
    (accesses, excesses.fold(accesses * WORD, u64::wrapping_add))
}

/// In the form of the engine's statistics.
pub fn line() -> Option<String> {
    let ((writes, written), (reads, read)) =
        (total(|slot| &slot.writes), total(|slot| &slot.reads));
    (writes + reads > 0).then(|| {
        format!(
            "link=mapped protocol=direct sent_messages={writes} sent_bytes={written} \
             received_messages={reads} received_bytes={read}"
        )
    })
}
