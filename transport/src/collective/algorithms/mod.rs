//! The algorithms. Each is a pure function of a call's shape and its setting, which records one member's steps.

mod allgather;
mod alltoall;
mod broadcast;
mod gather;
mod group;
mod level;
mod pairwise;
mod reduce;
mod reduce_scatter;
mod scan;
mod select;
mod setting;
mod tree;

pub use pairwise::MOST_EXCHANGING;
pub use scan::scan_grouping;
pub use select::{schedule, within_host};
pub use setting::Setting;
