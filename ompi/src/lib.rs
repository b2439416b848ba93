//! The only crate that knows Open MPI's structs.
//!
//! A C shim for each release series (`shim/`) reads and writes them, or says where their
//! hottest fields lie. The modules here wrap both in handles that are unsafe to make and safe to use.

pub mod address;
pub mod coll;
mod comm;
pub mod component;
mod datatype;
pub mod faults;
mod ffi;
mod fields;
pub mod groups;
pub mod imports;
pub mod launcher;
pub mod layout;
pub mod pml;
pub mod process;
pub mod request;
pub mod shmem;

pub use comm::{Comm, CommHold};
pub use datatype::{Convertor, Datatype, DatatypeHold, Step};
