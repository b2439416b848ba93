//! The records of a window and of a channel.

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::frame::WindowId;
use super::origin::Origin;
use super::target::{Serving, Target};
use crate::memory::Exposure;
use crate::types::endpoint::Endpoint;
use crate::types::slab::SlabKey;
use crate::types::statistics::Stats;

/// Names a channel for as long as its window is open.
#[derive(Clone, Copy)]
pub struct ChannelId(pub(super) SlabKey);

/// Both directions between this worker and one peer in one window. It is made on first use by either.
pub(super) struct Channel {
    pub peer: Endpoint,
    pub window: SlabKey,
    pub origin: Origin,
    pub target: Target,
    /// Whether it is among its peer's that have something to send.
    pub is_listed: bool,
}

pub(super) struct Window {
    pub id: WindowId,
    pub exposure: Exposure,
    pub channels: FxHashMap<Endpoint, SlabKey>,
    /// The channels that wait for the lock, the oldest first.
    pub waiting: VecDeque<SlabKey>,
    /// When others may next overtake the oldest, and how often they have.
    pub overtaking: (Option<Instant>, u32),
    pub seats_taken: u64,
}

impl Window {
    #[inline]
    pub fn serving<'a>(&'a mut self, stats: &'a mut Stats) -> Serving<'a> {
        Serving {
            exposure: &self.exposure,
            seats_taken: &mut self.seats_taken,
            stats,
        }
    }
}
