//! This PE's own symmetric memory.

pub mod fork;
pub mod heap;
mod pause;
pub mod statics;
