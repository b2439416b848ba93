//! One rank's file of a report. The rank keeps its counters in a mapping of it, so the file is
//! current however the rank ends.

mod format;
mod model;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use format::{FORMAT_VERSION, file_name, rank_in_file_name};
pub use model::*;
pub use reader::{Damage, Rank, Unreadable};
pub use writer::Writer;
