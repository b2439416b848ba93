//! The `self` link: a worker's frames to itself.

use std::time::Instant;

use rucx_params::LinkKind;

use super::{
    Attributes, ClaimTable, Class, ConnectError, Denied, DirectCopy, Flow, Full, Inbox, Lane, Link,
    Route, Side, SingleCopy,
};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

const CAPACITY: usize = 128 << 10;
const CONTROL_RESERVE: usize = 8 << 10;
const MAX_FRAME: usize = 32 << 10;
const LANE: Lane = Lane::immediate(LinkKind::Loopback);
pub(super) const ROUTE: Route = Route {
    lane: LANE,
    max_frame: MAX_FRAME,
    attributes: Attributes {
        single_copy: SingleCopy::SameProcess,
        preference: 3,
        has_own_keepalive: false,
        reaches_other_hosts: false,
    },
};
const PREFIX: usize = size_of::<u32>();

/// A queue of length-prefixed frames that starts over whenever it runs empty.
#[derive(Default)]
pub(super) struct Loopback {
    endpoint: Option<Endpoint>,
    bytes: Vec<u8>,
    read: usize,
    written: usize,
    claims: ClaimTable,
}

impl Loopback {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.written == 0
    }

    /// It serves one connection at a time.
    pub fn is_free(&self) -> bool {
        self.endpoint.is_none()
    }
}

impl Link for Loopback {
    fn connect(&mut self, peer: Endpoint, _: &Address) -> Result<Route, ConnectError> {
        self.endpoint = Some(peer);
        self.bytes = vec![0; CAPACITY];
        Ok(ROUTE)
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.endpoint == Some(peer)
    }

    fn forget(&mut self, peer: Endpoint) {
        if self.watches(peer) {
            *self = Self::default();
        }
    }

    fn has_room(&mut self, _: Endpoint, _: Lane, class: Class, len: usize) -> bool {
        self.written + PREFIX + len + class.reserve(CONTROL_RESERVE) <= CAPACITY
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        if !self.has_room(peer, lane, class, len) {
            return Err(Full);
        }
        let (prefix, room) = self.bytes[self.written..].split_at_mut(PREFIX);
        let used = fill(&mut room[..len]);
        prefix.copy_from_slice(&(used as u32).to_ne_bytes());
        self.written += PREFIX + used;
        Ok(())
    }

    #[inline(never)]
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let mut frames = 0;
        while let Some(endpoint) = self.endpoint
            && let Some((prefix, rest)) = self.bytes[self.read..self.written].split_first_chunk()
        {
            let frame = &rest[..u32::from_ne_bytes(*prefix) as usize];
            self.read += PREFIX + frame.len();
            frames += 1;
            if inbox.frame(endpoint, LANE, frame) == Flow::Stop {
                break;
            }
        }
        if self.read == self.written {
            (self.read, self.written) = (0, 0);
        }
        frames
    }

    fn run_timers(&mut self, _: Instant, _: &mut impl Inbox) -> Result<(), Error> {
        Ok(())
    }

    fn request_wakeup(&mut self) -> bool {
        self.is_empty()
    }
}

impl DirectCopy for Loopback {
    fn reaches_memory(&mut self, _: Endpoint) -> bool {
        true
    }

    fn read(&mut self, _: Endpoint, address: u64, into: &mut [u8]) -> Result<(), Denied> {
        let from = std::ptr::with_exposed_provenance(address as usize);
        // SAFETY: only this worker writes frames on this link, so the address lies in the
        // buffer of one of its own pending sends.
        unsafe { std::ptr::copy(from, into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    fn write(&mut self, _: Endpoint, address: u64, from: &[u8]) -> Result<(), Denied> {
        let into = std::ptr::with_exposed_provenance_mut(address as usize);
        // SAFETY: only this worker writes frames on this link, so the address lies in the
        // buffer of one of its own pending receives.
        unsafe { std::ptr::copy(from.as_ptr(), into, from.len()) };
        Ok(())
    }

    fn claims(&self, _: Endpoint, _: Side) -> Option<&ClaimTable> {
        Some(&self.claims)
    }
}
