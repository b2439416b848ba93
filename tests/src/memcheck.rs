//! What changes when `scripts/memcheck` has every rank run under valgrind.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, process};

const REPORTS: &str = "MPITEST_MEMCHECK";
static JOBS: AtomicUsize = AtomicUsize::new(0);

/// The factor for time limits.
pub fn slowdown() -> u32 {
    if env::var_os(REPORTS).is_some() {
        20
    } else {
        1
    }
}

/// The words that go directly before a rank's program, if any.
pub fn wrapper() -> Vec<String> {
    let Ok(reports) = env::var(REPORTS) else {
        return Vec::new();
    };
    // Tests count any message as a fault. There would be some from hwloc's x86 backend, and from
    // the debugger's pipes, which ranks with equal process ids would share.
    let options = "env HWLOC_COMPONENTS=-pci,-linuxio,-x86 valgrind --quiet --vgdb=no \
        --fair-sched=yes --child-silent-after-fork=yes \
        --keep-debuginfo=yes --show-leak-kinds=definite --xml=yes";
    // The ranks' process ids repeat between jobs and between namespaces.
    let (suite, job) = (process::id(), JOBS.fetch_add(1, Ordering::Relaxed));
    let report = format!("--xml-file={reports}/{suite}.{job}.%q{{OMPI_COMM_WORLD_RANK}}.%p");
    (options.split_whitespace().map(String::from))
        .chain([report])
        .collect()
}
