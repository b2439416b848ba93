//! An address at which a lane calls its peer, and how those calls have fared.

use std::time::Duration;

use rustix::io::Errno;

use super::call::{BUSY, NO_WATCH, Path, STALLED};
use super::connection::CLOSED;
use super::shortage;

pub(super) struct Target {
    pub path: Path,
    /// The hash of the peer's device.
    pub device: u32,
    /// How the last call to it ended.
    pub failure: Option<Errno>,
    /// The calls since the lane was last open.
    pub tries: u32,
    /// When the next call may be made, on the link's clock.
    pub due: Duration,
}

impl Target {
    pub fn new(path: Path, device: u32) -> Self {
        Self {
            path,
            device,
            failure: None,
            tries: 0,
            due: Duration::ZERO,
        }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.path, self.device);
    }

    /// Whether something there has taken the last call and dropped it.
    pub fn rejects(&self) -> bool {
        matches!(
            self.failure,
            Some(CLOSED | Errno::CONNRESET | Errno::PIPE | Errno::PROTO)
        )
    }

    /// Whether the peer is there, but had no room for the last call.
    pub fn is_busy(&self) -> bool {
        self.failure == Some(BUSY)
    }

    pub fn describe_failure(&self) -> String {
        let cause = match self.failure {
            None | Some(Errno::TIMEDOUT | BUSY) => "no answer within peer_timeout".to_owned(),
            Some(Errno::CONNREFUSED) => {
                "connection refused: its process has ended, or a firewall is in the way".to_owned()
            }
            Some(STALLED) => {
                "its host answers, but no data gets through: check the MTU and firewalls".to_owned()
            }
            Some(NO_WATCH) => "no second connection gets through: check the firewalls".to_owned(),
            _ if self.rejects() => "whatever listens there does not accept this rank".to_owned(),
            Some(cause) => shortage::describe(cause),
        };
        format!("cannot connect to {}: {cause}", self.path.to)
    }
}

pub(super) fn describe_failures(targets: &[Target]) -> String {
    const MOST_NAMED: usize = 4;
    let named = targets.iter().take(MOST_NAMED);
    let mut causes = Vec::from_iter(named.map(Target::describe_failure));
    if targets.len() > MOST_NAMED {
        let others = targets.len() - MOST_NAMED;
        causes.push(format!("nor to {others} more of its addresses"));
    }
    causes.join("; ")
}
