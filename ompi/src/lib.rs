//! The only crate that knows Open MPI's structs.
//!
//! A C shim (`shim/`) reads and writes them, or says where their hottest fields lie. `sys` is generated
//! from its headers, and the other modules wrap that in handles that are unsafe to make and safe to use.

pub mod address;
pub mod coll;
mod comm;
pub mod component;
mod datatype;
pub mod faults;
pub mod groups;
pub mod imports;
pub mod launcher;
pub mod layout;
pub mod osc;
pub mod pml;
pub mod process;
pub mod reduction;
pub mod request;
pub mod shmem;
mod sys;

pub use comm::CommHold;
pub use datatype::{Convertor, DatatypeHold, Step};
pub use sys::{Comm, CommId, Datatype};
