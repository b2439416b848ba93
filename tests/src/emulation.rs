//! What changes inside `scripts/rxe-vm`, whose processors are emulated.

use crate::Topology;

/// Then all jobs are emulated, also those that keep a topology of their own.
pub fn is_on() -> bool {
    Topology::chosen() == Topology::Verbs
}

/// The factor for time limits.
pub fn slowdown() -> u32 {
    if is_on() { 10 } else { 1 }
}

/// Every page of the heap is pinned, and so has to be cleared first.
pub const SMALL_HEAP: (&str, &str) = ("SHMEM_SYMMETRIC_SIZE", "32M");

/// PMIx's shared-memory stores are slow to set up, and a small job gains nothing by them.
pub const PLAIN_STORE: (&str, &str) = ("PMIX_MCA_gds", "hash");
