//! The board: shared memory on which the members of a host post bytes for each other.
//!
//! Each member has a seat, which only it writes. All count the same slots, and in each slot a member may make
//! one post, which any number of others read where it lies.

mod format;
mod mapping;
#[cfg(test)]
mod model;
mod protocol;

pub use format::{BESIDE_HEADER, footprint};
pub use mapping::Mapping;
pub use protocol::{Board, Unready};
