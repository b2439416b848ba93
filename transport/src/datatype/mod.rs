//! Where a message's bytes lie in memory.

mod buffer;
mod kernels;
mod plan;
mod streaming;
#[cfg(test)]
mod tests;

pub use buffer::{Block, BlockMut, Buffer, CustomLayout};
pub(crate) use kernels::copy_bytes;
pub use plan::{Plan, Shape};
pub(crate) use streaming::copy_past_cache;
