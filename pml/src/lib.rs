//! MPI point-to-point on the rucx engine.
//!
//! `ffi` holds the entry points, which only convert and delegate. Under MPI_THREAD_MULTIPLE any of
//! them may run on any thread; otherwise Open MPI lets one run at a time, and nothing is locked.

mod buffered;
mod communicators;
mod contexts;
mod faults;
mod ffi;
mod instance;
mod matched;
mod receive;
mod request;
mod selection;
mod send;
mod status;
mod unreceived;
mod wait;

pub use ffi::component::{finalize, init, open};
