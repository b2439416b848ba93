//! The sizes at which the protocols change, for one route.

use rucx_params::Config;

use super::frame::LONG_HEADER;
use crate::link::{Route, SingleCopy};

/// Short enough that both cores soon copy at once, long enough that frames cost little.
const FRAGMENT: usize = 16 << 10;
/// Where each frame may cost a system call.
const NETWORK_FRAGMENT: usize = 64 << 10;
/// An eager message should fit the lane, or its receiver would need the sender's further calls.
/// The least is what programs that assume buffering get from other libraries.
const EAGER: std::ops::RangeInclusive<usize> = 8 << 10..=64 << 10;
/// A pipeline through a lane that takes frames this long beats the kernel's copy at every size.
const ROOMY_FRAME: usize = 32 << 10;
/// On a narrower lane it does so until a message is this many of the longest frames.
const PIPELINED_FRAMES: usize = 32;

/// A shorter message is taken to cost less to copy than its two buffers cost to register.
const LEAST_RDMA: usize = 128 << 10;

#[derive(Default)]
pub(crate) struct Limits {
    /// The payload of one frame of a longer message.
    pub fragment: usize,
    /// The same where it leaves straight from its buffer, by a single lane.
    pub long_fragment: usize,
    /// Messages from this size wait for their receive.
    pub rendezvous: usize,
    /// From this size both sides copy directly, or the receiver reads by RDMA.
    pub together: usize,
}

impl Limits {
    pub fn new(config: &Config, route: &Route) -> Self {
        let eager = route.max_frame.clamp(*EAGER.start(), *EAGER.end());
        let together = match route.max_frame {
            // With one core on both ends, a pipeline only copies twice.
            _ if route.attributes.single_copy == SingleCopy::SameProcess => 0,
            _ if route.attributes.single_copy == SingleCopy::Rdma => LEAST_RDMA,
            ROOMY_FRAME.. => usize::MAX,
            narrow => narrow * PIPELINED_FRAMES,
        };
        let room = route.max_frame - LONG_HEADER;
        let [fragment, long_fragment] = match route.lane.is_immediate() {
            true => [room.min(FRAGMENT); 2],
            false => [room.min(NETWORK_FRAGMENT), room],
        };
        Self {
            fragment,
            long_fragment,
            rendezvous: config.rndv_thresh.unwrap_or(eager + 1),
            together: config.single_copy_thresh.unwrap_or(together),
        }
    }
}
