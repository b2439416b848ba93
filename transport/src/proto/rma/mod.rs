//! Remote memory access by frames.
//!
//! A target carries out one origin's accesses in the order in which they were started, so a fence
//! needs no frame. Only the bytes of a long get are read later, as they leave.

mod flush;
mod frame;
mod origin;
mod protocol;
mod target;

pub(crate) use self::flush::Observer;
pub(super) use self::frame::Frame;
pub(crate) use self::frame::{Access, Place};
pub(super) use self::protocol::Rma;
