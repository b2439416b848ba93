//! Each frame follows its length, as 32 little-endian bits.

use crate::link::FRAME_HEAD;

pub(super) const PREFIX: usize = size_of::<u32>();

/// A mebibyte of payload, and its headers.
pub(crate) const MAX_FRAME: usize = (1 << 20) + FRAME_HEAD;
