//! Where a message's bytes lie in memory.

mod array;
mod block;
mod buffer;
mod kernels;
mod methods;
mod plan;
mod reduction;
#[cfg(test)]
mod tests;

pub use array::Array;
pub(crate) use block::Destination;
pub use block::{Block, BlockMut};
pub use buffer::{Buffer, CustomLayout, MemoryKind};
pub(crate) use kernels::{copy, copy_bytes, copy_over};
pub(crate) use methods::{copy_by, prefetch, prefetch_to_write, with_method};
pub use plan::{Plan, Shape};
pub use reduction::{Kernel, Number, Operator};
