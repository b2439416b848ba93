//! The memory of windows. A target serves frames with the same code by which a neighbour works on a
//! mapping, so all paths to one location agree.

mod control;
mod exposure;
mod extent;

pub(crate) use control::UpdateGuard;
pub use control::{Control, LockMode, Seat};
pub use exposure::{AttachError, Description, ExposedRange, Exposure, FilePlace, Kernels};
pub use extent::{Extent, Source, Update};
