//! The layout of a rank's file. Users keep these files, so every later release must read this one.
//!
//! ```text
//! file    = header, then chunks of CHUNK bytes, the first of which holds the header
//! header  = "rucx-rep" | version: u64 | the file's length: u64
//! chunk   = records, then zeros
//! record  = subject's length: u32 | counters' length: u32 | subject as JSON, padded to 8 | counters: u64...
//! ```
//!
//! Numbers are little-endian. A record's lengths are written last, so a killed rank leaves no half
//! record. A later release may add subjects, members that have defaults, and counters at a record's end,
//! under the same version.

use serde::{Deserialize, Serialize};

use super::model::{Adapter, Awaited, CallSite, Collective, Event, Lane, Peer, Process, Traffic};

const _: () = assert!(cfg!(target_endian = "little"));

pub const FORMAT_VERSION: u64 = 1;
pub(super) const MAGIC: [u8; 8] = *b"rucx-rep";
pub(super) const WORD: usize = 8;
pub(super) const HEADER: usize = 3 * WORD;
/// A multiple of every page size.
pub(super) const CHUNK: usize = 64 << 10;

/// What a record's counters are about.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Subject {
    Process(Process),
    Sizes,
    Backlog,
    Traffic(Traffic),
    Peer(Peer),
    Lane(Lane),
    Awaited(Awaited),
    CallSite(CallSite),
    Collective(Collective),
    Adapter(Adapter),
    Event(Event),
}

pub fn file_name(rank: u32) -> String {
    format!("rank-{rank}.rucx")
}

pub fn rank_in_file_name(name: &str) -> Option<u32> {
    name.strip_prefix("rank-")?
        .strip_suffix(".rucx")?
        .parse()
        .ok()
}
