//! What pinned memory means for the process: its limits, and its children.

use std::io;

use rustix::mm::{Advice, madvise};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use super::library::{Fork, loaded};

/// Why `action` failed. If that may be the limit on locked memory, it says so, with the `need`.
pub(super) fn explain(action: &str, cause: &io::Error, need: usize) -> String {
    let limit = getrlimit(Resource::Memlock).current;
    match (cause.raw_os_error(), limit) {
        (Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN), Some(limit)) => format!(
            "cannot {action}: `ulimit -l` allows {} KiB of locked memory, and this needs a further {} KiB; raise it, best to unlimited",
            limit >> 10,
            need.div_ceil(1024)
        ),
        _ => format!("cannot {action}: {cause}"),
    }
}

/// The least limit of this process's control group and those above it, as batch systems set.
fn group_limit() -> Option<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits =
        groups
            .lines()
            .filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => Some(("", path, "memory.max")),
                [_, "memory", path] => Some(("/memory", path, "memory.limit_in_bytes")),
                _ => None,
            });
    let files = limits.flat_map(|(tree, path, name)| {
        let groups = std::path::Path::new(path).ancestors();
        groups.map(move |group| format!("/sys/fs/cgroup{tree}{}/{name}", group.display()))
    });
    files
        .filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok())
        .min()
}

/// Pinning takes every page at once. Programs ask for generous heaps that they hardly touch, and the
/// kernel would then kill some process without a word.
pub(super) fn check_host_can_hold(len: usize, on_host: usize) -> Result<(), String> {
    let system = rustix::system::sysinfo();
    let memory = (system.totalram as u64 * u64::from(system.mem_unit))
        .min(group_limit().unwrap_or(u64::MAX));
    if (len as u64).saturating_mul(on_host as u64) <= memory / 2 {
        return Ok(());
    }
    Err(format!(
        "symmetric memory of {} MiB for each of {on_host} PEs is more than half of this host's {} MiB, so it is not pinned \
         and accesses to it go by frames; lower SHMEM_SYMMETRIC_SIZE for RDMA",
        len >> 20,
        memory >> 20
    ))
}

/// Whether the adapter may write to private pages that children are to see.
pub(super) fn may_write_private_memory() -> bool {
    loaded().fork == Fork::CopiesPinnedPages
}

/// If anything in the process has called `ibv_fork_init`, which cannot always be told, registering
/// has hidden whole pages from children. A child would crash on its buffers, their neighbours or its
/// static data. These pages are shared, copied by the fork or only read, so hiding them is needless.
pub(super) fn show_to_children(memory: *mut [u8]) {
    let within_page = memory.addr() % page_size();
    let start = memory.cast::<u8>().wrapping_sub(within_page);
    // SAFETY: the advice changes no contents.
    let _ = unsafe {
        madvise(
            start.cast(),
            within_page + memory.len(),
            Advice::LinuxDoFork,
        )
    };
}
