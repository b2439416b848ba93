//! A snapshot of all that waits, from which a caller can explain a hang.

use rustc_hash::FxHashSet;

use super::Engine;
use super::operation::{Operation, Stage};
use super::receive::{Receiver, Unexpected};
use super::select::{Data, Op};
use crate::link::Links;
use crate::types::completion::Token;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Message, Pattern};
use crate::types::slab::SlabKey;
use crate::types::statistics::Protocol;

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
    /// The same, for one that would have left eagerly had the receiver lent the credit.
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

impl<L: Links> Engine<L> {
    pub fn snapshot(&mut self) -> Snapshot {
        let unmatched = self.state.unexpected.all();
        let in_matching: FxHashSet<_> = unmatched.iter().map(|key| key.index()).collect();
        let held = self.state.held.iter().map(|(key, _)| key);
        let reserved = held.filter(|key| !in_matching.contains(&key.index()));
        let unreceived = (unmatched.iter().map(|&key| self.unreceived(key, false)))
            .chain(reserved.map(|key| self.unreceived(key, true)));

        let operations = self.state.operations.table.iter();
        let started = operations
            .filter_map(|(_, operation)| Some((self.under_way(operation)?, operation.token)));
        let posted = self.state.posted.iter();
        let posted = posted.map(|(pattern, receiver)| self.posted(pattern, receiver));

        let lagging = self.state.peers.iter().zip(0..).filter(|&(peer, index)| {
            let is_owed = peer.is_busy
                || peer.origin.awaits_target()
                || !self.lanes.is_delivered_to(Endpoint(index));
            is_owed && peer.failure().is_none()
        });
        Snapshot {
            pending: started.chain(posted).collect(),
            unreceived: unreceived.collect(),
            lagging: lagging.map(|(peer, _)| peer.address.name).collect(),
        }
    }

    /// The messages of one context that wait for a receive, the oldest first.
    pub fn unmatched_in(&mut self, context: u64) -> Vec<UnexpectedInfo> {
        let found = self.state.unexpected.find_in(context);
        let describe = |(_, key)| self.unreceived(key, false);
        found.into_iter().map(describe).collect()
    }

    pub fn peer_count(&self) -> usize {
        self.state.peers.len()
    }

    /// What the worker called `name` is to the user, if it is known here.
    pub fn label_of(&self, name: u64) -> Option<&str> {
        let peer = self.find_endpoint(name)?;
        Some(&self.state.peers[peer.index()].address.label)
    }

    fn peer_name(&self, peer: Endpoint) -> u64 {
        self.state.peers[peer.index()].address.name
    }

    fn unreceived(&self, key: SlabKey, is_reserved: bool) -> UnexpectedInfo {
        let held: &Unexpected = &self.state.held[key];
        UnexpectedInfo {
            message: held.message,
            from: self.peer_name(held.from),
            holds_up_sender: held.waiting_send().is_some(),
            is_reserved,
        }
    }

    fn posted(&self, pattern: Pattern, receiver: Receiver) -> (Pending, Option<Token>) {
        let (from, room, token) = match receiver {
            Receiver::Block { block, token, from } => (from, block.len(), Some(token)),
            Receiver::Operation(key) => {
                let receive = &self.state.operations.table[key];
                (receive.peer, receive.buffer.len(), receive.token)
            }
        };
        let from = from.map(|from| self.peer_name(from));
        let posted = Pending::Posted {
            pattern,
            from,
            room,
        };
        (posted, token)
    }

    /// `None` unless it is a send, or a receive that has matched.
    fn under_way(&self, operation: &Operation) -> Option<Pending> {
        let peer = &self.state.peers[operation.peer?.index()];
        let (message, name) = (operation.message, peer.address.name);
        let state = match operation.stage {
            Stage::Filling | Stage::Pulling(..) => {
                let from = name;
                return Some(Pending::Receiving { message, from });
            }
            Stage::Sending(_) | Stage::Offered(..) if operation.is_answered => SendState::Matched,
            // Only a synchronous send outlasts the holds of the queues that it passes.
            Stage::Sending(_) if operation.holds == 0 => SendState::Unmatched,
            Stage::Sending(_) => SendState::Queued,
            Stage::Offered(..)
                if peer.table.select(Op::Send, Data::of(&operation.buffer)) == Protocol::Eager =>
            {
                SendState::OverBudget
            }
            Stage::Offered(..) => SendState::Unmatched,
            _ => return None,
        };
        let to = name;
        Some(Pending::Send { message, to, state })
    }
}
