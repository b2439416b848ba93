//! Links move frames between workers, and know nothing of what the frames mean.

mod claim;
#[cfg(test)]
mod conformance;
#[cfg(feature = "verbs")]
mod fabric;
mod loopback;
mod query;
mod rdma;
mod set;
mod shm;
#[cfg(test)]
pub(crate) mod sim;
pub(crate) mod stream;
pub(crate) mod tcp;
#[cfg(feature = "verbs")]
mod verbs;

use std::time::{Duration, Instant};

use rucx_params::LinkKind;

use crate::datatype::Block;
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

pub(crate) use claim::{CLAIM_SLOTS, ClaimTable, End, Share};
pub(crate) use query::query;
pub use query::{Device, DeviceKind};
pub(crate) use rdma::{Purpose, Transfer};
pub(crate) use set::LinkSet;

/// The room that [`Link::send_tiny`] lends.
pub(crate) const TINY_FRAME: usize = 56;
/// All the headers of a frame lie within this many bytes.
pub(crate) const FRAME_HEAD: usize = 72;
/// How long a hang-up waits to be reported. When a rank crashes the launcher ends the job within
/// this time, and its message names the real cause.
const HANGUP_GRACE: Duration = Duration::from_secs(2);
/// The most that one absence of the program counts on a link's clock.
const LONGEST_STEP: Duration = Duration::from_millis(500);

/// One path to a peer. Frames on a lane arrive in order; two lanes keep no common order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub kind: LinkKind,
    /// Tells apart the lanes of one link to one peer.
    pub rail: u8,
}

impl Lane {
    /// Whether it is a peer's only lane, and a frame that it has taken arrives with no further call.
    #[inline(always)]
    pub fn is_immediate(self) -> bool {
        matches!(self.kind, LinkKind::Loopback | LinkKind::Shm)
    }
}

/// The way to a peer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    /// The first lane. Unless it is immediate, [`Link::lanes`] has them all.
    pub lane: Lane,
    /// The longest frame that all of them take: at least 2 KiB.
    pub max_frame: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LaneState {
    /// It may yet carry frames.
    Opening,
    /// The number changes whenever frames may have been lost.
    Up(u32),
    /// The peer has hung up, which is reported after a grace.
    Ending,
    /// Why it carries nothing; empty if it was never needed. The link goes on trying.
    Absent(String),
}

#[derive(Clone, Debug)]
pub(crate) struct LaneStatus {
    pub lane: Lane,
    pub state: LaneState,
    /// Tells the user which wire this is, once the lane has been up.
    pub name: String,
    /// This end of that wire.
    pub device: String,
}

/// How far a lane has come since it opened, in units of the link's choice. What has departed
/// arrives with no further call on this side, unless the lane fails.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    pub accepted: u64,
    pub departed: u64,
}

/// A lane keeps room that only control frames may use, so that they never wait behind data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Control,
    Data,
    /// Data whose sender can wait until it has arrived, so that it is never copied for safety.
    Bulk,
}

/// The lane has no room now: a normal outcome.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Full;

/// The peer's memory is out of reach; frames still work.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Denied;

/// Whether a poll should hand over further frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Continue,
    Stop,
}

/// Which way a message travels, seen from this worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Sending,
    Receiving,
}

/// Short frames that wait in a link, where looking at one does not take it.
pub(crate) trait Burst {
    /// Shows them in turn until `take` refuses one, which stays. Returns how many it took.
    fn take_while(&mut self, take: impl FnMut(&[u8]) -> bool) -> usize;
}

/// Where a link delivers.
pub(crate) trait Inbox {
    /// The endpoint of a peer that has connected and proved the key.
    fn introduce(&mut self, address: Address) -> Endpoint;

    /// `frame` lies in the link's own buffer and is gone after the call.
    fn frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow;

    /// Takes as many frames as it can handle more cheaply together than `frame` would one by one.
    fn burst(&mut self, _from: Endpoint, _lane: Lane, _frames: &mut impl Burst) -> (usize, Flow) {
        (0, Flow::Continue)
    }

    /// Where the payload belongs that ends a frame of `len` bytes, if it may be received there.
    /// `head` is the frame's start. A link asks again before each write, since the place may go.
    fn landing(
        &mut self,
        _from: Endpoint,
        _lane: Lane,
        _head: &[u8],
        _len: usize,
    ) -> Option<&mut [u8]> {
        None
    }

    /// Takes the place of `frame` once a payload that began to land has wholly come.
    fn landed(&mut self, _from: Endpoint, _lane: Lane, _head: &[u8], _len: usize) -> Flow {
        unreachable!("no landing was offered")
    }

    /// A [`Transfer`] has ended. Unless it is whole, any of its bytes may have been moved or not.
    #[cfg_attr(not(any(test, feature = "verbs")), allow(dead_code))]
    fn transferred(&mut self, _peer: Endpoint, _id: u64, _is_whole: bool) {}

    /// [`Link::lanes`] has news, which comes before any frame on a lane that has opened.
    fn lanes_changed(&mut self, _peer: Endpoint) {}

    /// No further frame will come from `peer` or reach it. For links with immediate lanes.
    fn lost(&mut self, peer: Endpoint, link: LinkKind, cause: String);
}

/// Every method that takes a peer and a lane needs a lane that `connect` gave for that peer.
pub(crate) trait Link {
    /// Opens the way to a peer without waiting for it. The error is the reason why there is none.
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String>;

    /// The peer's lanes, unless it has an immediate one. They change only in `connect` and `run_timers`.
    fn lanes(&self, _peer: Endpoint) -> Vec<LaneStatus> {
        Vec::new()
    }

    /// Whether the peer's loss would be noticed.
    fn watches(&self, peer: Endpoint) -> bool;

    /// Whether a lane is opening. Its peer may be waiting for this end's next step.
    fn is_connecting(&self) -> bool {
        false
    }

    /// Drops the peer's lanes for good, and with them all that was lent.
    fn disconnect(&mut self, _peer: Endpoint) {}

    /// Whether the next `send` of up to `len` bytes will succeed.
    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, len: usize) -> bool;

    /// Lends `len` bytes to `fill`, and sends as many as it returns. Unless the lane is immediate,
    /// the frame may wait for [`Link::transmit`].
    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full>;

    /// As `send`, for a data frame whose payload may be read until the frame has departed.
    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        self.send(
            peer,
            lane,
            Class::Data,
            header.len() + payload.len(),
            |room| {
                let (front, back) = room.split_at_mut(header.len());
                front.copy_from_slice(header);
                payload.read(back);
                room.len()
            },
        )
    }

    /// Sends what has been gathered, as far as possible. Returns whether anything left.
    fn transmit(&mut self, _peer: Endpoint, _lane: Lane) -> bool {
        false
    }

    fn marks(&self, _peer: Endpoint, _lane: Lane) -> Marks {
        Marks::default()
    }

    /// Whether closing the lane now would lose none of its frames.
    fn is_delivered(&self, _peer: Endpoint, _lane: Lane) -> bool {
        true
    }

    /// A shortcut for a data frame of up to [`TINY_FRAME`] bytes, which a link may refuse for any
    /// reason. It calls nothing: while the frame's cache line is fetched, every store behind it
    /// waits, and spilled registers would soon fill the processor's queue.
    #[inline(always)]
    fn send_tiny(
        &mut self,
        _peer: Endpoint,
        _lane: Lane,
        _fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        false
    }

    /// Delivers waiting frames, and returns how many. Its cost follows the active peers.
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize;

    /// Whether [`Link::poll_rings`] would find all that [`Link::poll`] does.
    #[inline(always)]
    fn has_only_rings(&self) -> bool {
        false
    }

    /// The part of a poll that calls nothing. All its lanes are immediate.
    fn poll_rings(&mut self, _inbox: &mut impl Inbox) -> usize {
        0
    }

    /// The work that is too slow for every poll: new connections, quiet peers, lost peers. An
    /// error means that frames from unknown peers may be missing.
    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error>;

    /// Hints that a frame from `peer` is awaited.
    fn expect(&mut self, _peer: Endpoint) {}

    /// Whether that hint would change nothing.
    fn expects(&self, _peer: Endpoint) -> bool {
        true
    }

    /// Something that the user should know, although nothing has failed.
    fn next_warning(&mut self) -> Option<String> {
        None
    }

    /// Lets peers reach memory by RDMA, if the link can. The memory must outlive the result.
    fn pin(&mut self, _memory: Block, _purpose: Purpose) -> Option<MemoryHandle> {
        None
    }

    /// Whether a transfer can start now.
    fn can_transfer(&self, _peer: Endpoint, _remote: RemoteKey) -> bool {
        false
    }

    /// Starts one, in no order with frames or other transfers. After a lane's failure its bytes may
    /// be moved twice. A poll tells of its end.
    fn transfer(&mut self, _peer: Endpoint, _transfer: Transfer) {
        unreachable!("the link has no RDMA")
    }

    /// Whether `read` and `write` are worth trying.
    fn reaches_memory(&mut self, _peer: Endpoint) -> bool {
        false
    }

    /// Copies from an address that the peer has offered.
    fn read(&mut self, _peer: Endpoint, _address: u64, _into: &mut [u8]) -> Result<(), Denied> {
        Err(Denied)
    }

    /// Copies to an address that the peer has offered.
    fn write(&mut self, _peer: Endpoint, _address: u64, _from: &[u8]) -> Result<(), Denied> {
        Err(Denied)
    }

    /// The words by which both ends divide the messages that travel one way. A link that reaches
    /// memory has them from the first frame that travels that way.
    fn claims(&self, _peer: Endpoint, _side: Side) -> Option<&ClaimTable> {
        None
    }
}
