//! A messaging engine: tagged messages, streams and remote memory access, over shared memory, TCP
//! and verbs. It is the engine of rucx's Open MPI components, and needs no MPI.
//!
//! ```
//! use std::io::{Read, Write};
//!
//! let parameters = [("devices", "lo")];
//! let server = rucx::Worker::with_parameters(&parameters)?;
//! let mut listener = server.listen("127.0.0.1:0")?;
//! let port = listener.local_addr();
//!
//! let client = std::thread::spawn(move || -> std::io::Result<()> {
//!     let mut stream = rucx::Worker::with_parameters(&parameters)?.dial(port)?.stream();
//!     stream.write_all(b"hello")?;
//!     stream.finish().wait().0?;
//!     Ok(())
//! });
//!
//! let mut text = String::new();
//! listener.accept()?.stream().read_to_string(&mut text)?;
//! assert_eq!(text, "hello");
//! client.join().unwrap()?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Meet a peer | [`Worker::connect`] with its [address](Worker::address), or [`Worker::listen`] and [`Worker::dial`] |
//! | Pass messages | [`Endpoint::send`] and [`Worker::receive`] |
//! | Match by a mask, or probe | [`Tags`], [`Worker::wait_for_message`] and [`Worker::claim`] |
//! | Run a handler at a peer | [`Endpoint::send_active`] and [`Worker::set_handler`] |
//! | Pass bytes | [`Stream`] |
//! | Put, get and update memory | [`Worker::register`] or [`Worker::register_buffer`], [`Endpoint::open`] and [`RemoteRegion`] |
//! | Skip gaps in a buffer | [`Typed`] and [`Datatype`] |
//! | Learn of a lost peer | [`Endpoint::on_error`], or any operation's [`Error`] |
//! | Choose among callers | [`Caller`] |
//! | End one connection | [`Endpoint::close`] and [`Endpoint::abort`] |
//! | Wait for any of many requests | [`CompletionQueue`] |
//! | Sleep in an event loop | [`Worker::arm`], or await a [`Request`] |
//!
//! Most operations come in two forms. The plain one borrows its buffer and blocks. The one named
//! `start_…` takes the buffer and returns a [`Request`], which gives it back at the end.
//!
//! Peers trust each other, and traffic is not encrypted. A forked child must not use its parent's
//! workers.

// `link` moves frames, `proto` gives them meaning and `datatype` maps message bytes to memory. `worker`
// ties the three to a lock and a clock, and `api` makes that safe to call.

#[deny(missing_docs)]
mod api;
mod collective;
mod datatype;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod link;
mod memory;
mod proto;
#[cfg(test)]
mod simulation;
mod sys;
mod types;
mod worker;

pub use api::*;

/// The interface that rucx's own components use. It lends raw memory to the engine, and it may
/// change in any release.
#[doc(hidden)]
pub mod raw {
    pub mod collective {
        pub use crate::collective::*;
    }
    pub mod window {
        pub use crate::memory::{
            AttachError, Control, Description, ExposedRange, Exposure, Extent, FilePlace, Kernels,
            LockMode, Seat, Source, Update,
        };
        pub use crate::proto::Begun;
        pub use crate::proto::window::{Access, Action, ChannelId, Closing, Signal, WindowId};
        pub use crate::worker::Window;
    }
    pub use crate::datatype::{Array, Block, BlockMut, Buffer, CustomLayout, Plan, Shape};
    pub use crate::datatype::{Kernel, Number, Operator};
    pub use crate::link::{Device, DeviceKind};
    pub use crate::memory::{
        Atomic, AtomicOp, FdKey, MappedRange, RegionKey, SharedFd, SharedFile, WakeSocket, Width,
    };
    pub use crate::proto::snapshot::{Pending, SendState, Snapshot, UnexpectedInfo};
    pub use crate::sys::descriptors::{open_briefly, open_lasting, prepare_for_peers};
    pub use crate::sys::limits::describe;
    pub use crate::sys::lock::{ModeLock, Threading};
    pub use crate::sys::tick;
    pub use crate::types::completion::{
        Completion, CompletionHandler, Matched, Request, SendMode, Started, Status, Token, Waiter,
    };
    pub use crate::types::endpoint::Endpoint;
    pub use crate::types::envelope::{Envelope, Message, Pattern, Revocation};
    pub use crate::types::error::Error;
    pub use crate::types::observer::{Backlog, Delivery, LaneSample, Observer, Warning};
    pub use crate::types::statistics::{Choice, Protocol, Stats, Tally};
    pub use crate::worker::rehearsal::rehearse;
    pub use crate::worker::survey::Survey;
    pub use crate::worker::{
        Identity, IdleHook, ProgressThread, Region, RemoteRegion, Scope, Worker,
    };
}
