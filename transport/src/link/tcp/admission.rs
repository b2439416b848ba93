//! Accepts connections, and holds them until they have shown the key.

use std::time::Duration;

use rustix::io::Errno;

use super::call::{Call, say};
use super::handshake::{Reader, Reply, Request, Seal};
use super::poller::RailId;
use super::shortage::{self, Shortage, is_shortage, lacks_descriptors};
use super::{Tcp, socket};
use crate::link::Inbox;
use crate::sys::Socket;
use crate::types::error::Error;

/// Connections that may be open without having sent a whole request. A peer's is seldom among them,
/// since the kernel hands it over only with its first bytes.
const MAX_STRANGERS: usize = 64;
const STRANGER_TIME: Duration = Duration::from_secs(10);
/// Connections accepted in one go, so that a flood of them cannot hold up the program.
const ACCEPT_BURST: usize = 32;
/// A peer that has called one lane calls the others too, so this end waits before it does.
const CALLER_FIRST: Duration = Duration::from_secs(1);

pub(super) struct Unauthenticated {
    socket: Socket,
    seal: Seal,
    reader: Reader,
    since: Duration,
}

impl Unauthenticated {
    /// If it is a peer, it takes that for a sign of life and calls again, however often it happens.
    fn turn_away(self) {
        let _ = say(&self.socket, &self.seal.reply(Reply::Busy, &[]));
    }
}

impl Tcp {
    /// The error is a shortage, which leaves the next connection in the backlog.
    pub(super) fn accept(&mut self, listener: u8, inbox: &mut impl Inbox) -> Result<(), Errno> {
        let mut outcome = self.accept_some(listener, inbox);
        if outcome.is_err_and(lacks_descriptors) {
            self.note_exhaustion();
            self.listeners.release_spare();
            outcome = self.accept_some(listener, inbox);
            self.listeners.restore_spare();
        }
        outcome
    }

    fn accept_some(&mut self, listener: u8, inbox: &mut impl Inbox) -> Result<(), Errno> {
        for _ in 0..ACCEPT_BURST {
            match self.listeners.accept(listener) {
                Ok((socket, dialled)) => {
                    self.backlog_shortage = None;
                    let stranger = Unauthenticated {
                        socket,
                        seal: Seal::new(&self.own.key, dialled),
                        reader: Reader::default(),
                        since: self.clock.now(),
                    };
                    self.hear(stranger, inbox);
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
    pub(super) fn review_backlog(&mut self, failure: Option<Errno>) -> Result<(), Error> {
        let (before, now) = (self.backlog_shortage, self.clock.now());
        self.backlog_shortage = failure.map(|cause| Shortage::continued(before, cause, now));
        let lasting = |shortage: &Shortage| shortage.has_outlasted(self.timeout, now);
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
            for peer in self.known.clone() {
                for id in self.rails_of(peer) {
                    self.with_rail(id, |rail, _, _| {
                        rail.stop_awaiting_response(shortage.cause, now)
                    });
                }
            }
        }
        Err(error)
    }

    /// Descriptors have run out, so those that strangers and tentative calls hold are given back.
    pub(super) fn note_exhaustion(&mut self) {
        self.dialler.note_exhaustion(self.clock.now());
        self.turn_away(|stranger| !stranger.reader.has_good_head());
    }

    pub(super) fn expire_strangers(&mut self) {
        let now = self.clock.now();
        self.turn_away(|stranger| now >= stranger.since + STRANGER_TIME);
    }

    fn turn_away(&mut self, is_unwanted: impl Fn(&Unauthenticated) -> bool) {
        (self.strangers)
            .extract_if(.., |stranger| is_unwanted(stranger))
            .for_each(Unauthenticated::turn_away);
    }

    pub(super) fn hear_stranger(&mut self, descriptor: i32, inbox: &mut impl Inbox) {
        let mut all = self.strangers.iter();
        if let Some(at) = all.position(|stranger| stranger.socket.number() == descriptor) {
            let stranger = self.strangers.remove(at);
            self.hear(stranger, inbox);
        }
    }

    /// Whoever sends anything but a request under the key is dropped without a word.
    fn hear(&mut self, mut stranger: Unauthenticated, inbox: &mut impl Inbox) {
        let read = |room: &mut [u8]| socket::receive(&stranger.socket, room);
        match stranger.reader.request(&stranger.seal, read) {
            Ok(Some(request)) => self.serve(request, stranger, inbox),
            Ok(None) => self.hold(stranger),
            Err(_) => {}
        }
    }

    fn hold(&mut self, stranger: Unauthenticated) {
        let Some(poller) = &self.poller else { return };
        if poller.watch_stranger(&stranger.socket).is_err() {
            return stranger.turn_away();
        }
        self.strangers.push(stranger);
        // One place stays free for the next, which is open while it is heard.
        if self.strangers.len() == MAX_STRANGERS {
            let mut all = self.strangers.iter();
            let oldest = all.position(|stranger| !stranger.reader.has_good_head());
            self.strangers.remove(oldest.unwrap_or(0)).turn_away();
        }
    }

    fn serve(&mut self, request: Request, stranger: Unauthenticated, inbox: &mut impl Inbox) {
        let (Unauthenticated { socket, seal, .. }, now) = (stranger, self.clock.now());
        match request {
            Request::Hello { caller, .. } if caller.identity() == self.own.identity() => {}
            Request::Hello {
                call,
                nonce,
                caller,
            } => {
                let (peer, rail) = (inbox.introduce(caller.clone()), call.rail);
                if self.plan(peer, &caller, CALLER_FIRST).is_ok() {
                    self.with_rail(RailId { peer, rail }, |rail, line, siblings| {
                        // After a failure the peer calls again.
                        if let Ok(call) = Call::answer(line, (call, nonce), (socket, seal), now) {
                            rail.take_call(call, line, siblings, now);
                        }
                    });
                }
            }
            Request::Response { call, challenge } => {
                let (peer, rail) = (challenge.caller, call.rail);
                self.with_rail(RailId { peer, rail }, |rail, line, siblings| {
                    rail.take_response(line, (call, challenge), socket);
                    rail.advance_calls(line, siblings, now);
                });
            }
        }
    }
}
