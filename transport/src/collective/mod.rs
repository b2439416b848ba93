//! Collectives. An algorithm records one member's steps as a schedule, and an executor takes those steps over a
//! worker's messages and a host's board. A [`Sequence`] orders a group's calls. `docs/collectives.md` has the design.

mod algorithms;
mod board;
mod builder;
mod cache;
mod call;
mod common;
mod executor;
mod failure;
mod inquiry;
mod layout;
mod members;
mod notice;
mod party;
mod runner;
mod schedule;
mod sequence;
mod setup;
mod short;
mod tag;
#[cfg(test)]
mod tests;
mod transfers;
mod vote;
mod wire;

pub use algorithms::MOST_EXCHANGING;
pub use call::{Blocks, Call, Piece, Reduction, Routine, Shape, Signature};
pub use common::{Absence, Collectives};
pub use failure::{Cause, Failure};
pub use layout::Layout;
pub use members::Members;
pub use party::Party;
pub use runner::Exchange;
pub use sequence::{Blocking, Job, Sequence};
pub use short::Short;
pub use tag::{Kind, Tag};
