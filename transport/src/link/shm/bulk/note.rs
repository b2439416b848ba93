//! What the writer and the reader of a long frame tell each other.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst, fence};
use std::time::Instant;

use rucx_params::CopyMethod::{self, String, Vector};

use crate::link::shm::ring::LINE;

/// A shorter frame lies in the ring as it is.
pub(in crate::link::shm) const LEAST: usize = 512;
/// The most that a note and its padding add to a frame.
pub(in crate::link::shm) const OVERHEAD: usize = 2 * LINE;
pub(super) const NOTE: usize = size_of::<u64>();

/// The bytes of the ring that a frame of `len` bytes may take.
#[inline(always)]
pub(in crate::link::shm) const fn room_for(len: usize) -> usize {
    if len < LEAST { len } else { len + OVERHEAD }
}

/// What the reader is told ahead of the frame.
pub(super) struct Note {
    pub start: usize,
    pub len: usize,
    pub loads: CopyMethod,
    pub is_timed: bool,
}

impl Note {
    #[inline(always)]
    pub fn write(&self, room: &mut [u8]) {
        let flags = u64::from(self.is_timed) << 1 | u64::from(self.loads == String);
        let word = (self.len as u64) << 32 | (self.start as u64) << 8 | flags;
        room[..NOTE].copy_from_slice(&word.to_ne_bytes());
    }

    /// A short frame has none, which is as if it had a blank one.
    #[inline(always)]
    pub fn read(room: &[u8]) -> Self {
        let word = match room.first_chunk() {
            Some(&word) if room.len() >= LEAST => u64::from_ne_bytes(word),
            _ => (room.len() as u64) << 32,
        };
        Self {
            start: usize::from((word >> 8) as u8),
            len: (word >> 32) as usize,
            loads: if word & 1 == 0 { Vector } else { String },
            is_timed: word & 2 != 0,
        }
    }
}

/// The reader's nanoseconds for the last frame that it was asked to time, or zero until then.
#[repr(transparent)]
pub(in crate::link::shm) struct Report(pub(super) AtomicU32);

/// A time must include the stores that are still queued, and no earlier ones.
#[cold]
pub(super) fn fenced_now() -> Instant {
    fence(SeqCst);
    Instant::now()
}

#[cold]
pub(super) fn nanos_since(start: Instant) -> u32 {
    u32::try_from((fenced_now() - start).as_nanos()).unwrap_or(u32::MAX)
}
