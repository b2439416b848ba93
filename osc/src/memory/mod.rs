//! Memory that the peers on a host can map: that of `MPI_Alloc_mem`, and that of allocated windows.

mod allocation;
mod arena;
mod fork;
mod free_list;
mod mappings;
mod program;

pub use allocation::{Allocation, can_share, place_of, stop_sharing};
pub use mappings::Mapping;
pub use program::{alloc_mem, free_mem};
