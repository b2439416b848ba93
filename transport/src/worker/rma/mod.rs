//! Remote memory access: direct where the region is mapped, and otherwise by RDMA or by frames.
//!
//! An owner registers a [`Region`] and publishes its key. A peer opens that as a [`RemoteRegion`] in a
//! [`Scope`], which completes and orders the accesses.

mod observers;
mod region;
mod remote;
mod scope;
#[cfg(test)]
mod tests;

pub use region::Region;
pub use remote::RemoteRegion;
pub use scope::Scope;
