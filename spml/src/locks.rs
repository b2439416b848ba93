//! Distributed locks: the queue lock of Mellor-Crummey and Scott, with a node for each thread that
//! holds a lock or waits for it. So threads and PEs are served in the order of their arrival, and each
//! waits on a word of its own PE.
//!
//! The first 32 bits of a lock, on its home PE, name the last node in the queue. The other 32, on each
//! PE, are a node. Further threads of that PE, and Fortran's locks of 32 bits, take nodes from a
//! symmetric pool. A lock that nobody holds is all zeros.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use parking_lot::Mutex;
use rucx::raw::AtomicOp;
use rucx_ompi::process;
use rucx_ompi::reduction::{Element, Kind};
use rucx_ompi::shmem::{self, LOCK_NODES};

use crate::rma::{Completion, Rma, atomic};
use crate::watch::{Comparison, wait_for_word};

// The bits of a node. Those from `NEXT_SHIFT` on name its successor.
const IN_USE: u32 = 1;
const GRANTED: u32 = 2;
const NEXT_SHIFT: u32 = 2;
/// The name of no node.
const NOBODY: u32 = 0;
/// The slot of the node that lies in the lock. The others are indices in the pool.
const EMBEDDED: u32 = 0;

const WORD: Element = Element {
    kind: Kind::Unsigned,
    width: 4,
};
/// `SHMEM_CMP_NE`.
const DIFFERS: c_int = 1;

/// What this PE knows of its locks, beyond their embedded nodes. The maps are by a lock's address.
struct LockTable {
    /// Slots above this one have never been used.
    last_slot: u32,
    free_slots: Vec<u32>,
    /// The slots of the pool that hold a lock.
    holders: BTreeMap<usize, u32>,
    /// How often a recursive lock has been set again.
    depths: BTreeMap<usize, usize>,
}

static TABLE: Mutex<LockTable> = Mutex::new(LockTable {
    last_slot: EMBEDDED,
    free_slots: Vec::new(),
    holders: BTreeMap::new(),
    depths: BTreeMap::new(),
});

pub struct Lock<'a> {
    rma: &'a Rma,
    tail: *mut u32,
    has_node: bool,
    home: c_int,
    /// A node's name is its PE above this many bits of slot, plus one.
    slot_bits: u32,
}

impl<'a> Lock<'a> {
    /// Ends the job unless the lock is symmetric and aligned.
    ///
    /// # Safety
    /// The program must leave its `width` bytes, 4 or 8, to these routines.
    pub unsafe fn new(rma: &'a Rma, address: *mut u8, width: usize) -> Self {
        let place = rma.pes().segments().find(address.addr(), width);
        let Some(place) = place.filter(|_| address.cast::<u32>().is_aligned()) else {
            process::abort_job(format_args!(
                "the lock at {address:p} is not symmetric, or not aligned"
            ));
        };
        // PEs have a lock at different addresses, but at one offset. Hashing it spreads arrays of any
        // stride over the PEs.
        let hash = (place.offset as u32).wrapping_mul(0x9E37_79B9);
        let pes = rma.pes().count();
        let pe_bits = usize::BITS - pes.leading_zeros();
        Self {
            rma,
            tail: address.cast(),
            has_node: width == 8,
            home: ((hash as usize * pes) >> u32::BITS) as c_int,
            slot_bits: (u32::BITS - NEXT_SHIFT - pe_bits).min(LOCK_NODES.ilog2()),
        }
    }

    pub fn set(&self) {
        if self.set_again() {
            return;
        }
        let slot = self.take_node();
        let predecessor = self.update_tail(AtomicOp::Swap, self.name_of(slot), 0);
        if predecessor != NOBODY {
            self.mark(predecessor, self.name_of(slot) << NEXT_SHIFT);
            self.await_bits(slot, GRANTED);
        }
        self.note_holder(slot);
    }

    /// Returns whether the lock was free.
    pub fn try_set(&self) -> bool {
        if self.set_again() {
            return true;
        }
        let slot = self.take_node();
        let was_free = self.replace_tail(NOBODY, self.name_of(slot));
        match was_free {
            true => self.note_holder(slot),
            false => self.return_node(slot),
        }
        was_free
    }

    /// Any thread of the holder's PE may do this. It leaves a lock that the PE does not hold alone.
    pub fn clear(&self) {
        self.rma.quiet();
        if self.clear_again() {
            return;
        }
        let Some(slot) = self.take_holder() else {
            return;
        };
        let has_successor = self.node(slot).load(Acquire) >> NEXT_SHIFT != NOBODY;
        if has_successor || !self.replace_tail(self.name_of(slot), NOBODY) {
            let successor = self.await_bits(slot, !0 << NEXT_SHIFT) >> NEXT_SHIFT;
            self.mark(successor, GRANTED);
        }
        self.return_node(slot);
    }

    fn name_of(&self, slot: u32) -> u32 {
        ((self.rma.pes().me() as u32) << self.slot_bits | slot) + 1
    }

    fn node(&self, slot: u32) -> &AtomicU32 {
        // SAFETY: only a lock that has a node gets that slot, the others lie within the pool, and every
        // access to a node is atomic.
        unsafe {
            AtomicU32::from_ptr(match slot {
                EMBEDDED => self.tail.add(1),
                _ => shmem::lock_nodes().add(slot as usize),
            })
        }
    }

    fn take_node(&self) -> u32 {
        let is_claimed = |node: &AtomicU32| node.fetch_or(IN_USE, Acquire) & IN_USE == 0;
        if self.has_node && is_claimed(self.node(EMBEDDED)) {
            return EMBEDDED;
        }
        let mut table = TABLE.lock();
        let slot = table.free_slots.pop().unwrap_or_else(|| {
            table.last_slot += 1;
            table.last_slot
        });
        if slot >> self.slot_bits != 0 {
            process::abort_job(format_args!(
                "this PE holds or awaits {slot} locks that are Fortran's or that its threads contend for, \
                 which is too many"
            ));
        }
        // The swap into the queue publishes it.
        self.node(slot).store(IN_USE, Relaxed);
        slot
    }

    /// Its neighbors in the queue have written to it for the last time.
    fn return_node(&self, slot: u32) {
        match slot {
            // Pairs with the Acquire in `take_node`.
            EMBEDDED => _ = self.node(slot).swap(0, AcqRel),
            _ => TABLE.lock().free_slots.push(slot),
        }
    }

    fn note_holder(&self, slot: u32) {
        match slot {
            EMBEDDED => _ = self.node(slot).fetch_or(GRANTED, Relaxed),
            _ => _ = TABLE.lock().holders.insert(self.tail.addr(), slot),
        }
    }

    /// The holder is forgotten before the lock moves on, since the next may be of this PE too.
    fn take_holder(&self) -> Option<u32> {
        match self.has_node && self.node(EMBEDDED).fetch_and(!GRANTED, Relaxed) & GRANTED != 0 {
            true => Some(EMBEDDED),
            false => TABLE.lock().holders.remove(&self.tail.addr()),
        }
    }

    /// Counts the call, and returns true, if locks are recursive and this PE holds this one.
    fn set_again(&self) -> bool {
        if !shmem::has_recursive_locks() {
            return false;
        }
        let mut table = TABLE.lock();
        let is_held = self.has_node && self.node(EMBEDDED).load(Relaxed) & GRANTED != 0
            || table.holders.contains_key(&self.tail.addr());
        if is_held {
            *table.depths.entry(self.tail.addr()).or_default() += 1;
        }
        is_held
    }

    /// Undoes one `set_again`, if there is any.
    fn clear_again(&self) -> bool {
        if !shmem::has_recursive_locks() {
            return false;
        }
        let mut table = TABLE.lock();
        let depth = table.depths.remove(&self.tail.addr());
        if let Some(depth @ 2..) = depth {
            table.depths.insert(self.tail.addr(), depth - 1);
        }
        depth.is_some()
    }

    /// Returns what the tail held.
    fn update_tail(&self, op: AtomicOp, operand: u32, expected: u32) -> u32 {
        let atomic = atomic(op, size_of::<u32>(), operand.into(), expected.into());
        self.rma.fetch(self.tail.cast(), atomic, self.home) as u32
    }

    /// Returns whether the tail was `old`.
    fn replace_tail(&self, old: u32, new: u32) -> bool {
        self.update_tail(AtomicOp::CompareSwap, new, old) == old
    }

    /// Sets bits in a node of any PE, and wakes that PE.
    fn mark(&self, name: u32, bits: u32) {
        let pe = (name - 1) >> self.slot_bits;
        let slot = (name - 1) % (1 << self.slot_bits);
        let node = self.node(slot).as_ptr().cast();
        let set_bits = atomic(AtomicOp::Or, size_of::<u32>(), bits.into(), 0);
        // SAFETY: nothing is fetched.
        unsafe { (self.rma).atomic(node, set_bits, None, pe as c_int, Completion::Local) };
        // A frame could otherwise wait for others to join it.
        self.rma.progress().poll(1);
    }

    /// Returns what an own node holds once any of those bits is set.
    fn await_bits(&self, slot: u32, bits: u32) -> u32 {
        let node = self.node(slot);
        loop {
            // Pairs with the quiet in `clear`: the next holder sees all that the last one has done.
            let seen = node.load(Acquire);
            if seen & bits != 0 {
                return seen;
            }
            let (word, value) = (node.as_ptr().cast(), (&raw const seen).cast());
            let differs = Comparison::new(word, WORD, DIFFERS);
            // SAFETY: both words have that width.
            unsafe { wait_for_word(self.rma, differs, word, value) };
        }
    }
}
