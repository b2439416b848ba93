//! The layout of the file, which does not outlive its rank.
//!
//! It consists of slots, each with two words and then JSON: the question that it answers, and the JSON's
//! length. The first slot has the open question or 0 instead, and the rank's identity.

pub const FILE_NAME: &str = "rucx-stall";
pub(super) const SLOT: usize = 8 << 10;
pub(super) const SLOTS: usize = 8;
pub const FILE_LEN: usize = SLOTS * SLOT;
pub(super) const HEADER: usize = 2 * size_of::<u64>();
