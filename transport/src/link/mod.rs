//! Links move frames between workers, and know nothing of what the frames mean.
//!
//! `traits` says what they do, and `set` chooses among them.

mod bootstrap;
mod claim;
mod clock;
#[cfg(test)]
mod conformance;
mod device;
mod inbox;
mod lane;
mod loopback;
mod set;
mod shm;
#[cfg(test)]
pub(crate) mod sim;
pub(crate) mod stream;
pub(crate) mod tcp;
mod traits;
#[cfg(feature = "verbs")]
mod verbs;
/// The library describes the link in every build.
#[cfg(not(feature = "verbs"))]
mod verbs {
    pub(super) mod route;
}

pub(crate) use claim::{CLAIM_SLOTS, ClaimTable, End, Share};
pub use device::{Device, DeviceKind};
pub(crate) use inbox::{Burst, FRAME_HEAD, FULL_ROUND, Flow, Inbox};
pub(crate) use lane::{
    Attributes, Class, Full, Lane, LaneState, LaneStatus, Marks, Route, SingleCopy,
};
pub(crate) use set::{LinkSet, attributes, query};
pub(crate) use traits::{
    Buffered, ConnectError, Denied, DirectCopy, Link, Links, Local, Purpose, Rdma, Side,
    TINY_FRAME, Transfer,
};
