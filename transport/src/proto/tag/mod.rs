//! Tagged messages: matching, and the eager and rendezvous protocols.

mod burst;
mod frame;
mod matching;
mod posted;
mod protocol;
mod receiver;
mod rendezvous;
mod sender;
mod unexpected;

pub(super) use self::frame::Frame;
pub(crate) use self::protocol::Options;
pub(super) use self::protocol::Tag;
pub(crate) use self::rendezvous::MOST_STALL_CHECKS;
pub(super) use self::sender::{observe_short, try_send, try_send_tiny, try_send_to_ring};
pub(super) use self::unexpected::UnexpectedMessages;
