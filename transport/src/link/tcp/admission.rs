//! Accepts connections, and gives those that show the key to their lanes.

use std::time::Duration;

use rustix::io::Errno;

use super::call::Call;
use super::handshake::{Reader, Request, Seal};
use super::listeners::Listeners;
use super::peers::Peers;
use super::poller::RailId;
use super::shortage::{self, Shortage, is_shortage, lacks_descriptors};
use super::socket;
use super::unauthenticated::Unauthenticated;
use crate::link::Inbox;
use crate::types::error::Error;

/// Connections accepted in one go, so that a flood of them cannot hold up the program.
const ACCEPT_BURST: usize = 32;
/// A peer that has called one lane calls the others too, so this end waits before it does.
const CALLER_FIRST: Duration = Duration::from_secs(1);

pub(super) struct Admission {
    pub listeners: Listeners,
    /// What has kept connections in the backlog.
    backlog_shortage: Option<Shortage>,
    has_warned: bool,
    pub warning: Option<String>,
}

impl Admission {
    pub fn new(listeners: Listeners) -> Self {
        Self {
            listeners,
            backlog_shortage: None,
            has_warned: false,
            warning: None,
        }
    }

    /// The error is a shortage, which leaves the next connection in the backlog.
    pub fn accept(
        &mut self,
        peers: &mut Peers,
        listener: u8,
        inbox: &mut impl Inbox,
    ) -> Result<(), Errno> {
        let mut outcome = self.accept_some(peers, listener, inbox);
        if outcome.is_err_and(lacks_descriptors) {
            peers.note_exhaustion();
            self.listeners.release_spare();
            outcome = self.accept_some(peers, listener, inbox);
            self.listeners.restore_spare();
        }
        outcome
    }

    fn accept_some(
        &mut self,
        peers: &mut Peers,
        listener: u8,
        inbox: &mut impl Inbox,
    ) -> Result<(), Errno> {
        for _ in 0..ACCEPT_BURST {
            match self.listeners.accept(listener) {
                Ok((socket, dialled)) => {
                    self.backlog_shortage = None;
                    let accepted = Unauthenticated {
                        socket,
                        seal: Seal::new(&peers.own.key, dialled),
                        reader: Reader::default(),
                        since: peers.now(),
                    };
                    hear(peers, accepted, inbox);
                }
                Err(Errno::AGAIN) => break,
                Err(cause) if is_shortage(cause) => return Err(cause),
                // The rest concern that one connection.
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// `failure` is what has kept this turn from accepting. That is an error only once it has lasted.
    pub fn review_backlog(
        &mut self,
        peers: &mut Peers,
        failure: Option<Errno>,
    ) -> Result<(), Error> {
        let (before, now) = (self.backlog_shortage, peers.now());
        self.backlog_shortage = failure.map(|cause| Shortage::continued(before, cause, now));
        let lasting = |shortage: &Shortage| shortage.has_outlasted(peers.timeout, now);
        let Some(shortage) = self.backlog_shortage.filter(lasting) else {
            self.has_warned = false;
            return Ok(());
        };
        let error = Error::System {
            action: "accept a TCP peer",
            cause: shortage::describe(shortage.cause),
        };
        // There may be no receive that could fail, while the caller waits.
        if !std::mem::replace(&mut self.has_warned, true) {
            self.warning = Some(error.to_string());
            for peer in peers.known().to_vec() {
                for id in peers.rails_of(peer) {
                    peers.with_rail(id, |rail, _, _| {
                        rail.stop_awaiting_response(shortage.cause, now)
                    });
                }
            }
        }
        Err(error)
    }
}

/// Whoever sends anything but a request under the key is dropped without a word.
pub(super) fn hear(peers: &mut Peers, mut accepted: Unauthenticated, inbox: &mut impl Inbox) {
    let read = |room: &mut [u8]| socket::receive(&accepted.socket, room);
    match accepted.reader.request(&accepted.seal, read) {
        Ok(Some(request)) => serve(peers, request, accepted, inbox),
        Ok(None) => peers.hold(accepted),
        Err(_) => {}
    }
}

fn serve(peers: &mut Peers, request: Request, accepted: Unauthenticated, inbox: &mut impl Inbox) {
    let (Unauthenticated { socket, seal, .. }, now) = (accepted, peers.now());
    match request {
        Request::Hello { caller, .. }
            if caller.identity() == peers.own.identity() && caller.connection.is_shared() => {}
        Request::Hello {
            call,
            nonce,
            caller,
        } => {
            let (peer, rail) = (inbox.introduce(caller.clone()), call.rail);
            if peers.plan(peer, &caller, CALLER_FIRST).is_ok() {
                peers.with_rail(RailId { peer, rail }, |rail, line, siblings| {
                    // After a failure the peer calls again.
                    if let Ok(call) = Call::answer(line, (call, nonce), (socket, seal), now) {
                        rail.take_call(call, line, siblings, now);
                    }
                });
            }
        }
        Request::Response { call, challenge } => {
            let (peer, rail) = (challenge.caller, call.rail);
            peers.with_rail(RailId { peer, rail }, |rail, line, siblings| {
                rail.take_response(line, (call, challenge), socket);
                rail.advance_calls(line, siblings, now);
            });
        }
    }
}
