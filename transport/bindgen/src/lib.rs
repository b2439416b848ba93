//! rdma-sys asks for bindgen 0.59, which panics on the names that clang 16 and newer give to
//! anonymous types. The workspace puts this crate in its place.

pub use current::*;
