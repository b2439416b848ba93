//! Frames on a link that moves plain bytes. Each follows its length, as 32 little-endian bits.

mod inbound;
mod outbound;

pub(crate) use inbound::{Inbound, Stop, Turn};
pub(super) use outbound::Outbound;

const PREFIX: usize = size_of::<u32>();
/// A mebibyte of payload, and its headers.
pub(crate) const MAX_FRAME: usize = (1 << 20) + super::FRAME_HEAD;
