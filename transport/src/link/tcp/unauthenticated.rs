//! Connections that have been accepted, and have yet to show the key.

use std::time::Duration;

use super::call::say;
use super::handshake::{Reader, Reply, Seal};
use super::poller::Poller;
use crate::sys::Socket;

/// Connections that may be open without having sent a whole request. A peer's is seldom among them,
/// since the kernel hands it over only with its first bytes.
const MAX_HELD: usize = 64;
const HOLD_TIME: Duration = Duration::from_secs(10);

pub(super) struct Unauthenticated {
    pub socket: Socket,
    pub seal: Seal,
    pub reader: Reader,
    pub since: Duration,
}

impl Unauthenticated {
    /// If it is a peer, it takes that for a sign of life and calls again, however often it happens.
    fn turn_away(self) {
        let _ = say(&self.socket, &self.seal.reply(Reply::Busy, &[]));
    }
}

/// The oldest comes first.
#[derive(Default)]
pub(super) struct UnauthenticatedList(Vec<Unauthenticated>);

impl UnauthenticatedList {
    pub fn hold(&mut self, caller: Unauthenticated, poller: &Poller) {
        if poller.watch_unauthenticated(&caller.socket).is_err() {
            return caller.turn_away();
        }
        self.0.push(caller);
        // One place stays free for the next, which is open while it is heard.
        if self.0.len() == MAX_HELD {
            let oldest = (self.0.iter()).position(|caller| !caller.reader.has_good_head());
            self.0.remove(oldest.unwrap_or(0)).turn_away();
        }
    }

    pub fn take(&mut self, descriptor: i32) -> Option<Unauthenticated> {
        let at = (self.0.iter()).position(|caller| caller.socket.number() == descriptor)?;
        Some(self.0.remove(at))
    }

    pub fn expire(&mut self, now: Duration) {
        self.turn_away(|caller| now >= caller.since + HOLD_TIME);
    }

    /// Gives back the descriptors of those that have proved nothing so far.
    pub fn shed(&mut self) {
        self.turn_away(|caller| !caller.reader.has_good_head());
    }

    #[cfg(test)]
    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn turn_away(&mut self, is_unwanted: impl Fn(&Unauthenticated) -> bool) {
        (self.0.extract_if(.., |caller| is_unwanted(caller))).for_each(Unauthenticated::turn_away);
    }
}
