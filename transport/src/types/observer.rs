//! What the engine tells whoever reports on a job.

use std::time::{Duration, Instant};

use rucx_params::LinkKind;

use super::endpoint::Endpoint;
use super::statistics::Protocol;

/// It is called with the worker locked, also on the progress thread, and so must not call the worker.
pub trait Observer: Send {
    /// Comes before all else that concerns the peer, in the order of the endpoints.
    fn met(&mut self, peer: Endpoint, name: u64);

    /// `messages` is 0 for a further piece of one.
    fn sent(&mut self, to: Endpoint, way: (LinkKind, Protocol), messages: usize, bytes: usize);

    /// A send waits for its receive only because its receiver has lent no credit.
    fn held_send(&mut self);

    /// A long message could have been copied once, had the kernel allowed that.
    fn denied_single_copy(&mut self, to: Endpoint);

    /// The user has been told of it too.
    fn warned(&mut self, warning: &Warning);

    /// Comes many times a second while the worker makes progress.
    fn sampled(&mut self, now: Instant, backlog: Option<Backlog>, lanes: &[LaneSample]);
}

/// Something that the user should know, although nothing has failed.
#[derive(Debug)]
pub struct Warning {
    pub text: String,
    /// For a failover: the peer, and this end of the lane.
    pub failed_lane: Option<(Endpoint, String)>,
}

/// The messages that wait for their receives.
#[derive(Clone, Copy)]
pub struct Backlog {
    pub messages: usize,
    /// What they take of the budget.
    pub bytes: usize,
    /// The sender of most of them, if there is such a one, and otherwise of some.
    pub sender: Endpoint,
}

pub struct LaneSample<'a> {
    pub peer: Endpoint,
    pub link: LinkKind,
    pub rail: u8,
    pub device: &'a str,
    pub sent_bytes: u64,
    pub delivery: Option<Delivery>,
}

/// What the kernel has measured of a connection since it was made.
#[derive(Clone, Copy, Default)]
pub struct Delivery {
    pub acknowledged_bytes: u64,
    /// Without those that have since turned out not to be lost, so it may fall.
    pub retransmitted_bytes: u64,
    /// The time with bytes under way and room at the receiver.
    pub busy: Duration,
    /// Those that are not acknowledged now.
    pub queued_bytes: usize,
}
