//! Remote memory access by frames.
//!
//! A target carries out one origin's accesses in the order in which they were started, so a fence
//! needs no frame. Only the bytes of a long get are read later, as they leave.

mod flush;
mod origin;
mod target;

pub(super) use flush::Flushes;
pub(crate) use flush::Observer;
pub(super) use origin::Origin;
pub(super) use target::Target;

use crate::memory::Atomic;
use crate::types::slab::SlabKey;

/// Accesses that one origin may have unanswered, which bounds what its target keeps.
const MAX_UNANSWERED: usize = 256;

/// A place in a peer's region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub region: SlabKey,
    pub offset: usize,
}

/// What an origin asks of a target. Both ends number the accesses that get an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Writes the frame's payload.
    Put(Place),
    Get {
        place: Place,
        len: usize,
    },
    Atomic {
        place: Place,
        atomic: Atomic,
        fetches: bool,
    },
    /// Asks whether everything before it was carried out.
    Flush,
}

impl Access {
    fn is_answered(&self) -> bool {
        !matches!(self, Self::Put(_) | Self::Atomic { fetches: false, .. })
    }
}
