//! Which protocol moves some bytes over a route. Every size that decides it is in this file.
//!
//! Peers need not agree on the sizes: the sender picks eager or rendezvous, and the receiver the copy.

use std::ops::RangeInclusive;

use rucx_params::Config;

use super::frame::LONG_HEADER;
use crate::datatype::{Buffer, MemoryKind};
use crate::link::{Route, SingleCopy};
use crate::types::statistics::Protocol;

const NEVER: usize = usize::MAX;

/// Up to this length a short send is copied in line. A longer one is the link's to copy as it likes.
pub(super) const INLINE_COPY: usize = 1024;
/// Short enough that both cores soon copy at once, long enough that frames cost little.
const FRAGMENT: usize = 16 << 10;
/// Where each frame may cost a system call.
const NETWORK_FRAGMENT: usize = 64 << 10;
/// An eager message should fit the lane, or its receiver would need the sender's further calls.
/// The least is what programs that assume buffering get from other libraries.
const EAGER: RangeInclusive<usize> = 8 << 10..=64 << 10;
/// A pipeline through a lane that takes frames this long beats the kernel's copy at every size.
const ROOMY_FRAME: usize = 32 << 10;
/// On a narrower lane it does so until a message is this many of the longest frames.
const PIPELINED_FRAMES: usize = 32;
/// A shorter message is taken to cost less to copy than its two buffers cost to register.
const LEAST_RDMA: usize = 128 << 10;
/// A put by RDMA is written again after a lane's failure, and its target may by then have seen it and
/// reset it. Up to this length it may be such a flag, and goes by frames where lanes can fail over.
const LONGEST_FLAG: usize = 64;
/// A put by RDMA of these lengths may land a byte at a time, as on Soft-RoCE, and end a wait half written.
const NARROW_FLAGS: [usize; 2] = [2, 4];
/// A put by RDMA up to this length is copied, so that its caller need not wait for the peer's adapter.
pub(super) const LONGEST_COPIED_PUT: usize = 8 << 10;
/// The start of such a message has left the cache before its end arrives, so fetching the lines
/// that it overwrites is wasted.
pub(super) const LARGER_THAN_CACHE: usize = 24 << 20;

/// The sizes from which a protocol is used on every route. `None` leaves one to each route's attributes.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    rendezvous: Option<usize>,
    single_copy: Option<usize>,
}

impl Tuning {
    pub fn new(config: &Config) -> Self {
        Self {
            rendezvous: config.rndv_thresh,
            single_copy: match config.single_copy {
                true => config.single_copy_thresh,
                false => Some(NEVER),
            },
        }
    }
}

/// What is to be done with the bytes.
#[derive(Clone, Copy)]
pub(super) enum Op {
    /// Eager, or as `Rendezvous`.
    Send,
    /// Either half of a send that waits for its match, also for want of credit. A single copy is by
    /// cross-memory attach or RDMA.
    Rendezvous,
    /// By frames or RDMA. `stripes` says that the peer has several lanes now.
    Put { stripes: bool },
    /// By frames or RDMA.
    Get,
}

/// What matters of the local bytes.
#[derive(Clone, Copy)]
pub(super) struct Data {
    pub len: usize,
    pub is_contiguous: bool,
    pub kind: MemoryKind,
}

impl Data {
    #[inline]
    pub fn of(buffer: &Buffer) -> Self {
        Self {
            len: buffer.len(),
            is_contiguous: buffer.is_contiguous(),
            kind: buffer.kind(),
        }
    }
}

/// The choices for one route, made when it opens. The default lets nothing take a short cut.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProtocolTable {
    short_limit: usize,
    fragment: usize,
    long_fragment: usize,
    rendezvous: usize,
    single_copy: usize,
    has_rdma: bool,
}

impl ProtocolTable {
    pub fn new(tuning: &Tuning, route: &Route) -> Self {
        let eager = route.max_frame.clamp(*EAGER.start(), *EAGER.end());
        let rendezvous = tuning.rendezvous.unwrap_or(eager + 1);
        let tuned_or = |default| tuning.single_copy.unwrap_or(default);
        let single_copy = match route.attributes.single_copy {
            SingleCopy::None => NEVER,
            // With one core on both ends, a pipeline only copies twice.
            SingleCopy::SameProcess => tuned_or(0),
            SingleCopy::CrossMemory if route.max_frame >= ROOMY_FRAME => tuned_or(NEVER),
            SingleCopy::CrossMemory => tuned_or(route.max_frame * PIPELINED_FRAMES),
            SingleCopy::Rdma => tuned_or(LEAST_RDMA),
        };
        let room = route.max_frame - LONG_HEADER;
        let (short_limit, fragment, long_fragment) = match room.min(FRAGMENT) {
            fragment if route.lane.is_immediate() => (fragment + 1, fragment, fragment),
            // A frame that a link may gather needs a request, which ends only when it has left.
            _ => (0, room.min(NETWORK_FRAGMENT), room),
        };
        Self {
            short_limit: short_limit.min(rendezvous),
            fragment,
            long_fragment,
            rendezvous,
            // An empty message has nothing to copy.
            single_copy: single_copy.max(1),
            has_rdma: route.attributes.single_copy == SingleCopy::Rdma,
        }
    }

    /// The best protocol. Frames remain the fallback where the link then denies a single copy or RDMA.
    #[inline]
    pub(super) fn select(&self, op: Op, data: Data) -> Protocol {
        let len = data.len;
        let is_reachable = match data.kind {
            MemoryKind::Host => data.is_contiguous && len > 0,
        };
        match op {
            Op::Send if len < self.rendezvous => Protocol::Eager,
            Op::Send | Op::Rendezvous if is_reachable && len >= self.single_copy => {
                Protocol::SingleCopy
            }
            Op::Send | Op::Rendezvous => Protocol::Rendezvous,
            Op::Put { stripes }
                if NARROW_FLAGS.contains(&len) || stripes && len <= LONGEST_FLAG =>
            {
                Protocol::Rma
            }
            Op::Put { .. } | Op::Get if is_reachable && self.has_rdma => Protocol::Rdma,
            Op::Put { .. } | Op::Get => Protocol::Rma,
        }
    }

    /// Shorter messages leave in one frame, with no request.
    #[inline]
    pub fn short_limit(&self) -> usize {
        self.short_limit
    }

    /// The payload of one frame of a longer message.
    #[inline]
    pub fn fragment(&self) -> usize {
        self.fragment
    }

    /// The payload of one frame whose sender can wait for its arrival. `is_zero_copy` says that it
    /// leaves straight from its buffer, by a single lane.
    pub fn bulk_fragment(&self, is_zero_copy: bool) -> usize {
        match is_zero_copy {
            true => self.long_fragment,
            false => self.fragment,
        }
    }

    /// The protocols of contiguous sends from host memory, each with the first size that takes it.
    pub fn sends(&self) -> Vec<(Protocol, usize)> {
        let row = |len| {
            let (is_contiguous, kind) = (true, MemoryKind::Host);
            let data = Data {
                len,
                is_contiguous,
                kind,
            };
            (self.select(Op::Send, data), len)
        };
        let mut sizes = [0, self.rendezvous, self.single_copy];
        sizes.sort_unstable();
        let mut rows: Vec<_> = (sizes.into_iter().filter(|&len| len < NEVER).map(row)).collect();
        rows.dedup_by_key(|&mut (protocol, _)| protocol);
        rows
    }
}
