//! Memory that peers may access: directly where they can map it, and otherwise by frames.

mod handout;
mod region;
mod shared;
mod window;

pub use handout::Handout;
pub(crate) use handout::claim;
pub use region::{Region, RegionKey, RemoteRegion};
pub use shared::SharedMemory;
pub(crate) use shared::sealed_file;
pub use window::{Atomic, AtomicOp, Width, Window};
