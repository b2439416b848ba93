//! Which of the system's limits an error stands for.

use std::io;

use rustix::process::{Resource, getrlimit};

use super::descriptors;
use crate::types::error::Error;

fn has_used_up_mappings() -> Option<bool> {
    /// A call may need a few.
    const MARGIN: usize = 8;
    let most = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok()?;
    // Reading it whole could itself need a mapping.
    let maps = io::BufReader::new(std::fs::File::open("/proc/self/maps").ok()?);
    Some(io::BufRead::split(maps, b'\n').count() + MARGIN >= most.trim().parse().ok()?)
}

/// The limits on memory that this process has, as `ulimit` shows them.
fn memory_limits() -> Vec<String> {
    let limit = |(resource, flag)| {
        let bytes = getrlimit(resource).current?;
        Some(format!("`ulimit -{flag}` ({} KiB)", bytes >> 10))
    };
    let resources = [(Resource::As, 'v'), (Resource::Data, 'd')];
    resources.into_iter().filter_map(limit).collect()
}

fn memory_cure() -> String {
    match memory_limits() {
        _ if has_used_up_mappings() == Some(true) => "raise vm.max_map_count".to_owned(),
        limits if limits.is_empty() => "the host or the job's cgroup is out of memory".to_owned(),
        limits => format!("raise {}", limits.join(" or ")),
    }
}

/// What to do about an error that means that something has run out.
fn cure(cause: &io::Error) -> Option<String> {
    let hard = descriptors::ceiling;
    Some(match cause.raw_os_error()? {
        libc::EMFILE => format!("raise `ulimit -n`, whose hard limit is {}", hard()),
        libc::ETOOMANYREFS => format!(
            "this user's processes have more descriptors in flight than `ulimit -n` allows; raise its hard limit of {}",
            hard()
        ),
        libc::ENFILE => "raise fs.file-max".to_owned(),
        libc::EFBIG => "raise `ulimit -f`".to_owned(),
        // Rings are reserved in advance, and sockets are watched by epoll.
        libc::ENOSPC => "free some memory, or raise fs.epoll.max_user_watches".to_owned(),
        libc::ENOMEM => memory_cure(),
        _ => return None,
    })
}

/// The C library has one code for too many threads and for no room for a stack.
pub(super) fn explain_thread(cause: io::Error) -> io::Error {
    if cause.raw_os_error() != Some(libc::EAGAIN) {
        return cause;
    }
    let limits = ["`ulimit -u`", "the cgroup's pids.max"].map(String::from);
    let limits = [&limits[..], &memory_limits()].concat().join(" or ");
    io::Error::new(cause.kind(), format!("{cause}; raise {limits}"))
}

/// Whether the call may succeed once descriptors or socket buffers have been given back.
pub(crate) fn is_shortage(cause: &io::Error) -> bool {
    matches!(
        cause.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ETOOMANYREFS | libc::ENOBUFS)
    )
}

/// The system's own words, and the cure where there is a usual one.
pub fn describe(cause: &io::Error) -> String {
    match cure(cause) {
        Some(cure) => format!("{cause}; {cure}"),
        None => cause.to_string(),
    }
}

impl Error {
    pub fn system(action: &'static str, cause: impl Into<io::Error>) -> Self {
        Self::System {
            action,
            cause: describe(&cause.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shortage_names_its_own_limit() {
        let cure = |code| cure(&io::Error::from_raw_os_error(code));
        for (code, limit) in [
            (libc::EMFILE, "`ulimit -n`"),
            (libc::ETOOMANYREFS, "in flight"),
            (libc::ENFILE, "fs.file-max"),
            (libc::EFBIG, "`ulimit -f`"),
        ] {
            assert!(cure(code).unwrap().contains(limit), "{limit}");
        }
        let is_limited = getrlimit(Resource::As).current.is_some();
        assert_eq!(cure(libc::ENOMEM).unwrap().contains("-v"), is_limited);
        assert_eq!(cure(libc::EPERM), None);
    }
}
