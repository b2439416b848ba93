//! The one error type of the public interface.

use std::io;

use crate::types::error::{DialFailure, Error as Cause};

/// A failure. Its text names the peer, the link and the cause, as far as they apply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    kind: ErrorKind,
    text: Box<str>,
    detail: Option<Box<Detail>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Detail {
    Dial,
    Truncated { len: usize, tag: u64 },
}

/// What a program can tell failures apart by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The peer cannot be reached, has ended, has closed the connection, or has broken the protocol.
    PeerLost,
    /// The peer will never take this: it has closed, its region is gone, or it has another secret.
    Refused,
    /// The buffer holds only the start of a message, or a stream ends inside an element.
    Truncated,
    /// The request was cancelled, or its worker or endpoint closed while it waited.
    Cancelled,
    /// The worker or the endpoint has been closed, or the stream finished.
    Closed,
    /// A parameter, address, key, header, datatype or offset is wrong.
    InvalidInput,
    /// The peer runs a release with another wire format.
    Version,
    /// The operating system refused something.
    System,
    /// The listener's program has turned the caller away.
    Rejected,
    /// No message came in time.
    TimedOut,
}

impl Error {
    /// The class of this failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether a dial has failed, so that there has never been a connection.
    pub fn is_from_dial(&self) -> bool {
        self.detail.as_deref() == Some(&Detail::Dial)
    }

    /// The whole length and the tag of a message that was [truncated](ErrorKind::Truncated).
    pub fn truncated_message(&self) -> Option<(usize, u64)> {
        match *self.detail.as_deref()? {
            Detail::Truncated { len, tag } => Some((len, tag)),
            Detail::Dial => None,
        }
    }

    pub(super) fn truncated(len: usize, tag: u64) -> Self {
        let text = format!("a message of {len} bytes with tag {tag} is longer than its buffer");
        Self {
            detail: Some(Box::new(Detail::Truncated { len, tag })),
            ..Self::new(ErrorKind::Truncated, text)
        }
    }

    #[cold]
    pub(super) fn new(kind: ErrorKind, text: impl ToString) -> Self {
        let text = text.to_string().into();
        Self {
            kind,
            text,
            detail: None,
        }
    }

    pub(super) fn invalid(text: impl ToString) -> Self {
        Self::new(ErrorKind::InvalidInput, text)
    }

    pub(super) fn of(cause: Cause) -> Self {
        let kind = match cause {
            Cause::Unreachable { .. }
            | Cause::PeerLost { .. }
            | Cause::Protocol { .. }
            | Cause::Forgotten
            | Cause::HolderLost { .. } => ErrorKind::PeerLost,
            Cause::Dial { failure, .. } => match failure {
                DialFailure::Unanswered => ErrorKind::PeerLost,
                DialFailure::WrongSecret => ErrorKind::Refused,
                DialFailure::Rejected => ErrorKind::Rejected,
            },
            Cause::Declined { .. }
            | Cause::Revoked { .. }
            | Cause::Refused { .. }
            | Cause::OutsideWindow { .. } => ErrorKind::Refused,
            Cause::BadAddress
            | Cause::BadKey
            | Cause::ForeignEndpoint
            | Cause::LongHeader { .. }
            | Cause::OutOfBounds { .. }
            | Cause::Misaligned { .. } => ErrorKind::InvalidInput,
            Cause::PartialElement { .. } => ErrorKind::Truncated,
            Cause::StreamFinished | Cause::WorkerClosed | Cause::EndpointClosed => {
                ErrorKind::Closed
            }
            Cause::Version { .. } => ErrorKind::Version,
            Cause::System { .. } => ErrorKind::System,
        };
        Self {
            detail: matches!(cause, Cause::Dial { .. }).then(|| Box::new(Detail::Dial)),
            ..Self::new(kind, cause)
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::PeerLost => io::ErrorKind::ConnectionAborted,
            ErrorKind::Refused | ErrorKind::Closed => io::ErrorKind::BrokenPipe,
            ErrorKind::Truncated => io::ErrorKind::UnexpectedEof,
            ErrorKind::Rejected => io::ErrorKind::ConnectionRefused,
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            ErrorKind::InvalidInput => io::ErrorKind::InvalidInput,
            ErrorKind::Cancelled | ErrorKind::Version | ErrorKind::System => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
