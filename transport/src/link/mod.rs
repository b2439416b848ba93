//! Links move frames between workers, and know nothing of what the frames mean.

mod claim;
#[cfg(test)]
mod conformance;
mod loopback;
mod set;
mod shm;
#[cfg(test)]
pub(crate) mod sim;

use std::time::Instant;

use rucx_params::LinkKind;

use crate::address::{Address, Endpoint};
use crate::error::Error;

pub(crate) use claim::{CLAIM_SLOTS, ClaimTable, End, Share};
pub(crate) use set::LinkSet;

/// The room that [`Link::send_tiny`] lends.
pub(crate) const TINY_FRAME: usize = 56;

/// One path to a peer. Frames on a lane arrive in order; two lanes keep no common order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub kind: LinkKind,
    /// Tells apart the lanes of one link to one peer.
    pub rail: u8,
}

/// The way to a peer.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    /// The quickest first. Never empty.
    pub lanes: Vec<Lane>,
    /// The longest frame that all of them take: at least 2 KiB.
    pub max_frame: usize,
}

/// A lane keeps room that only control frames may use, so that they never wait behind data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Control,
    Data,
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

/// Where a link delivers.
pub(crate) trait Inbox {
    /// The endpoint of a peer that has connected and proved the key.
    fn introduce(&mut self, address: Address) -> Endpoint;

    /// `frame` lies in the link's own buffer and is gone after the call.
    fn frame(&mut self, from: Endpoint, link: LinkKind, frame: &[u8]) -> Flow;

    /// No further frame will come from `peer` or reach it.
    fn lost(&mut self, peer: Endpoint, link: LinkKind, cause: String);
}

/// Every method that takes a peer and a lane needs a lane that `connect` gave for that peer.
pub(crate) trait Link {
    /// Opens the way to a peer without waiting for it. The error is the reason why there is none.
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String>;

    /// Whether the next `send` of up to `len` bytes will succeed.
    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, len: usize) -> bool;

    /// Lends `len` bytes to `fill`, and sends as many as it returns. Once this succeeds the frame
    /// arrives with no further call on this side, unless the peer is lost.
    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full>;

    /// As `send`, for a data frame whose payload lies ready in one block.
    fn send_block(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: &[u8],
    ) -> Result<(), Full> {
        self.send(
            peer,
            lane,
            Class::Data,
            header.len() + payload.len(),
            |room| {
                let (front, back) = room.split_at_mut(header.len());
                front.copy_from_slice(header);
                back.copy_from_slice(payload);
                room.len()
            },
        )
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

    /// The work that is too slow for every poll: new connections, quiet peers, lost peers. An
    /// error means that frames from unknown peers may be missing.
    fn tend(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error>;

    /// Hints that a frame from `peer` is awaited.
    fn expect(&mut self, _peer: Endpoint) {}

    /// Whether that hint would change nothing.
    fn expects(&self, _peer: Endpoint) -> bool {
        true
    }

    /// Whether `read` and `write` are worth trying.
    fn reaches_memory(&mut self, peer: Endpoint) -> bool;

    /// Copies from an address that the peer has offered.
    fn read(&mut self, peer: Endpoint, address: u64, into: &mut [u8]) -> Result<(), Denied>;

    /// Copies to an address that the peer has offered.
    fn write(&mut self, peer: Endpoint, address: u64, from: &[u8]) -> Result<(), Denied>;

    /// The words by which both ends divide the messages that travel one way. A link that reaches
    /// memory has them from the first frame that travels that way.
    fn claims(&self, peer: Endpoint, side: Side) -> Option<&ClaimTable>;
}
