//! The paths to a peer, and what a link says of them.

use rucx_params::LinkKind;

/// One path to a peer. Frames on a lane arrive in order; two lanes keep no common order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    /// Above the links it is only a label, for statistics and messages.
    pub kind: LinkKind,
    /// Tells apart the lanes of one link to one peer.
    pub rail: u8,
    is_immediate: bool,
}

impl Lane {
    /// Stands for the lane of a peer that has no route yet. It has no room.
    pub const UNCONNECTED: Self = Self::immediate(LinkKind::Shm);

    /// A peer's only lane. A frame that it has taken arrives with no further call.
    pub const fn immediate(kind: LinkKind) -> Self {
        Self {
            kind,
            rail: 0,
            is_immediate: true,
        }
    }

    /// A lane of a [`Buffered`](super::Buffered) link.
    pub const fn buffered(kind: LinkKind, rail: u8) -> Self {
        Self {
            kind,
            rail,
            is_immediate: false,
        }
    }

    #[inline(always)]
    pub fn is_immediate(self) -> bool {
        self.is_immediate
    }
}

/// How a link moves a message straight between its two buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SingleCopy {
    None,
    /// By [`DirectCopy`](super::DirectCopy), with one core on both ends.
    SameProcess,
    /// By [`DirectCopy`](super::DirectCopy), through the kernel.
    CrossMemory,
    /// By [`Rdma`](super::Rdma).
    Rdma,
}

/// What a link can do. The protocols choose by this, and never by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attributes {
    pub single_copy: SingleCopy,
    /// Of a peer's lanes, only those that work and have the highest carry frames.
    pub preference: u8,
    /// It probes its peers itself, so its lanes need no ping.
    pub has_own_keepalive: bool,
    pub reaches_other_hosts: bool,
}

/// The way to a peer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    /// The first lane. Unless it is immediate, [`Buffered::lanes`](super::Buffered::lanes) has them all.
    pub lane: Lane,
    /// The longest frame that all of them take: at least 2 KiB.
    pub max_frame: usize,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum LaneState {
    /// It may yet carry frames.
    #[default]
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
    pub attributes: Attributes,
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

impl Class {
    /// How much of the room that a lane keeps for control frames this class must leave free.
    #[inline(always)]
    pub fn reserve(self, kept: usize) -> usize {
        if self != Self::Control { kept } else { 0 }
    }
}

/// The lane has no room now: a normal outcome.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Full;
