//! This PE's own symmetric memory.
//!
//! What peers on the host can map lies in one file, the `backing`. The heap is there from the start.
//! Static data stays the program's private memory, except for the pages that peers ask for.

pub mod atfork;
pub mod backing;
pub mod control;
pub mod executable;
mod fork;
pub mod heap;
pub mod interposed;
mod maps;
pub mod pages;
pub mod segments;
pub mod sharing;
mod threads;
