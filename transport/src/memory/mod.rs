//! Memory that peers may access: the keys that name it, and access to it where it can be mapped.

mod fd_server;
mod mapped_range;
mod region_key;
mod remote_key;
mod shared;
pub(crate) mod stillness;
mod wake;
mod window;

pub(crate) use fd_server::FdServer;
pub use fd_server::{FdKey, SharedFd};
pub use mapped_range::{Atomic, AtomicOp, MappedRange, Width};
pub use region_key::RegionKey;
pub(crate) use remote_key::{MemoryHandle, RemoteKey};
pub use shared::SharedFile;
pub(crate) use shared::SharedMemory;
pub use wake::WakeSocket;
pub(crate) use window::UpdateGuard;
pub use window::{
    AttachError, Control, Description, ExposedRange, Exposure, Extent, FilePlace, Kernels,
    LockMode, Seat, Source, Update,
};
