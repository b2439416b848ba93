//! Long payloads that a link receives straight into their buffer or region.

use rucx_params::LinkKind;

use super::State;
use super::arrival::Handled;
use super::frame::{Frame, Series};
use super::rma::Access;
use crate::datatype::Destination;
use crate::types::endpoint::Endpoint;

/// What follows a frame's header.
#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Bytes(&'a [u8]),
    /// This many bytes, which are where they belong already.
    Landed(usize),
}

impl<'a> Payload<'a> {
    pub fn len(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Landed(len) => len,
        }
    }

    /// The bytes that have yet to be copied.
    pub fn unplaced(self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Landed(_) => &[],
        }
    }
}

/// The frame of `len` bytes that starts with `head`, its sequence number and its payload's length.
fn decode_head(head: &[u8], len: usize) -> Option<(Frame, u32, usize)> {
    let (frame, sequence, start) = Frame::decode(head)?;
    Some((frame, sequence, len - (head.len() - start.len())))
}

impl State {
    pub(super) fn landing(
        &mut self,
        from: Endpoint,
        head: &[u8],
        len: usize,
    ) -> Option<Destination<'_>> {
        let (frame, sequence, len) = decode_head(head, len)?;
        let peer = &self.peers[from.index()];
        match frame {
            _ if peer.is_lost => None,
            Frame::Data { receive, offset } => self.pulling(from, receive).ok()?.room(offset, len),
            Frame::Fetched { number, offset } => self.room_for_fetched(from, number, offset, len),
            // A put that has overtaken another access must wait for it.
            Frame::Access(Access::Put(place))
                if sequence == peer.orders[Series::Accesses as usize].next =>
            {
                self.room_for_put(place, len)
            }
            _ => None,
        }
    }

    pub(super) fn landed(
        &mut self,
        from: Endpoint,
        link: LinkKind,
        head: &[u8],
        len: usize,
    ) -> Handled {
        let (frame, sequence, len) = decode_head(head, len).expect("`landing` has decoded it");
        let order = &mut self.peers[from.index()].orders[Series::Accesses as usize];
        if frame.series().is_some() {
            if sequence != order.next {
                return Err("a repeated frame");
            }
            order.next = sequence.wrapping_add(1);
        }
        self.handle(from, link, frame, Payload::Landed(len))?;
        self.handle_early(from, link, Series::Accesses)
    }
}
