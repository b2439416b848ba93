//! Where a message's bytes lie in memory.

mod block;
mod buffer;
mod kernels;
mod plan;
mod reduction;
mod streaming;
#[cfg(test)]
mod tests;

pub(crate) use block::Destination;
pub use block::{Block, BlockMut};
pub use buffer::{Buffer, CustomLayout, MemoryKind};
pub(crate) use kernels::copy_bytes;
pub use plan::{Plan, Shape};
pub use reduction::{Kernel, Number, Operator};
pub(crate) use streaming::copy_past_cache;
