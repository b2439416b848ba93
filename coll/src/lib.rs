//! MPI's collectives on the engine's schedules.
//!
//! `ffi` holds the entry points. `translate` turns a call's arguments into the engine's, and the communicator's
//! sequence runs it, at once or as a `request`. `docs/collectives.md` has the design.

mod agreement;
mod arrays;
mod communicator;
mod exchange;
mod ffi;
mod operation;
mod request;
mod runtime;
mod selection;
mod short;
mod translate;

pub use ffi::CALLS;
