//! Long frames: where in its lines a payload is put, and by which instructions each side copies it.
//!
//! Which are fastest depends on the processor, and on whether the two cores share a cache, which a
//! hypervisor hides and may change at any time. So the writer has both sides time each pair of methods
//! now and then, and keeps the pair with the least sum. Such a frame starts with a [note](note::Note).

mod note;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub(super) use self::note::{LEAST, OVERHEAD, Report, room_for};
pub(super) use self::reader::BulkReader;
pub(super) use self::writer::{BulkWriter, Copied};
