//! What some tests need from the machine, and what happens when it is missing.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs, process, ptr, thread};

use procfs::process::Process;
use procfs::{Current, Meminfo};

use crate::Lab;

/// The user keeps their id, which PMIx compares with mpirun's.
pub const USER_NAMESPACE: &[&str] = &["unshare", "--map-current-user"];
/// Lets any user make the other kinds of namespace.
pub const AS_ROOT: &[&str] = &["unshare", "--map-root-user"];
pub const PID_NAMESPACE: &[&str] = &["unshare", "--pid", "--fork", "--mount-proc"];
pub const BOTH_NAMESPACES: &[&str] = &[
    "unshare",
    "--map-current-user",
    "--pid",
    "--fork",
    "--mount-proc",
];
pub const FIXED_ADDRESSES: &[&str] = &["setarch", "--addr-no-randomize"];
/// Gives the command a /dev/shm of 1 MiB.
pub const SMALL_DEV_SHM: &[&str] = &[
    "unshare",
    "--map-root-user",
    "--mount",
    "sh",
    "-c",
    r#"mount -t tmpfs -o size=1m tmpfs /dev/shm && exec "$@""#,
    "sh",
];

/// The standard output of a command, which must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// Returns `available`. Otherwise says on the real standard error, which the test runner does not
/// capture, that the current test checked less than its name claims.
#[must_use]
pub fn require(available: bool, what: &str) -> bool {
    if !available {
        assert!(
            env::var_os("MPITEST_NO_SKIP").is_none(),
            "this machine lacks {what}"
        );
        let test = thread::current();
        let test = test.name().unwrap_or("a test");
        let warning = format!("\n*** SKIPPED: {test} needs {what} ***\n");
        io::stderr().write_all(warning.as_bytes()).unwrap();
    }
    available
}

/// Whether these wrappers, such as `unshare --user`, can start a program.
#[must_use]
pub fn can_run_under(wrappers: &[&[&str]]) -> bool {
    let words = wrappers.concat();
    let status = Command::new(words[0])
        .args(&words[1..])
        .arg("true")
        .stderr(Stdio::null())
        .status();
    let works = status.is_ok_and(|status| status.success());
    require(works, &format!("`{}`", words.join(" ")))
}

/// Whether a [`Lab`] can be made, and its links cut and slowed.
#[must_use]
pub fn has_labs() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let mut lab = Command::new(Lab::command());
        lab.args(["1", "netns-hosts", "rate", "h1", "1gbit"]);
        lab.output().is_ok_and(|output| output.status.success())
    });
    require(*WORKS, "the network namespaces of `scripts/netns-hosts`")
}

#[must_use]
pub fn has_ipv6() -> bool {
    require(fs::exists("/proc/sys/net/ipv6").unwrap_or(false), "IPv6")
}

/// Whether one rank may read another's memory.
#[must_use]
pub fn has_cross_memory_attach() -> bool {
    let own = process::id() as libc::pid_t;
    // SAFETY: both lists of buffers are empty.
    let result = unsafe { libc::process_vm_readv(own, ptr::null(), 0, ptr::null(), 0, 0) };
    // At Yama's level 1 a process can still invite its peers.
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let allowed = result == 0 && !matches!(yama.trim(), "2" | "3");
    require(allowed, "cross-memory attach")
}

#[must_use]
pub fn has_nvidia_gpu() -> bool {
    let listing = Command::new("nvidia-smi").arg("--list-gpus").output();
    let is_listed = listing.is_ok_and(|listing| listing.stdout.starts_with(b"GPU "));
    require(is_listed, "an NVIDIA GPU")
}

/// Whether Open MPI was built with an SPML of its own.
#[must_use]
pub fn has_stock_spml() -> bool {
    let info = Command::new("oshmem_info").output();
    let listed = info.is_ok_and(|info| String::from_utf8_lossy(&info.stdout).contains("spml: ucx"));
    require(listed, "Open MPI's ucx SPML")
}

pub fn memory_and_swap_bytes() -> u64 {
    let memory = Meminfo::current().unwrap();
    memory.mem_total + memory.swap_total
}

#[must_use]
pub fn has_free_gib(gib: u64) -> bool {
    let host = Meminfo::current().unwrap().mem_available.unwrap();
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    let free = host.min(limit.trim().parse().unwrap_or(u64::MAX));
    require(free >= gib << 30, &format!("{gib} GiB of free memory"))
}

/// At most `count` of the processors that this process may use, as a list for `taskset`.
pub fn first_processors(count: usize) -> String {
    let status = Process::myself().unwrap().status().unwrap();
    let ranges = status.cpus_allowed_list.unwrap().into_iter();
    let processors = ranges.flat_map(|(first, last)| first..=last);
    let chosen: Vec<_> = processors.take(count).map(|id| id.to_string()).collect();
    chosen.join(",")
}
