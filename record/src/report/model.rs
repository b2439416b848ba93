//! What a rank records: subjects, and the counters of each.
//!
//! A rank holds the counters as atomics, and a reader gets numbers. Times are in nanoseconds, and ranks are
//! those of `MPI_COMM_WORLD`.

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

use crate::site::Site;

/// Class 0 holds the empty messages, and class `n` those from `2^(n-1)` bytes to below twice that.
pub const SIZE_CLASSES: usize = 48;

pub fn size_class(bytes: usize) -> usize {
    ((usize::BITS - bytes.leading_zeros()) as usize).min(SIZE_CLASSES - 1)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// The launcher's name for the job.
    pub job: String,
    pub rank: u32,
    pub ranks: u32,
    pub host: String,
    pub pid: u32,
    pub program: String,
    /// rucx's.
    pub version: String,
    /// Since 1970, by its host's clock.
    pub started: u64,
    /// The processors that it may run on.
    pub cpus: Vec<u32>,
    /// Whether `MPI_Comm_spawn` has started its job.
    pub is_spawned: bool,
}

/// The counters of a [`Process`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Times<C = u64> {
    /// From its start to its end, or else to its last call that was timed.
    pub elapsed: C,
    /// Inside communication, on the thread that started MPI. A thread that only listens would hide all else.
    pub inside: C,
    /// The part of `inside` that was spent in waits of more than a few microseconds.
    pub waiting: C,
    /// How long the thread that started MPI has run, and how long it could have run but for other threads.
    pub running: C,
    pub preempted: C,
    /// 1 once it has finalized.
    pub has_finished: C,
    /// Inside communication on all other threads together. It has call sites, but no awaited ranks.
    pub inside_on_other_threads: C,
    /// The latest spell in which the thread that started MPI waited with nothing moving.
    pub idle_since: C,
    pub idle_until: C,
    /// One more than the place among the call sites of that thread's latest long wait, or 0.
    pub idle_site: C,
    /// One more than the first rank that it waited for, or 0.
    pub idle_rank: C,
}

/// Of what was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Tally<C = u64> {
    pub messages: C,
    pub bytes: C,
}

/// Messages that had arrived before their receives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Backlog<C = u64> {
    /// The most at one time.
    pub messages: C,
    /// The most that their payloads have taken of `budget` at one time.
    pub bytes: C,
    pub budget: C,
    /// One more than the rank whose message last raised a peak, or 0.
    pub sender: C,
    /// This rank's own sends that had to wait for their receives, since the receiver had no room for them.
    pub held_sends: C,
}

/// Has a [`Tally`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Traffic {
    /// `self`, `shm`, `tcp` or `verbs`.
    pub link: String,
    /// Its name in the statistics.
    pub protocol: String,
}

/// Has a [`Tally`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// `None` for a process of another job.
    pub rank: Option<u32>,
    /// That of the first message.
    pub link: String,
}

/// One connection to a peer, over TCP or verbs. It has a [`Flow`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    pub rank: Option<u32>,
    pub link: String,
    /// This end of it, such as `eth0`.
    pub device: String,
}

/// What has left on a lane. Only TCP's lanes are timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Flow<C = u64> {
    pub bytes: C,
    /// Those of `bytes` that left in bulk, and how long they were under way while the receiver had room.
    pub timed_bytes: C,
    pub timed: C,
    /// For how long bytes queued up because the network did not take them.
    pub congested: C,
    pub retransmitted_bytes: C,
}

/// Has a [`Span`]: the rank's waits for another. A wait for several is divided among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Awaited {
    /// `None` if the wait named no rank of the job, as a receive from any source does not.
    pub rank: Option<u32>,
}

/// Has a [`Span`]: the time inside communication there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallSite {
    pub site: Site,
    /// Known for long waits only, so a site may have records with it and without.
    pub communicator: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Span<C = u64> {
    pub time: C,
}

/// Has [`Calls`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collective {
    /// Such as `allreduce`.
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Calls<C = u64> {
    pub calls: C,
    /// Those made on shared memory, whose bytes count for no link or peer.
    pub shared_memory_calls: C,
    pub bytes: C,
}

/// A network device that is up, whether or not the job uses it. Loopback is left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adapter {
    /// `tcp` or `verbs`.
    pub link: String,
    /// As in a [`Lane`].
    pub device: String,
    /// Otherwise it is a bridge, a tunnel or the like, whose speed means nothing.
    pub is_hardware: bool,
    pub bits_per_second: Option<u64>,
    /// The setting or fault that keeps rucx from it, if one does.
    pub exclusion: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// A slower way has taken the place of one that was denied.
    Fallback,
    /// A lane has failed, and the others carry its traffic.
    Failover,
    /// A peer could no longer be reached.
    Loss,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    /// Since the rank's start.
    pub at: u64,
    pub text: String,
    /// The peer that was lost, or that the failed lane led to.
    pub peer: Option<u32>,
    /// This end of the failed lane.
    pub device: Option<String>,
}
