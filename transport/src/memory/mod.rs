//! Memory that peers may access: directly where they can map it, and otherwise by frames.

mod handout;
mod region;
mod shared;
pub(crate) mod stillness;
mod wake;
mod window;

pub(crate) use handout::claim;
pub use handout::{Handout, Ticket};
pub use region::{Region, RegionKey, RemoteRegion};
pub use shared::SharedFile;
pub(crate) use shared::{SharedMemory, sealed_file};
pub use wake::WakeSocket;
pub use window::{Atomic, AtomicOp, Width, Window};
