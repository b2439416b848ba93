//! A peer, and tagged messages to it.

use std::fmt;
use std::sync::Arc;

use super::buffer::Loan;
use super::driver::Driver;
use super::outcome::{TAGGED, UNNUMBERED};
use super::{Error, ErrorKind, Link, PeerId, Request, Source};
use crate::types::completion::{SendMode, Status, Token};
use crate::types::endpoint;
use crate::types::envelope::{Envelope, Message};
use crate::types::error::Error as Cause;

/// A handle to one peer of a worker. The connection lasts as long as both workers do.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) driver: Arc<Driver>,
    pub(super) peer: endpoint::Endpoint,
    pub(super) name: u64,
}

#[inline(always)]
pub(super) fn engine_tag(tag: u32) -> Result<i32, Cause> {
    i32::try_from(tag).map_err(|_| Cause::BadTag { tag })
}

#[inline(always)]
fn envelope(tag: u32) -> Result<Envelope, Cause> {
    Ok(Envelope {
        context: TAGGED,
        source: UNNUMBERED,
        tag: engine_tag(tag)?,
    })
}

impl Endpoint {
    /// What receives call this peer.
    pub fn id(&self) -> PeerId {
        PeerId(self.peer)
    }

    /// The link that carries data to the peer; `None` before the first send, and after a failure.
    pub fn link(&self) -> Option<Link> {
        let kind = (self.driver.core).act(|engine| engine.link_to(self.peer))?;
        Link::ALL.iter().copied().find(|link| link.kind() == kind)
    }

    /// Has `callback` called once, as by [`Request::on_end`], when the peer cannot be reached or its
    /// worker has ended, whether or not anything is under way. Closing this worker drops it uncalled.
    /// Until then, a handle that the callback holds keeps the worker alive.
    pub fn on_error(&self, callback: impl FnOnce(Error) + Send + 'static) {
        let core = &self.driver.core;
        let loss = Request::start(&self.driver, (), None, |(), token| {
            core.act(|engine| engine.await_failure(self.peer, token).finished())
        });
        loss.on_end(|result, ()| match result {
            Err(error) if error.kind() == ErrorKind::PeerLost => callback(error),
            _ => {}
        });
    }

    #[inline(always)]
    fn send_at_once(&self, envelope: Envelope, loan: &Loan) -> Option<Status> {
        let (core, block) = (&self.driver.core, loan.block()?);
        let len = block.len();
        (core.try_send_tiny(self.peer, envelope, block)
            || core.try_send(self.peer, envelope, block))
        .then_some(Status::Done(Message { envelope, len }))
    }

    fn send_in_turn(&self, envelope: Envelope, loan: Loan, token: Token) -> Option<Status> {
        let (core, buffer) = (&self.driver.core, loan.into_buffer());
        (core.send(self.peer, envelope, buffer, SendMode::Standard, Some(token))).finished()
    }

    /// Sends a message with a tag of up to 2^31-1, and returns when `data` may be reused. A long
    /// message waits for its receive, and so does any while the peer holds too many unreceived ones.
    #[inline]
    pub fn send(&self, tag: u32, data: &(impl Source + ?Sized)) -> Result<(), Error> {
        let envelope = envelope(tag).map_err(Error::of)?;
        let sent = self.driver.run_from(data, |loan, token| {
            (self.send_at_once(envelope, &loan))
                .or_else(|| self.send_in_turn(envelope, loan, token))
        });
        sent.map(drop)
    }

    /// Starts a [send](Self::send) as a request. Messages to one peer meet their receives in the order of these calls.
    #[inline]
    pub fn start_send<B: Source + Send + 'static>(&self, tag: u32, data: B) -> Request<B> {
        let envelope = match envelope(tag) {
            Ok(envelope) => envelope,
            Err(cause) => return Request::ended(Status::failed(&cause), data),
        };
        match (self.driver).try_from(&data, |loan| self.send_at_once(envelope, &loan)) {
            Some(status) => Request::ended(status, data),
            None => Request::start_from(&self.driver, data, |loan, token| {
                self.send_in_turn(envelope, loan, token)
            }),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.peer.0).finish()
    }
}
