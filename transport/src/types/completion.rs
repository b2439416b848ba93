//! Handles to operations, and how they end.

use std::num::NonZeroU64;

use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// An operation that did not finish at once. A handle that outlives its operation names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub(crate) SlabKey);

impl Request {
    /// Never zero, which names nothing.
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(SlabKey::from_bits(bits))
    }
}

/// The caller's name for a request. A request with a token reports its end to a
/// [`CompletionHandler`] and is then gone; one without keeps its status until it is released.
pub type Token = NonZeroU64;

/// Learns of the end of each request that has a token, by one of two calls.
pub trait CompletionHandler: Copy {
    /// Offered first for a request that is done. The worker is locked, so this must be quick and
    /// must not call it. Returns whether it has taken the report.
    fn try_report(self, token: Token, message: Message) -> bool;

    /// No lock is held, so this may call the worker.
    fn report(self, token: Token, status: Status);
}

/// Where a request stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    InProgress,
    /// A receive's buffer holds the message, or a send's buffer may be reused. Only a
    /// synchronous send says anything about delivery.
    Done(Message),
    /// The receive buffer holds as much of the message as fits.
    Truncated(Message),
    Cancelled,
    Failed(Box<Error>),
}

impl Status {
    #[cold]
    pub(crate) fn failed(error: &Error) -> Self {
        Self::Failed(Box::new(error.clone()))
    }
}

/// What starting an operation gave.
#[derive(Debug)]
pub enum Started {
    /// It ended at once. Its token, if any, will not be reported.
    Finished(Status),
    Pending(Request),
}

impl Started {
    pub fn finished(self) -> Option<Status> {
        match self {
            Self::Finished(status) => Some(status),
            Self::Pending(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Done once the buffer may be reused.
    Standard,
    /// Done once a receive has matched the message, too.
    Synchronous,
}

/// A message that a probe took out of matching. Only `Worker::receive_matched` can get it.
#[derive(Debug)]
pub struct Matched {
    pub(crate) held: SlabKey,
    pub message: Message,
}
