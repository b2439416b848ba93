//! Collectives. An algorithm is a [`Schedule`], and the one [`Executor`] runs any of them over a
//! worker's tagged messages. `docs/extending.md` tells how to add one.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod broadcast;
mod direct_allreduce;
mod executor;
#[cfg(test)]
mod model;
mod schedule;
#[cfg(test)]
mod tests;

pub use allgather::Allgather;
pub use allreduce::Allreduce;
pub use alltoall::{Alltoall, Blocks};
pub use barrier::Barrier;
pub use broadcast::Broadcast;
pub use direct_allreduce::DirectAllreduce;
pub use executor::{Buffers, Channel, Executor, Failure, Workspace};
pub use schedule::{Member, Schedule};
