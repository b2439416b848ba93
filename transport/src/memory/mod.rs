//! Memory that peers may access: directly where they can map it, and otherwise by frames.

mod fd_server;
mod mapped_range;
mod region;
mod remote_key;
mod shared;
pub(crate) mod stillness;
mod wake;

pub(crate) use fd_server::claim;
pub use fd_server::{FdKey, FdServer};
pub use mapped_range::{Atomic, AtomicOp, MappedRange, Width};
pub use region::{Region, RegionKey, RemoteRegion};
pub(crate) use remote_key::{MemoryHandle, RemoteKey};
pub use shared::SharedFile;
pub(crate) use shared::SharedMemory;
pub use wake::WakeSocket;
