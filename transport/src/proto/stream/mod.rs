//! Streams: one ordered run of bytes each way between two workers, with no message boundaries.
//!
//! A stream's frames form a series of their own, and have their own credit, so a stream that
//! nobody reads holds up no message. The credit is in bytes: what the reader holds, and what the
//! writer may still send, together stay within `stream_buffer`.

mod backlog;
mod frame;
mod protocol;
mod reading;
mod writing;

pub(crate) use self::backlog::Chunk;
pub(super) use self::frame::Frame;
pub(super) use self::protocol::Stream;
pub(super) use self::reading::{LoneRead, ReadEnd};
