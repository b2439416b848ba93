//! Takes a sequence's calls to their ends, one at a time.
//!
//! A call is one schedule, or one for each batch of a very long vector. Before those the members may set up a
//! board, or agree on the width of an element.

mod advancing;
mod beginning;
mod exchange;
mod state;
mod trouble;

pub use self::exchange::Exchange;
pub use self::state::{Poll, Runner};
