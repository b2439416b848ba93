//! A peer, and tagged messages to it.

use std::fmt;
use std::sync::Arc;

use super::buffer::Loan;
use super::driver::Driver;
use super::{Error, Link, PeerId, Request, Source, Tag};
use crate::proto::Handle;
use crate::types::completion::{SendMode, Status, Token};
use crate::types::envelope::{Envelope, Message};

/// A handle to one connection of a worker, which lasts until one side [closes](Self::close) it or ends.
/// Dropping the handles closes nothing.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) driver: Arc<Driver>,
    pub(super) handle: Handle,
}

impl Endpoint {
    pub(super) fn new(driver: &Arc<Driver>, handle: Handle) -> Self {
        let driver = driver.clone();
        Self { driver, handle }
    }

    /// What receives call this peer.
    pub fn id(&self) -> PeerId {
        PeerId(self.handle.serial)
    }

    /// The link that carries data to the peer; `None` before the first send, and after a failure.
    pub fn link(&self) -> Option<Link> {
        let kind = (self.driver.core).act(|engine| engine.link_to(self.handle.peer))?;
        Link::ALL.iter().copied().find(|link| link.kind() == kind)
    }

    #[inline(always)]
    pub(super) fn send_at_once(&self, envelope: Envelope, loan: &Loan) -> Option<Status> {
        let (core, block) = (&self.driver.core, loan.block()?);
        let len = block.len();
        (core.try_send_tiny(self.handle.peer, envelope, block)
            || core.try_send(self.handle.peer, envelope, block))
        .then_some(Status::Done(Message { envelope, len }))
    }

    pub(super) fn send_in_turn(
        &self,
        envelope: Envelope,
        loan: Loan,
        token: Token,
    ) -> Option<Status> {
        let (core, buffer) = (&self.driver.core, loan.into_buffer());
        core.act(|engine| {
            engine.look_for_credit(self.handle.peer, buffer.len());
            (engine.send(
                self.handle.peer,
                envelope,
                buffer,
                SendMode::Standard,
                Some(token),
            ))
            .finished()
        })
    }

    /// Sends a message with a `u32` or a [`Tag`], and returns when `data` may be reused. A long
    /// message waits for its receive, and so does any while the peer holds too many unreceived ones.
    #[inline]
    pub fn send(&self, tag: impl Into<Tag>, data: &(impl Source + ?Sized)) -> Result<(), Error> {
        let envelope = tag.into().envelope();
        let sent = self.driver.run_from(data, |loan, token| {
            (self.send_at_once(envelope, &loan))
                .or_else(|| self.send_in_turn(envelope, loan, token))
        });
        sent.map(drop)
    }

    /// Starts a [send](Self::send) as a request. Messages to one peer meet their receives in the order of these calls.
    #[inline]
    pub fn start_send<B: Source + Send + 'static>(
        &self,
        tag: impl Into<Tag>,
        data: B,
    ) -> Request<B> {
        let envelope = tag.into().envelope();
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
        f.debug_tuple("Endpoint")
            .field(&self.handle.serial)
            .finish()
    }
}
