//! What changes inside `scripts/rxe-vm`, whose processors are emulated.

use crate::{Topology, stage};

/// Then all jobs are emulated, also those that keep a topology of their own.
pub fn is_on() -> bool {
    Topology::chosen() == Topology::Verbs
}

/// The factor for time limits.
pub fn slowdown() -> u32 {
    if is_on() { 5 } else { 1 }
}

/// Variables that more than halve the time in which a job starts.
pub fn savings(with_small_heap: bool) -> Vec<(&'static str, &'static str)> {
    let mut variables = vec![
        // `rucx run` then need not ask ompi_info.
        stage::component_path(),
        // These load large libraries only to find that the machine has no such hardware.
        ("HWLOC_PLUGINS_PATH", "/nonexistent"),
        ("OMPI_MCA_mtl", "^ofi,psm,psm2"),
    ];
    // Every page of the heap is pinned, and so has to be cleared first.
    variables.extend(with_small_heap.then_some(("SHMEM_SYMMETRIC_SIZE", "32M")));
    variables
}
