//! What the adapters that serve MPI calls share: buffers, the names of communicators, and the wait.

pub mod buffer;
mod convertor;
mod directory;
mod explain;
mod wait;

pub use directory::{Directory, Names, rank as name_of_rank};
pub(crate) use explain::Explanation;
pub use explain::{Awaited, WindowWait, dump};
pub use wait::Needs;
pub(crate) use wait::{MpiWait, OtherTraffic};
