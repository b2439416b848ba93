//! A snapshot of all that waits, from which a caller can explain a hang.

use crate::types::completion::Token;
use crate::types::envelope::{Message, Pattern};

/// Peers are given by their workers' names.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// Each with its token, if it has one.
    pub pending: Vec<(Pending, Option<Token>)>,
    /// The oldest first, and then those that a probe has reserved.
    pub unreceived: Vec<UnexpectedInfo>,
    /// The peers that have yet to take frames, or to answer an access.
    pub lagging: Vec<u64>,
}

/// An operation that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    Send {
        message: Message,
        to: u64,
        state: SendState,
    },
    /// A receive that has not matched.
    Posted {
        pattern: Pattern,
        from: Option<u64>,
        room: usize,
    },
    /// A receive that has.
    Receiving { message: Message, from: u64 },
}

impl Pending {
    pub fn context(&self) -> u64 {
        match self {
            Self::Send { message, .. } | Self::Receiving { message, .. } => {
                message.envelope.context
            }
            Self::Posted { pattern, .. } => pattern.context(),
        }
    }

    /// `None` for a receive from any source.
    pub fn peer(&self) -> Option<u64> {
        match *self {
            Self::Send { to: peer, .. } | Self::Receiving { from: peer, .. } => Some(peer),
            Self::Posted { from, .. } => from,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendState {
    /// It waits for a connection, for room or for credit.
    Queued,
    /// It has been announced, and waits for a receive.
    Unmatched,
    /// It waits for a receive, but would have left eagerly had the receiver lent the credit.
    OverBudget,
    Matched,
}

/// A message that has arrived, and that no receive has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnexpectedInfo {
    pub message: Message,
    pub from: u64,
    /// Whether its send ends only with a receive.
    pub holds_up_sender: bool,
    /// Whether a probe has taken it out of matching.
    pub is_reserved: bool,
}
