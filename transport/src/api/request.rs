//! Operations under way, and how they end.

use std::fmt;
use std::sync::Arc;

use super::driver::{Driver, TAGGED, UNNUMBERED};
use super::slot::Slot;
use super::{Error, ErrorKind, PeerId, callbacks};
use crate::types::completion::Token;
use crate::types::envelope::Message;
use crate::types::{completion as raw, endpoint};

/// What an operation that is done has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The bytes that the buffer gave or took, gaps not counted.
    pub len: usize,
    /// The tag of a message. Otherwise 0.
    pub tag: u32,
    /// Who sent a message that was received.
    pub from: Option<PeerId>,
}

impl Outcome {
    #[inline]
    pub(super) fn of(Message { envelope, len }: Message) -> Self {
        let is_received = envelope.context == TAGGED && envelope.source != UNNUMBERED;
        Self {
            len,
            tag: envelope.tag as u32,
            from: is_received.then_some(PeerId(endpoint::Endpoint(envelope.source))),
        }
    }
}

/// Where a request stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// The engine still has the buffer.
    InProgress,
    /// A receive's buffer holds the bytes, or a send's may be reused. That a send is done says
    /// nothing of its delivery.
    Done(Outcome),
    /// It took nothing and sent nothing.
    Cancelled,
    /// With the cause.
    Failed(Error),
}

impl Status {
    fn of(status: raw::Status) -> Self {
        match status {
            raw::Status::InProgress => Self::InProgress,
            raw::Status::Cancelled => Self::Cancelled,
            ended => result_of(ended).map_or_else(Self::Failed, Self::Done),
        }
    }
}

#[inline(always)]
pub(super) fn result_of(status: raw::Status) -> Result<Outcome, Error> {
    match status {
        raw::Status::Done(message) => Ok(Outcome::of(message)),
        other => Err(error_of(other)),
    }
}

#[cold]
fn error_of(status: raw::Status) -> Error {
    match status {
        raw::Status::Failed(cause) => Error::of(*cause),
        raw::Status::Truncated(Message { envelope, len }) => Error::new(
            ErrorKind::Truncated,
            format!(
                "a message of {len} bytes with tag {} is longer than its buffer",
                envelope.tag
            ),
        ),
        raw::Status::Cancelled => Error::new(ErrorKind::Cancelled, "the request was cancelled"),
        raw::Status::InProgress | raw::Status::Done(_) => unreachable!("it has not failed"),
    }
}

/// Where the engine keeps an operation that can be cancelled.
#[derive(Clone, Copy)]
pub(super) enum Queue {
    Receives,
    Reads(endpoint::Endpoint),
}

enum Stage<B> {
    /// It ended in the call that started it, and needed no allocation.
    Ended(raw::Status, B),
    Lent {
        slot: Arc<Slot>,
        driver: Arc<Driver>,
        /// Present if it can be cancelled.
        queued: Option<(Queue, Token)>,
    },
}

/// An operation that owns its buffer `B` until it ends.
///
/// Dropping or leaking a request does not stop the operation, which keeps the buffer for as long as
/// it needs it. Operations advance only while some thread makes progress on their worker.
#[must_use = "it tells whether the operation succeeded, and gives the buffer back"]
pub struct Request<B>(Stage<B>);

impl<B: Send + 'static> Request<B> {
    pub(super) fn ended(status: raw::Status, buffer: B) -> Self {
        Self(Stage::Ended(status, buffer))
    }

    pub(super) fn lent(
        slot: Arc<Slot>,
        driver: Arc<Driver>,
        queued: Option<(Queue, Token)>,
    ) -> Self {
        Self(Stage::Lent {
            slot,
            driver,
            queued,
        })
    }

    /// Makes no progress, and may be called while another thread does.
    pub fn status(&self) -> Status {
        match &self.0 {
            Stage::Ended(status, _) => Status::of(status.clone()),
            Stage::Lent { slot, .. } => Status::of(slot.status()),
        }
    }

    /// A view of the status that outlasts this handle, and that other threads can have.
    pub fn watch(&self) -> Watch {
        Watch(match &self.0 {
            Stage::Ended(status, _) => Slot::new(status.clone(), None),
            Stage::Lent { slot, .. } => slot.clone(),
        })
    }

    /// Makes the next progress end a receive that has no message yet, or a stream's receive. The
    /// latter is done, and not cancelled, if it holds bytes already. Anything else goes on.
    pub fn cancel(&self) {
        if let Stage::Lent {
            driver,
            queued: Some((queue, token)),
            ..
        } = &self.0
        {
            driver.cancel(*queue, *token);
        }
    }

    /// Makes progress until the operation has ended, and gives the buffer back.
    #[inline]
    pub fn wait(self) -> (Result<Outcome, Error>, B) {
        match self.0 {
            Stage::Ended(status, buffer) => (result_of(status), buffer),
            Stage::Lent { slot, driver, .. } => {
                let (status, buffer) = driver.core.wait_until((), || slot.take());
                (result_of(status), buffer)
            }
        }
    }

    /// Has `callback` take the result and the buffer: now if the operation has ended, and otherwise
    /// on the thread whose progress ends it.
    ///
    /// A callback may call the worker. Any others that become due on its thread wait until it has
    /// returned. If it panics inside a blocking call that has borrowed a buffer, the process aborts.
    pub fn on_end(self, callback: impl FnOnce(Result<Outcome, Error>, B) + Send + 'static) {
        let callback = |status, buffer| callback(result_of(status), buffer);
        match self.0 {
            Stage::Ended(status, buffer) => callbacks::run(|| callback(status, buffer)),
            Stage::Lent { slot, .. } => slot.on_end(callback),
        }
    }
}

/// The status of a [`Request`], without its buffer.
#[derive(Clone)]
pub struct Watch(Arc<Slot>);

impl Watch {
    /// As [`Request::status`].
    pub fn status(&self) -> Status {
        Status::of(self.0.status())
    }
}

impl<B: Send + 'static> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&self.status()).finish()
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.status()).finish()
    }
}
