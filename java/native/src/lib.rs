//! The native half of the jar: the methods of `org.openucx.jucx.ucp.Native`, over the safe library.
//!
//! Java does the bookkeeping, so that a short message costs no call into the JVM. It keeps these
//! promises, on which every `unsafe` block here rests:
//!
//! - A pointer to a [`host::Host`] is used only under its worker's lock, and never after `freeWorker`.
//! - The memory of an operation stays valid until an event has reported its end, and that of a region
//!   until it is withdrawn. For a `ByteBuffer` the jar sees to that, and for a raw address the program.
//!
//! Everything else that Java names lies in a [`table::Table`], where a stale handle is an error.

mod active;
mod board;
mod boundary;
mod config;
mod connections;
mod events;
mod exports;
mod failure;
mod host;
mod leftovers;
mod memory;
mod operations;
mod requests;
mod session;
mod table;
