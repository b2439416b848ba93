//! Where a link delivers.

use rucx_params::LinkKind;

use super::lane::Lane;
use crate::datatype::Destination;
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;

/// All the headers of a frame lie within this many bytes.
pub(crate) const FRAME_HEAD: usize = 72;

/// No round of progress is cut short before this much has happened in it. A frame that fills a cell counts
/// for as much.
pub(crate) const FULL_ROUND: usize = 16;

/// Whether a poll should hand over further frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Continue,
    Stop,
}

/// Short frames that wait in a link, where looking at one does not take it.
pub(crate) trait Burst {
    /// Shows them in turn until `take` refuses one, which stays. Returns how many it took.
    fn take_while(&mut self, take: impl FnMut(&[u8]) -> bool) -> usize;
}

/// Takes the frames and the events of a link.
pub(crate) trait Inbox {
    /// The endpoint of a peer that has connected and proved the key.
    fn introduce(&mut self, address: Address) -> Endpoint;

    /// `frame` lies in the link's own buffer and is gone after the call.
    fn frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow;

    /// Takes as many frames as it can handle more cheaply together than `frame` would one by one.
    fn burst(&mut self, _from: Endpoint, _lane: Lane, _frames: &mut impl Burst) -> (usize, Flow) {
        (0, Flow::Continue)
    }

    /// Offers a frame of `len` bytes that starts with `head` and is still being written. If the inbox has a
    /// short way for it, `fill` copies the payload and returns whether all has come, in which case the frame
    /// is taken. Otherwise a frame that `fill` has begun must end as one that has had a `destination`.
    fn frame_in_parts(
        &mut self,
        _from: Endpoint,
        _lane: Lane,
        _head: &[u8],
        _len: usize,
        _fill: impl FnOnce(Destination) -> bool,
    ) -> Option<Flow> {
        None
    }

    /// Where the payload belongs that ends a frame of `len` bytes, if it may be received there.
    /// `head` is the frame's start. A link asks again before each write, since the place may go.
    fn destination(
        &mut self,
        _from: Endpoint,
        _lane: Lane,
        _head: &[u8],
        _len: usize,
    ) -> Option<Destination<'_>> {
        None
    }

    /// Takes the place of `frame` once a payload that had a `destination` has wholly come.
    fn received_in_place(
        &mut self,
        _from: Endpoint,
        _lane: Lane,
        _head: &[u8],
        _len: usize,
    ) -> Flow {
        Flow::Continue
    }

    /// A [`Transfer`](super::Transfer) has ended. Unless it is whole, any of its bytes may have been moved or not.
    #[cfg_attr(not(any(test, feature = "verbs")), allow(dead_code))]
    fn transferred(&mut self, _peer: Endpoint, _id: u64, _is_whole: bool) {}

    /// [`Buffered::lanes`](super::Buffered::lanes) has news, which comes before any frame on a lane that has opened.
    fn lanes_changed(&mut self, _peer: Endpoint) {}

    /// No further frame will come from `peer` or reach it. For links with immediate lanes.
    fn lost(&mut self, peer: Endpoint, link: LinkKind, cause: String);
}
