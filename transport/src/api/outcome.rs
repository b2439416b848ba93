//! How operations end.

use super::tag::{Tag, UNNUMBERED};
use super::{Error, ErrorKind};
use crate::types::completion as raw;
use crate::types::envelope::Message;

/// Names a connection within one worker, and none of the next 4 billion. [`Worker::endpoint`](crate::Worker::endpoint) gives its endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerId(pub(super) u32);

/// What an operation that is done has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The bytes that the buffer gave or took, gaps not counted.
    pub len: usize,
    /// The low half of [`full_tag`](Self::full_tag).
    pub tag: u32,
    /// The tag of a message. Otherwise 0.
    pub full_tag: u64,
    /// Who sent a message that was received.
    pub from: Option<PeerId>,
}

impl Outcome {
    #[inline]
    pub(super) fn of(Message { envelope, len }: Message) -> Self {
        let is_received = envelope.context != 0 && envelope.source != UNNUMBERED;
        let Tag(full_tag) = Tag::of(envelope);
        Self {
            len,
            tag: full_tag as u32,
            full_tag,
            from: is_received.then_some(PeerId(envelope.source)),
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
    pub(super) fn of(status: raw::Status) -> Self {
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
        raw::Status::Truncated(Message { envelope, len }) => {
            Error::truncated(len, Tag::of(envelope).0)
        }
        raw::Status::Cancelled => Error::new(ErrorKind::Cancelled, "the request was cancelled"),
        raw::Status::InProgress | raw::Status::Done(_) => unreachable!("it has not failed"),
    }
}
