//! Resources that connecting needs, and that may come back.

use std::io;
use std::time::Duration;

use rustix::io::Errno;

use crate::sys::limits;

/// The least time for which a resource is waited for.
const PATIENCE: Duration = Duration::from_secs(10);

/// A resource that has been lacking ever since a time on the link's clock.
#[derive(Clone, Copy)]
pub(super) struct Shortage {
    pub cause: Errno,
    since: Duration,
    /// When it was last met.
    pub latest: Duration,
}

/// `ADDRINUSE` stands for local ports, and `NOSPC` for places in the poller.
pub(super) fn is_shortage(cause: Errno) -> bool {
    lacks_descriptors(cause)
        || matches!(
            cause,
            Errno::NOBUFS | Errno::NOMEM | Errno::ADDRINUSE | Errno::NOSPC
        )
}

pub(super) fn lacks_descriptors(cause: Errno) -> bool {
    matches!(cause, Errno::MFILE | Errno::NFILE)
}

/// As [`limits::describe`], with the limits that only TCP meets.
pub(super) fn describe(cause: Errno) -> String {
    match cause {
        Errno::ADDRINUSE => "no local port is free; widen net.ipv4.ip_local_port_range".to_owned(),
        Errno::NOSPC => "no socket can be watched; raise fs.epoll.max_user_watches".to_owned(),
        Errno::NOBUFS => {
            "the kernel has no buffers; raise net.ipv4.tcp_mem or net.ipv4.neigh.default.gc_thresh3"
                .to_owned()
        }
        _ => limits::describe(&io::Error::from(cause)),
    }
}

impl Shortage {
    /// `before` is the shortage that has lasted until now, if any.
    pub fn continued(before: Option<Self>, cause: Errno, now: Duration) -> Self {
        let since = before.map_or(now, |before| before.since);
        Self {
            cause,
            since,
            latest: now,
        }
    }

    /// Ports and buffers are the whole host's, and come back as other jobs' connections time out.
    pub fn has_outlasted(&self, peer_timeout: Duration, now: Duration) -> bool {
        let patience = match self.cause {
            Errno::MFILE => PATIENCE,
            _ => PATIENCE.max(peer_timeout),
        };
        now >= self.since + patience
    }
}
