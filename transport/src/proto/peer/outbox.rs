//! One peer's record, and the outbox through which a protocol queues work for it.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use super::credit::{ReceiveCredit, SendCredit};
use super::farewell::Farewell;
use super::lease::Lease;
use super::operation::{Operation, Operations, Stage};
use super::order::Order;
use super::turn::Turn;
use crate::link::Lane;
use crate::proto::frame::{Handled, Header, Series};
use crate::proto::select::ProtocolTable;
use crate::types::address::Address;
use crate::types::completion::Status;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// The way out to a peer. Its frames may keep arriving after this has closed.
enum Path {
    /// A listener has yet to tell the address.
    Dialling,
    Unopened,
    Open,
    Closed(Error),
}

/// How much of which operation a control frame settles. An operation that ended before the frame
/// had left would let its caller leave the library while the peer still waits.
#[derive(Clone, Copy)]
pub(in crate::proto) enum Settles {
    Nothing,
    OnDeparture(SlabKey, usize),
    /// On departure, or once the frame can never leave: this side has what it needs.
    InAnyCase(SlabKey, usize),
}

pub(super) struct ControlFrame {
    pub header: Header,
    pub settles: Settles,
}

/// What the protocols share of a peer. The eager credit lies here too, so that a short message
/// touches no other record.
pub(in crate::proto) struct Peer {
    /// Shorter payloads may go straight to `lane`. Zero while anything is queued before them.
    short_limit: usize,
    /// Whether a protocol may have data frames queued.
    has_queued: bool,
    path: Path,
    /// Set when the path opens.
    protocols: ProtocolTable,
    address: Address,
    pub(super) lane: Lane,
    /// By [`Series`].
    next_sent: [u32; Series::COUNT],
    pub(super) control: VecDeque<ControlFrame>,
    /// Operations that are held until the frames before a mark have left, oldest first.
    pub(super) departing: VecDeque<(u64, SlabKey)>,
    /// Whether it is in the list of busy peers.
    pub(super) is_busy: bool,
    /// Whether no further frame will come from it.
    pub(super) is_lost: bool,
    /// By [`Series`].
    pub orders: [Order; Series::COUNT],
    pub send_credit: SendCredit,
    pub receive_credit: ReceiveCredit,
    pub lease: Lease,
    /// Which protocol has the next data frame.
    pub turn: Turn,
    /// Unlike its endpoint, this passes to no later peer.
    pub serial: u32,
    /// The program has closed it, so no operation starts.
    is_shut: bool,
    pub(super) farewell: Option<Farewell>,
    /// Each of the program's handles has a clone, which keeps the endpoint from passing to another peer.
    handles: Option<Arc<()>>,
    /// The local and the remote end of the socket over which the two have met.
    pub sockets: Option<Box<[SocketAddr; 2]>>,
}

impl Peer {
    pub(super) fn new(address: Address, serial: u32) -> Self {
        Self {
            short_limit: 0,
            has_queued: false,
            path: Path::Unopened,
            protocols: ProtocolTable::default(),
            address,
            lane: Lane::UNCONNECTED,
            next_sent: [0; Series::COUNT],
            control: VecDeque::new(),
            departing: VecDeque::new(),
            is_busy: false,
            is_lost: false,
            orders: Default::default(),
            send_credit: SendCredit::default(),
            receive_credit: ReceiveCredit::default(),
            lease: Lease::default(),
            turn: Turn::default(),
            serial,
            is_shut: false,
            farewell: None,
            handles: None,
            sockets: None,
        }
    }

    /// What a free endpoint names.
    pub(super) fn vacant() -> Self {
        Self {
            path: Path::Closed(Error::Forgotten),
            is_lost: true,
            is_shut: true,
            ..Self::new(
                Address::unknown(String::new(), Default::default()),
                u32::MAX,
            )
        }
    }

    pub(super) fn await_address(&mut self) {
        self.path = Path::Dialling;
    }

    pub fn is_dialling(&self) -> bool {
        matches!(self.path, Path::Dialling)
    }

    /// Ends the dialling, unless that is over.
    pub fn learn_address(&mut self, address: Address) {
        if self.is_dialling() {
            (self.path, self.address) = (Path::Unopened, address);
        }
    }

    pub fn new_handle(&mut self) -> Arc<()> {
        self.handles.get_or_insert_default().clone()
    }

    pub fn has_handles(&self) -> bool {
        (self.handles.as_ref()).is_some_and(|handles| Arc::strong_count(handles) > 1)
    }

    /// Refuses new operations.
    pub fn shut(&mut self) {
        (self.is_shut, self.short_limit, self.has_queued) = (true, 0, true);
    }

    pub fn is_shut(&self) -> bool {
        self.is_shut
    }

    /// What its last frame has said.
    pub fn farewell(&self) -> Option<Farewell> {
        self.farewell
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What errors call it.
    pub fn label(&self) -> String {
        self.address.label.clone()
    }

    #[inline(always)]
    pub fn lane(&self) -> Lane {
        self.lane
    }

    #[inline(always)]
    pub fn protocols(&self) -> &ProtocolTable {
        &self.protocols
    }

    pub fn open(&mut self, lane: Lane, protocols: ProtocolTable) {
        (self.path, self.lane, self.protocols) = (Path::Open, lane, protocols);
    }

    pub fn is_unopened(&self) -> bool {
        matches!(self.path, Path::Unopened)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.path, Path::Open)
    }

    /// Whether a data frame that left now would overtake none.
    #[inline]
    pub fn is_clear(&self) -> bool {
        !self.has_queued && self.is_open()
    }

    /// Why nothing can be sent to it.
    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        match &self.path {
            Path::Closed(error) => Some(error),
            _ => None,
        }
    }

    /// Why nothing further will come from it either.
    #[inline(always)]
    pub fn loss(&self) -> Option<&Error> {
        self.is_lost.then(|| self.failure()).flatten()
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub fn has_been_heard(&self) -> bool {
        self.orders.iter().any(|order| order.due() != 0)
    }

    #[inline(always)]
    pub fn has_control(&self) -> bool {
        !self.control.is_empty()
    }

    pub fn has_control_of(&self, kind: u8) -> bool {
        (self.control.iter()).any(|frame| frame.header.kind() == kind)
    }

    /// Whether the lanes may still use an operation's buffer.
    pub fn is_departing(&self) -> bool {
        !self.departing.is_empty()
    }

    /// Whether `len` bytes of payload may take the short path: straight to the lane, with no request.
    /// The limit is zero while anything is queued.
    #[inline(always)]
    pub fn is_short(&self, len: usize) -> bool {
        len < self.short_limit
    }

    /// The number of the series' next frame.
    #[inline(always)]
    pub fn sequence(&self, series: Series) -> u32 {
        self.next_sent[series as usize]
    }

    #[inline(always)]
    pub fn count_sent(&mut self, series: Series) {
        self.next_sent[series as usize] = self.sequence(series).wrapping_add(1);
    }
}

/// What a protocol borrows while it deals with one peer. With the lanes it is a
/// [`Writer`](super::Writer).
pub(in crate::proto) struct Outbox<'a, Lanes = ()> {
    pub to: Endpoint,
    pub peer: &'a mut Peer,
    pub operations: &'a mut Operations,
    pub lanes: Lanes,
    pub(super) busy: &'a mut Vec<Endpoint>,
}

impl<Lanes> Outbox<'_, Lanes> {
    /// Has the engine serve the peer in each round of progress, until no work is left.
    #[inline]
    pub fn mark_busy(&mut self) {
        if !std::mem::replace(&mut self.peer.is_busy, true) {
            self.busy.push(self.to);
        }
    }

    /// Follows whenever a protocol queues data frames. It closes the short path, which would
    /// overtake them.
    #[inline]
    pub fn mark_queued(&mut self) {
        (self.peer.short_limit, self.peer.has_queued) = (0, true);
        self.mark_busy();
    }

    /// Enters an operation whose data frames the caller then queues, unless the path has closed.
    #[inline(always)]
    pub fn start(&mut self, operation: Operation) -> Result<SlabKey, Error> {
        if let Some(error) = self.peer.failure() {
            return Err(error.clone());
        } else if self.peer.is_shut {
            return Err(Error::EndpointClosed);
        }
        self.mark_queued();
        Ok(self.operations.insert(operation))
    }

    /// Opens the short path, once no protocol has data frames queued.
    pub fn mark_drained(&mut self) {
        let peer = &mut *self.peer;
        (peer.has_queued, peer.turn) = (peer.is_shut, Turn::default());
        peer.short_limit = peer.protocols.short_limit() * usize::from(!peer.is_shut);
    }

    /// The operation that a frame names, which must be this peer's and at a fitting stage.
    pub fn operation(
        &mut self,
        key: SlabKey,
        fits: impl FnOnce(&Stage) -> bool,
    ) -> Handled<&mut Operation> {
        self.operations.named(self.to, key, fits)
    }

    /// Control frames have room of their own in a lane, and never wait behind data.
    pub fn queue_control(&mut self, header: Header, settles: Settles) {
        if self.peer.failure().is_some() {
            return self.drop_control(settles);
        }
        (self.peer.control).push_back(ControlFrame { header, settles });
        self.mark_busy();
    }

    fn drop_control(&mut self, settles: Settles) {
        if let Settles::InAnyCase(operation, amount) = settles {
            self.operations.settle(operation, amount);
        }
    }

    /// Ends whatever needs a frame to reach the peer.
    pub(super) fn close(&mut self, error: &Error) {
        self.peer.path = Path::Closed(error.clone());
        self.mark_queued();
        for frame in std::mem::take(&mut self.peer.control) {
            self.drop_control(frame.settles);
        }
        let to = Some(self.to);
        (self.operations).end_where(&Status::failed(error), |operation| {
            operation.peer == to && operation.stage.needs_path()
        });
        for (_, operation) in std::mem::take(&mut self.peer.departing) {
            self.operations.let_go(operation);
        }
    }
}
