//! Looking for a message before giving it a buffer.

use std::fmt;
use std::time::Duration;

use super::buffer::Loan;
use super::driver::closed;
use super::worker::Wanted;
use super::{Endpoint, Error, ErrorKind, Outcome, Request, Sink, Tags, Worker};
use crate::datatype::BlockMut;
use crate::types::completion::{Matched, Status, Token};
use crate::types::envelope::Message;

/// A message that no receive or probe can match any more, so that it can be given a buffer of its length.
/// Dropping it discards the message, and fails its send if that still waits.
pub struct Claimed {
    /// Until it is received.
    matched: Option<Matched>,
    message: Message,
    sender: Endpoint,
}

impl Worker {
    /// Describes the message that a [receive](Self::receive) would get now, if any. It makes no progress.
    pub fn probe(
        &self,
        from: Option<&Endpoint>,
        tags: impl Into<Tags>,
    ) -> Result<Option<Outcome>, Error> {
        let Wanted { pattern, from } = self.wanted(from, tags.into()).map_err(Error::of)?;
        let found = self.0.core.probe(pattern, from).map_err(Error::of)?;
        Ok(found.map(Outcome::of))
    }

    /// Makes progress until a [probe](Self::probe) finds a message, for up to about `timeout`, which may be
    /// [`Duration::MAX`].
    pub fn wait_for_message(
        &self,
        from: Option<&Endpoint>,
        tags: impl Into<Tags>,
        timeout: Duration,
    ) -> Result<Option<Outcome>, Error> {
        let tags = tags.into();
        let probe = || self.0.check_open().and_then(|()| self.probe(from, tags));
        self.0
            .watch_for(timeout, || probe().transpose())
            .transpose()
    }

    /// As [`probe`](Self::probe), but takes the message out of matching, so that no other thread gets it.
    pub fn claim(
        &self,
        from: Option<&Endpoint>,
        tags: impl Into<Tags>,
    ) -> Result<Option<Claimed>, Error> {
        let tags = tags.into();
        self.0.check_open()?;
        // Unlike the call below, this wakes no sleeping thread.
        if self.probe(from, tags)?.is_none() {
            return Ok(None);
        }
        let Wanted { pattern, from } = self.wanted(from, tags).map_err(Error::of)?;
        self.0.core.act(|engine| {
            let matched = engine.probe_and_match(pattern, from).map_err(Error::of)?;
            Ok(matched.map(|matched| {
                let message = engine.message_of(&matched);
                let sender = Endpoint::new(&self.0, engine.handle_with(message.envelope.source));
                Claimed::new(matched, message, sender)
            }))
        })
    }

    /// As [`receive`](Self::receive), but fails with [`ErrorKind::TimedOut`] if no message has matched after about
    /// `timeout`. One that has is waited for.
    pub fn receive_timeout(
        &self,
        from: Option<&Endpoint>,
        tags: impl Into<Tags>,
        buffer: &mut (impl Sink + ?Sized),
        timeout: Duration,
    ) -> Result<Outcome, Error> {
        let tags = tags.into();
        let claimed = self
            .0
            .watch_for(timeout, || self.claim(from, tags).transpose());
        let late = || {
            Err(Error::new(
                ErrorKind::TimedOut,
                format!("no message came within {timeout:?}"),
            ))
        };
        claimed.unwrap_or_else(late)?.receive(buffer)
    }
}

impl Claimed {
    pub(super) fn new(matched: Matched, message: Message, sender: Endpoint) -> Self {
        Self {
            matched: Some(matched),
            message,
            sender,
        }
    }

    /// Its length, tag and sender.
    pub fn outcome(&self) -> Outcome {
        Outcome::of(self.message)
    }

    fn post(&mut self, loan: Loan<BlockMut>, token: Token) -> Option<Status> {
        let matched = self.matched.take().expect("it is received once");
        (self.sender.driver.core).act(|engine| match engine.holds_matched(&matched) {
            true => (engine.receive_matched(matched, loan.into_buffer(), Some(token))).finished(),
            false => Some(closed()),
        })
    }

    /// Waits until `buffer` holds the message.
    pub fn receive(mut self, buffer: &mut (impl Sink + ?Sized)) -> Result<Outcome, Error> {
        (self.sender.driver.clone()).run_into(buffer, |loan, token| self.post(loan, token))
    }

    /// Starts that as a request.
    pub fn start_receive<B: Sink + Send + 'static>(mut self, buffer: B) -> Request<B> {
        let driver = self.sender.driver.clone();
        Request::start_into(&driver, buffer, None, |loan, token| self.post(loan, token))
    }
}

impl Drop for Claimed {
    fn drop(&mut self) {
        if let Some(matched) = self.matched.take() {
            (self.sender.driver.core).act(|engine| engine.discard_matched(matched));
            self.sender.driver.after_call();
        }
    }
}

impl fmt::Debug for Claimed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Claimed").field(&self.outcome()).finish()
    }
}
