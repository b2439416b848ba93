//! MPI's windows on the engine. `docs/windows.md` has the design.
//!
//! `ffi` holds the entry points. An access finds its `peer`, which an epoch has `admitted`, and is then
//! loads and stores on a mapping or a command on the engine's channel.

mod access;
mod active;
mod admission;
mod completion;
mod creation;
mod dynamic;
mod epochs;
mod fault;
mod ffi;
mod hints;
mod lock_order;
mod memory;
mod operands;
mod passive;
mod peer;
mod reach;
mod request;
mod service;
mod statistics;
mod updates;
mod window;

pub use ffi::CALLS;
