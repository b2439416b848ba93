//! A messaging engine with tag matching and remote memory access over shared memory and TCP.
//!
//! The engine knows nothing of Open MPI. `link` moves frames, `proto` gives them meaning and
//! `layout` maps message bytes to memory; a worker ties the three to a lock and a clock.

mod address;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod layout;
mod link;
mod lock;
mod memory;
mod message;
mod proto;
mod request;
#[cfg(test)]
mod simulation;
mod slab;
mod stats;
mod system;
mod wait;
mod worker;

/// The interface that rucx's own components use. It lends raw memory to the engine, and it may
/// change in any release.
#[doc(hidden)]
pub mod raw {
    pub use crate::address::Endpoint;
    pub use crate::error::Error;
    pub use crate::layout::{Block, Buffer, CustomLayout, Plan, Shape};
    pub use crate::lock::{ModeLock, Threading};
    pub use crate::memory::{
        Atomic, AtomicOp, Handout, Region, RegionKey, RemoteRegion, SharedMemory, Width, Window,
    };
    pub use crate::message::{Bar, Envelope, Message, Pattern};
    pub use crate::request::{Matched, Reporter, Request, SendMode, Started, Status, Token};
    pub use crate::stats::Stats;
    pub use crate::wait::{Backoff, Pause};
    pub use crate::worker::{Helper, Identity, Worker};
}
