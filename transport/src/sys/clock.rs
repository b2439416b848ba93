//! The coarse clock, which moves every few milliseconds and costs a few loads.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// It is the same in all processes of a host.
pub(crate) fn coarse_time() -> Duration {
    let time = clock_gettime(ClockId::MonotonicCoarse);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A number that changes with [`coarse_time`].
#[inline(always)]
pub fn tick() -> u64 {
    let time = clock_gettime(ClockId::MonotonicCoarse);
    (time.tv_sec as u64) << 32 | time.tv_nsec as u64
}
