//! What a link needs of another if it cannot open its lanes, or see a peer end, by itself.

#![cfg_attr(not(feature = "verbs"), allow(dead_code))]

use super::{Buffered, Lane};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;

/// The first byte of a wire-up message, which no frame of the engine's has.
pub(super) const WIREUP_KIND: u8 = 0xC0;
const MAX_MESSAGE_LEN: usize = 64;
/// A peer has at most a few under way for each lane.
const MAX_MESSAGES: usize = 1 << 16;

/// What a bootstrap knows of a peer.
pub(super) enum Contact {
    Opening,
    /// The lane that carries wire-up messages.
    Up(Lane),
    /// Why there is no way.
    Absent(String),
    /// The peer has ended, which is to be reported now or after a grace.
    Ended {
        is_due: bool,
    },
}

/// What has happened on a bootstrap since it was last asked.
#[derive(Default)]
pub(super) struct Events {
    pub messages: Vec<(Endpoint, Vec<u8>)>,
    /// Peers that have called, or whose contact has changed. Messages to them may have been lost.
    pub changed: Vec<Endpoint>,
}

impl Events {
    /// Keeps the frame, and returns true, if it is a wire-up message.
    #[inline]
    pub fn intercept(&mut self, from: Endpoint, frame: &[u8]) -> bool {
        let is_message = frame.first() == Some(&WIREUP_KIND)
            && frame.len() <= MAX_MESSAGE_LEN
            && self.messages.len() < MAX_MESSAGES;
        if is_message {
            self.messages.push((from, frame.to_vec()));
        }
        is_message
    }
}

/// Carries wire-up messages, and tells a peer that computes from one that has ended.
pub(super) trait Bootstrap: Buffered {
    fn take_events(&mut self) -> Events;

    /// `None` unless the peer is connected.
    fn address_of(&self, peer: Endpoint) -> Option<&Address>;

    fn contact(&self, peer: Endpoint) -> Contact;
}

/// Explains a failure of the bootstrap to the user.
pub(super) fn no_route(cause: impl std::fmt::Display) -> String {
    format!("verbs needs an IP route to the peer for its set-up: {cause}")
}
