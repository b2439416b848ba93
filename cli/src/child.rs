//! Waiting for a launcher that we have started, and ending it.

use std::os::fd::OwnedFd;
use std::process::Child;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

/// How long the launcher gets to end its ranks.
pub const GRACE: Duration = Duration::from_secs(3);

pub fn await_within<T>(limit: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match poll() {
            None if start.elapsed() < limit => thread::sleep(Duration::from_millis(5)),
            found => return found,
        }
    }
}

/// On SIGTERM the launcher ends its ranks and removes its files. An error means that a process has gone.
pub fn end(launcher: &mut Child) {
    // Ranks and remote shells have process groups of their own, and those that hang may outlive it.
    let others = descendants(Pid::from_child(launcher));
    let _ = kill_process(Pid::from_child(launcher), Signal::TERM);
    if await_within(GRACE, || launcher.try_wait().ok().flatten()).is_none() {
        let _ = launcher.kill();
        let _ = launcher.wait();
    }
    for process in others {
        let _ = pidfd_send_signal(process, Signal::KILL);
    }
}

/// Unlike its number, a process's descriptor cannot come to mean a stranger.
fn descendants(parent: Pid) -> Vec<OwnedFd> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero()));
    let mut found = Vec::new();
    for thread in threads.into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        let numbers = children.split_whitespace();
        for child in numbers.filter_map(|number| Pid::from_raw(number.parse().ok()?)) {
            found.extend(pidfd_open(child, PidfdFlags::empty()));
            found.extend(descendants(child));
        }
    }
    found
}
