//! Frames on a link that moves plain bytes.

mod format;
mod inbound;
mod outbound;

pub(crate) use format::MAX_FRAME;
pub(crate) use inbound::{Inbound, Stop, Turn};
pub(super) use outbound::Outbound;
