//! What rucx's adapters to Open MPI share.

mod context;

pub use context::Context;
