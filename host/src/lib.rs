//! The only crate that knows Open MPI's structs.
//!
//! A C shim for each release series (`shim/`) reads and writes them. The modules here wrap it in
//! handles that are unsafe to make and safe to use.

mod comm;
pub mod component;
mod datatype;
mod ffi;
pub mod layout;
pub mod pml;
pub mod process;
pub mod request;

pub use comm::{Comm, CommHold};
pub use datatype::{Convertor, Datatype, DatatypeHold, Step};
