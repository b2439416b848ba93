//! What every link does, and what some can do besides.

use std::time::{Duration, Instant};

use super::claim::ClaimTable;
use super::inbox::Inbox;
use super::lane::{Class, Full, Lane, LaneStatus, Marks, Route};
use crate::datatype::{Block, BlockMut};
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::observer::Delivery;

/// Why there is no route to a peer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectError {
    /// This link does not lead there, but another may.
    #[error("{0}")]
    OutOfReach(String),
    /// It is the link that the peer will choose too, so no other may be tried.
    #[error("{0}")]
    Failed(String),
}

/// Moves frames in order on each lane, never waits for room, and reports a lost peer.
///
/// Every method that takes a peer and a lane, here and in [`Buffered`], needs a lane of that peer's.
pub(crate) trait Link {
    /// Opens the way to a peer without waiting for it.
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, ConnectError>;

    /// Whether the peer's loss would be noticed.
    fn watches(&self, peer: Endpoint) -> bool;

    /// Drops the peer's lanes for good, and with them every payload that has not left.
    fn disconnect(&mut self, _peer: Endpoint) {}

    /// As `disconnect`, which may have come before, and frees at once all that is left of the peer. Its loss is not
    /// reported, and its endpoint may then name another.
    fn forget(&mut self, _peer: Endpoint) {}

    /// Whether the peer has closed its end of an immediate lane, and is about to be reported lost.
    fn has_hung_up(&self, _peer: Endpoint) -> bool {
        false
    }

    /// Whether the next `send` of up to `len` bytes will succeed. An immediate lane may also be asked about
    /// several frames together.
    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, len: usize) -> bool;

    /// Gives `len` bytes to `fill`, and sends as many as it returns. Unless the lane is immediate,
    /// the frame may wait for [`Buffered::transmit`].
    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full>;

    /// Sends a control frame that is encoded already.
    fn send_control(&mut self, peer: Endpoint, lane: Lane, frame: &[u8]) -> Result<(), Full> {
        self.send(peer, lane, Class::Control, frame.len(), |room| {
            room.copy_from_slice(frame);
            frame.len()
        })
    }

    /// Sends a data frame whose payload may be read where it lies until the frame has departed.
    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let len = header.len() + payload.len();
        self.send(peer, lane, Class::Data, len, |room| {
            let (front, back) = room.split_at_mut(header.len());
            front.copy_from_slice(header);
            payload.read(back);
            room.len()
        })
    }

    /// Delivers waiting frames, and returns how many, or at least a [full round](super::FULL_ROUND) if it has
    /// left some. Its cost follows the active peers.
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize;

    /// The work that is too slow for every poll: new connections, quiet peers, lost peers. An
    /// error means that frames from unknown peers may be missing.
    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error>;

    /// Returns false if there is work already. Otherwise the next work makes the poller readable
    /// that the link was opened with.
    fn request_wakeup(&mut self) -> bool {
        false
    }

    fn cancel_wakeup(&mut self) {}

    /// Something that the user should know, although nothing has failed.
    fn next_warning(&mut self) -> Option<String> {
        None
    }
}

/// A link whose lanes are not immediate: they gather frames, and open and fail one by one.
pub(crate) trait Buffered: Link {
    /// The peer's lanes. They change only in `connect` and `run_timers`.
    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus>;

    /// Whether a lane is opening. Its peer may be waiting for this end's next step.
    fn is_connecting(&self) -> bool {
        false
    }

    /// Sends what has been gathered, as far as possible. Returns whether anything left.
    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool;

    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks;

    /// `None` if the link measures nothing, or the lane is not up.
    fn delivery(&self, _peer: Endpoint, _lane: Lane) -> Option<Delivery> {
        None
    }

    /// Whether closing the lane now would lose none of the frames that have departed.
    fn is_delivered(&self, _peer: Endpoint, _lane: Lane) -> bool {
        true
    }
}

/// The peer's memory is out of reach; frames still work.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Denied;

/// Which way a message travels, seen from this worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Sending,
    Receiving,
}

/// A link over which this process's own core copies to and from a peer's memory.
pub(crate) trait DirectCopy: Link {
    /// Whether `read` and `write` are worth trying.
    fn reaches_memory(&mut self, peer: Endpoint) -> bool;

    /// Copies from an address that the peer has sent.
    fn read(&mut self, peer: Endpoint, address: u64, into: &mut [u8]) -> Result<(), Denied>;

    /// Copies to an address that the peer has sent.
    fn write(&mut self, peer: Endpoint, address: u64, from: &[u8]) -> Result<(), Denied>;

    /// The words by which both ends divide the messages that travel one way. They exist from the
    /// first frame that travels that way.
    fn claims(&self, peer: Endpoint, side: Side) -> Option<&ClaimTable>;
}

/// What is pinned, and why.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "verbs"), expect(dead_code))]
pub(crate) enum Purpose {
    /// This peer is to read it once.
    Rts(Endpoint, Block),
    /// Any peer may read and write it. A shared mapping stays the parent's after a fork.
    /// `on_host` processes of this host pin as much.
    Region {
        memory: BlockMut,
        is_shared: bool,
        on_host: usize,
    },
}

/// This worker's end of a [`Transfer`].
#[derive(Clone, Copy)]
#[cfg_attr(not(any(test, feature = "verbs")), allow(dead_code))]
pub(crate) enum Local {
    /// Of an RDMA write.
    Source(Block),
    /// Of an RDMA read.
    Destination(BlockMut),
}

#[cfg_attr(not(any(test, feature = "verbs")), allow(dead_code))]
impl Local {
    /// Where it lies, for an adapter.
    pub fn span(self) -> *mut [u8] {
        match self {
            Self::Source(block) => block.span().cast_mut(),
            Self::Destination(block) => block.span(),
        }
    }
}

/// A copy between `local` and as many bytes of a peer's.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(test, feature = "verbs")), expect(dead_code))]
pub(crate) struct Transfer {
    /// Names it when it has ended.
    pub id: u64,

    /// Not empty. The link uses it until the end or until the peer is disconnected.
    pub local: Local,
    pub remote: RemoteKey,
}

/// A link whose adapter moves bytes with no call from the peer.
pub(crate) trait Rdma: Link {
    /// Lets peers reach the memory until the handle is dropped, if it can be registered.
    fn pin(&mut self, purpose: Purpose) -> Option<MemoryHandle>;

    /// Whether a transfer can start now.
    fn can_transfer(&self, peer: Endpoint, remote: RemoteKey) -> bool;

    /// Starts one, in no order with frames or other transfers. After a lane's failure its bytes may
    /// be moved twice. A poll tells of its end.
    fn transfer(&mut self, peer: Endpoint, transfer: Transfer);
}

/// The room that [`Links::send_tiny`] gives.
pub(crate) const TINY_FRAME: usize = 56;

/// All of a worker's links as one, which is what the engine runs on. It refuses what a peer's link
/// cannot do. Most of its own methods are shortcuts to the rings of shared memory.
pub(crate) trait Links: Buffered + DirectCopy + Rdma {
    /// The time since some moment, by which the protocols compare ways of copying.
    fn stopwatch(&mut self) -> Duration {
        Duration::ZERO
    }

    /// A shortcut for a data frame of up to [`TINY_FRAME`] bytes, which may be refused for any
    /// reason. It calls nothing: while the frame's cache line is fetched, every store behind it
    /// waits, and spilled registers would soon fill the processor's queue.
    #[inline(always)]
    fn send_tiny(&mut self, _peer: Endpoint, _fill: impl FnOnce(&mut [u8]) -> usize) -> bool {
        false
    }

    /// Sends a data frame of `len` bytes, a few cache lines, if the peer has a ring with room for it.
    fn send_small(
        &mut self,
        _peer: Endpoint,
        _len: usize,
        _fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        false
    }

    /// Whether [`Links::poll_rings`] would find all that [`Link::poll`] does.
    #[inline(always)]
    fn has_only_rings(&self) -> bool {
        false
    }

    /// Whether a few loads show that a poll would find nothing.
    #[inline(always)]
    fn is_idle(&mut self) -> bool {
        false
    }

    /// The part of a poll that calls nothing. All its lanes are immediate.
    fn poll_rings(&mut self, _inbox: &mut impl Inbox) -> usize {
        0
    }

    /// Hints that a frame from `peer` is awaited.
    fn expect(&mut self, _peer: Endpoint) {}

    /// Whether [`Links::expect`] would change nothing.
    fn expects(&self, _peer: Endpoint) -> bool {
        true
    }
}
