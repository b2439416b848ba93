//! What the engine keeps for each peer.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::credit::{ReceiveCredit, SendCredit};
use super::frame::Frame;
use super::pull::Pulls;
use super::push::Pushes;
use super::rma;
use super::select::ProtocolTable;
use super::stream::Stream;
use crate::link::Lane;
use crate::types::address::Address;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// The way out to a peer. Its frames may keep arriving after this has closed.
pub(super) enum Path {
    Unopened,
    Open,
    Closed(Error),
}

/// A control frame that waits to leave.
pub(super) struct ControlFrame {
    pub frame: Frame,
    /// What counts as done once it has left. An operation that ended sooner would let its caller
    /// leave the library while the peer still waits for the frame.
    pub settles: Option<(SlabKey, usize)>,
}

/// Where the rest of an eager message goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Receive(SlabKey),
    Unexpected(SlabKey),
}

/// An eager message that has partly arrived. Its frames are numbered consecutively, so a peer has
/// at most one.
pub(super) struct Assembly {
    pub target: Target,
    pub arrived: usize,
    pub len: usize,
}

/// One series of a peer's frames, as it arrives.
#[derive(Default)]
pub(super) struct Order {
    pub next: u32,
    /// Frames that overtook their predecessors, by sequence number.
    pub early: FxHashMap<u32, Box<[u8]>>,
    pub early_bytes: usize,
}

/// The queues that share a peer's room for data frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Send,
    Push,
    Access,
    Reply,
    Stream,
}

pub(super) struct Peer {
    /// Shorter messages may go straight to `lane`. Zero while anything is queued before them.
    pub short_limit: usize,
    pub lane: Lane,
    pub next_sent: u32,
    /// By [`Series`](super::frame::Series).
    pub orders: [Order; 3],
    pub wallet: SendCredit,
    pub account: ReceiveCredit,
    /// Whether it is in `State::busy`.
    pub is_busy: bool,
    /// Whether no further frame will come from it.
    pub is_lost: bool,
    pub path: Path,
    /// Set when the path opens.
    pub table: ProtocolTable,
    /// Operations that are held until the frames before a mark have left, oldest first.
    pub departing: VecDeque<(u64, SlabKey)>,
    pub notices: VecDeque<ControlFrame>,
    /// Sends that have not wholly left, in order.
    pub sends: VecDeque<SlabKey>,
    /// The bytes of the first of them that have left.
    pub sent_bytes: usize,
    pub pushes: Pushes,
    /// Who has the next data frame.
    pub turn: Turn,
    pub pulls: Pulls,
    pub assembly: Option<Assembly>,
    pub origin: rma::Origin,
    pub target: rma::Target,
    /// Made on first use, by either side.
    pub stream: Option<Box<Stream>>,
    /// Whether one of its regions is reached by frames, and whether one is mapped.
    pub paths: [bool; 2],
    pub address: Address,
}

impl Peer {
    pub fn new(address: Address) -> Self {
        Self {
            short_limit: 0,
            lane: Lane::UNCONNECTED,
            next_sent: 0,
            orders: Default::default(),
            wallet: SendCredit::default(),
            account: ReceiveCredit::default(),
            is_busy: false,
            is_lost: false,
            path: Path::Unopened,
            table: ProtocolTable::default(),
            departing: VecDeque::new(),
            notices: VecDeque::new(),
            sends: VecDeque::new(),
            sent_bytes: 0,
            pushes: Pushes::default(),
            turn: Turn::Send,
            pulls: Pulls::default(),
            assembly: None,
            origin: rma::Origin::default(),
            target: rma::Target::default(),
            stream: None,
            paths: [false; 2],
            address,
        }
    }

    pub fn has_data_to_send(&self) -> bool {
        !self.sends.is_empty()
            || !self.pushes.is_empty()
            || self.origin.has_queue()
            || self.target.has_answers()
            || self.stream.as_deref().is_some_and(Stream::has_writes)
    }

    pub fn has_work(&self) -> bool {
        self.has_data_to_send()
            || !self.notices.is_empty()
            || !self.pulls.is_empty()
            || self.origin.has_transfers()
    }

    pub fn check_for_stalls(&mut self) {
        self.pushes.watch.check();
        self.pulls.watch.check();
    }

    /// Why nothing can be sent to it.
    pub fn failure(&self) -> Option<&Error> {
        match &self.path {
            Path::Closed(error) => Some(error),
            _ => None,
        }
    }
}

/// Tells whether a peer has stopped doing its part of the transfers in one direction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Watch {
    #[default]
    Moving,
    Quiet,
    Stalled,
}

impl Watch {
    fn check(&mut self) {
        *self = match self {
            Self::Moving => Self::Quiet,
            _ => Self::Stalled,
        };
    }
}
