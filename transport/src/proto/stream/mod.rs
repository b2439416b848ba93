//! Streams: one ordered run of bytes each way between two workers, with no message boundaries.
//!
//! A stream's frames form a series of their own, and have their own credit, so a stream that
//! nobody reads holds up no message. The credit is in bytes: what the reader holds, and what the
//! writer may still send, together stay within `stream_buffer`.

mod backlog;
mod reading;
mod writing;

pub(crate) use self::backlog::Chunk;
use super::peer::Peer;

/// What a writer may send before it has heard from its reader. No `stream_buffer` is smaller.
const FIRST_CREDIT: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Stream {
    reader: reading::Reader,
    writer: writing::Writer,
}

impl Stream {
    pub fn has_writes(&self) -> bool {
        !self.writer.queue.is_empty()
    }

    pub fn abandon_writes(&mut self) {
        self.writer.queue.clear();
    }
}

impl Peer {
    fn stream(&mut self) -> &mut Stream {
        self.stream.get_or_insert_default()
    }
}
