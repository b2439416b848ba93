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
pub(super) const INLINE_COPY: usize = 480;
/// Short enough that both cores soon copy at once, long enough that frames cost little.
const FRAGMENT: usize = 16 << 10;
/// Up to this length, a pipeline of packed frames would gain no more than its operations cost.
const LONGEST_SHORT: usize = 2 * FRAGMENT;
const PAGE: usize = 4096;
/// Where each frame may cost a system call.
const NETWORK_FRAGMENT: usize = 64 << 10;
/// An eager message should fit the lane, or its receiver would need the sender's further calls.
/// The least is what programs that assume buffering get from other libraries.
const EAGER: RangeInclusive<usize> = 8 << 10..=64 << 10;
/// Until timing shows better, a pipeline through a lane that takes frames this long is taken to beat the
/// kernel's copy at every size.
const ROOMY_FRAME: usize = 32 << 10;
/// On a narrower lane it does so until a message is this many of the longest frames.
const PIPELINED_FRAMES: usize = 32;
/// Or this long. Narrow lanes are those of a host with many ranks, where each pair may trade too few messages
/// for timing to correct the guess.
const LONGEST_PIPELINED: usize = 128 << 10;
/// A message that goes eagerly by a lease is at most this many of the longest frames, and so fits the lane.
const LEASED_FRAMES: usize = 2;
/// A shorter message arrives whole with no help from its receiver, unless many come at once.
pub(crate) const LEAST_AIDED: usize = *EAGER.start() + 1;
/// A shorter message is taken to cost less to copy than its two buffers cost to register.
const LEAST_RDMA: usize = 128 << 10;
/// A put by RDMA is written again after a lane's failure, and its target may by then have seen it and
/// reset it. Up to this length it may be such a flag, and goes by frames where lanes can fail over.
const LONGEST_FLAG: usize = 64;
/// A put by RDMA of these lengths may land a byte at a time, as on Soft-RoCE, and end a wait half written.
const NARROW_FLAGS: [usize; 2] = [2, 4];
/// A put by RDMA up to this length is copied, so that its caller need not wait for the peer's adapter.
pub(super) const LONGEST_COPIED_PUT: usize = 8 << 10;
/// An access to a window up to this length is copied into a frame that it shares with others.
pub(crate) const LONGEST_BATCHED: usize = 1024;
/// Such a frame fits any lane. In a ring, the target works on one while the origin fills the next.
const SHORTEST_BATCH: usize = 2048 - LONG_HEADER;
/// The frames into which a short accumulate is cut, so that both ends work on it at once.
const PIPELINE_DEPTH: usize = 8;
/// Until timing shows better, the start of such a message is taken to have left the cache before its end
/// arrives, so that fetching the lines that it overwrites is wasted.
pub(super) const LARGER_THAN_CACHE: usize = 12 << 20;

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
    /// A put or get in a window, by frames, a single copy or RDMA. Its key costs a round trip.
    Window,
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

    /// Whether a peer or an adapter can copy straight from or to the bytes.
    #[inline]
    fn is_reachable(self) -> bool {
        match self.kind {
            MemoryKind::Host => self.is_contiguous && self.len > 0,
        }
    }
}

/// The choices for one route, made when it opens. The default lets nothing take a short cut.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProtocolTable {
    short_limit: usize,
    fragment: usize,
    /// Both ends copy each frame, at the same time as the other copies another.
    is_pipeline: bool,
    longest_frame: usize,
    rendezvous: usize,
    single_copy: usize,
    has_rdma: bool,
    learns_copy: bool,
    takes_leases: bool,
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
            SingleCopy::CrossMemory => {
                tuned_or(LONGEST_PIPELINED.min(route.max_frame * PIPELINED_FRAMES))
            }
            SingleCopy::Rdma => tuned_or(LEAST_RDMA),
        };
        let room = route.max_frame - LONG_HEADER;
        let (short_limit, fragment) = match route.lane.is_immediate() {
            true => (room.min(LONGEST_SHORT) + 1, room.min(FRAGMENT)),
            // A frame that a link may gather needs a request, which ends only when it has left.
            false => (0, room.min(NETWORK_FRAGMENT)),
        };
        Self {
            short_limit: short_limit.min(rendezvous),
            fragment,
            is_pipeline: route.lane.is_immediate(),
            longest_frame: route.max_frame,
            rendezvous,
            // An empty message has nothing to copy.
            single_copy: single_copy.max(1),
            has_rdma: route.attributes.single_copy == SingleCopy::Rdma,
            learns_copy: route.attributes.single_copy == SingleCopy::CrossMemory
                && tuning.single_copy.is_none(),
            takes_leases: route.lane.is_immediate() && tuning.rendezvous.is_none(),
        }
    }

    /// The best protocol. Frames remain the fallback where the link then denies a single copy or RDMA.
    #[inline]
    pub(super) fn select(&self, op: Op, data: Data) -> Protocol {
        let len = data.len;
        let is_reachable = data.is_reachable();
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
            Op::Window if is_reachable && len >= self.single_copy => match self.has_rdma {
                true => Protocol::Rdma,
                false => Protocol::SingleCopy,
            },
            Op::Put { .. } | Op::Get | Op::Window => Protocol::Rma,
        }
    }

    /// Whether what [`Self::select`] says of a rendezvous is only a first guess, which timing corrects.
    pub(super) fn learns_copy(&self, data: Data) -> bool {
        self.learns_copy && data.is_reachable()
    }

    /// The longest message that may go eagerly by the lease that came with a rendezvous of `len` bytes.
    pub(super) fn longest_leased(&self, len: usize) -> usize {
        let most = (LEASED_FRAMES * self.longest_frame).min(self.single_copy - 1);
        usize::from(self.takes_leases) * most.min(len.saturating_mul(2))
    }

    /// Whether a message of `len` bytes goes eagerly only by a lease.
    #[inline]
    pub(super) fn is_long(&self, len: usize) -> bool {
        len >= self.rendezvous
    }

    /// Whether a block of `len` bytes can leave as one frame, with no request.
    #[inline]
    pub(super) fn fits_frame(&self, len: usize) -> bool {
        self.is_pipeline && len <= self.longest_frame - LONG_HEADER
    }

    /// Whether a message of `len` bytes takes several frames that each fill a cell.
    pub(super) fn fills_cells(&self, len: usize) -> bool {
        self.is_pipeline && self.longest_frame >= ROOMY_FRAME && len > self.longest_frame
    }

    /// The least length of a message whose sender is likely to need its receiver's progress.
    pub(super) fn least_aided(&self) -> usize {
        match self.is_pipeline {
            true => self.rendezvous,
            // Credit and the window of a connection soon run out.
            false => LEAST_AIDED,
        }
    }

    /// Shorter messages leave in one frame, with no request.
    #[inline]
    pub fn short_limit(&self) -> usize {
        self.short_limit
    }

    /// The bytes of accesses to a window that wait for each other, to leave together.
    #[inline]
    pub(super) fn window_batch(&self) -> usize {
        match self.is_pipeline {
            true => SHORTEST_BATCH,
            false => self.fragment.max(SHORTEST_BATCH),
        }
    }

    /// The payload of one frame of an accumulate, which its target takes only whole.
    pub(super) fn accumulate_fragment(&self, len: usize) -> usize {
        match self.is_pipeline {
            true => self
                .fragment
                .min((len / PIPELINE_DEPTH).next_multiple_of(PAGE).max(PAGE)),
            false => self.fragment,
        }
    }

    /// The payload of one frame of a longer message.
    #[inline]
    pub fn fragment(&self) -> usize {
        self.fragment
    }

    /// The payload of one frame of a message whose sender can wait for its arrival. `is_zero_copy` says
    /// that it leaves straight from its buffer, by a single lane, and so can be read as it comes.
    pub fn bulk_fragment(&self, is_zero_copy: bool) -> usize {
        match is_zero_copy {
            true if self.is_pipeline => {
                ((self.longest_frame - LONG_HEADER) / PAGE * PAGE).max(self.fragment)
            }
            true => self.longest_frame - LONG_HEADER,
            false => self.fragment,
        }
    }

    /// How much of a message in shorter frames a sender claims at once. Twice that is no more than the longest frame.
    pub(super) fn batch(&self) -> usize {
        self.longest_frame / (2 * FRAGMENT) * FRAGMENT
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
