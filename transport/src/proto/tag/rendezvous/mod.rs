//! Messages whose bytes stay with their sender until a receive has matched.
//!
//! The sender announces one with an RTS, and the receiver answers with a CTS. The bytes then go as
//! frames, so that both cores copy, or straight between the two buffers: by cross-memory attach,
//! for which the two sides share the message, or by the receiver's RDMA read. What a direct copy
//! fails to move goes as frames.

mod chooser;
mod direct;
mod pull;
mod push;

pub(super) use self::direct::Direct;
pub(crate) use self::direct::MOST_STALL_CHECKS;
pub(in crate::proto) use self::pull::Pulls;
pub(super) use self::push::Pushes;
