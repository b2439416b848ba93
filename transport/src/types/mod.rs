//! The vocabulary that every part of the engine shares.

pub(crate) mod address;
pub(crate) mod completion;
pub(crate) mod endpoint;
pub(crate) mod envelope;
pub(crate) mod error;
pub(crate) mod slab;
pub(crate) mod statistics;
