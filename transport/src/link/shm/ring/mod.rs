//! A ring of frames with one writer and one reader. All ordering between processes is here.
//!
//! A frame starts on a cache line, with a head word of `stamp:32 length:32`. The stamp is the
//! frame's position, so the reader polls the very line that brings a short frame, and nothing is
//! cleared after use. A frame never wraps; a filler skips the end of the ring instead.
//!
//! A long frame may come in parts, so that both sides copy at once. Its head is then stored after each,
//! with the length so far. It may also lie in a [cell](super::cell), with only its head in the ring.

mod format;
#[cfg(test)]
mod model;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub(super) use self::format::{Cell, HEAD, LINE, Memory, READ_AHEAD, lines_for};
pub(super) use self::reader::{Popped, Reader};
pub(super) use self::writer::Writer;
