//! The last frame of a connection. It leaves only once it can overtake no other.

use crate::proto::frame::{Header, kind, take_words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::proto) enum Farewell {
    /// The worker lives on, and may connect again.
    Closed,
    WorkerEnded,
}

impl Farewell {
    pub fn header(self) -> Header {
        Header::new(kind::CLOSE, &[self as u64])
    }

    /// Takes the header's further word off `rest`.
    pub fn decode(rest: &mut &[u8]) -> Option<Self> {
        Some(match take_words(rest)? {
            [0] => Self::Closed,
            _ => Self::WorkerEnded,
        })
    }

    /// Why its sender is lost.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Closed => "it has closed the connection",
            Self::WorkerEnded => "its worker has ended",
        }
    }
}
