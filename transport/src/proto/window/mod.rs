//! Windows: memory that origins access in any layout, under a lock that the target keeps for them.
//!
//! A channel joins two workers in one window. Its requests are carried out in order and answered in
//! order, so an answer needs no number. Short accesses share a frame, and a lock, an unlock and the
//! question whether all is done are flags on the frames of the accesses. Requests that wait for the lock
//! are kept at the target, and hold up no other channel.

mod arrivals;
mod bytes;
mod calls;
mod direct;
mod frame;
mod locks;
mod origin;
mod protocol;
mod ready;
mod replies;
mod results;
mod sending;
mod shortcuts;
mod state;
mod target;

pub(super) use self::frame::Frame;
pub use self::frame::{Action, Signal, WindowId};
pub use self::origin::{Access, Closing};
pub(super) use self::protocol::Windows;
pub use self::state::ChannelId;
