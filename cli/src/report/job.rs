//! All that is known of one job. Its serialized form is the one that `--json` promises.
//!
//! Times are in seconds. Sums saturate, since a damaged file may hold any number.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;

use rucx_record::report::{Adapter, EventKind};
use serde::Serialize;

use super::matrix::Matrix;
use super::units::ratio;
use crate::symbols::Location;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Sent {
    pub messages: u64,
    pub bytes: u64,
}

impl AddAssign for Sent {
    fn add_assign(&mut self, other: Self) {
        self.messages = self.messages.saturating_add(other.messages);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl Sum for Sent {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut sum, part| {
            sum += part;
            sum
        })
    }
}

#[derive(Serialize)]
pub struct Backlog {
    pub messages: u64,
    pub bytes: u64,
    pub budget: u64,
    pub sender: Option<u32>,
    pub held_sends: u64,
}

/// A long wait with nothing moving, in which an unfinished rank was at the job's latest known moment.
#[derive(Serialize)]
pub struct Stall {
    pub time: f64,
    pub routine: Option<String>,
    /// The call site in words.
    pub text: Option<String>,
    /// The first that it waited for.
    pub rank: Option<u32>,
    /// Since the rank's start.
    #[serde(skip)]
    pub until: f64,
}

#[derive(Serialize)]
pub struct Rank {
    pub rank: u32,
    pub host: String,
    pub pid: u32,
    pub has_finished: bool,
    /// To the job's latest known moment, unless it has finished.
    pub elapsed: f64,
    pub inside: f64,
    pub outside: f64,
    pub waiting: f64,
    /// The three above, and the waits, are those of the thread that started MPI.
    pub inside_on_other_threads: f64,
    pub running: f64,
    pub preempted: f64,
    /// The other ranks' waits for this one, summed.
    pub awaited: f64,
    pub sent: Sent,
    pub backlog: Backlog,
    pub stall: Option<Stall>,
    /// The longest few of its waits, by the rank awaited, longest first.
    pub waits: Vec<Wait>,
    /// The sum of all, and not only of those.
    #[serde(skip)]
    pub all_waits: f64,
    #[serde(skip)]
    pub started: u64,
    /// In order.
    #[serde(skip)]
    pub cpus: Vec<u32>,
    #[serde(skip)]
    pub tcp_within_host: Sent,
}

impl Rank {
    pub fn inside_share(&self) -> f64 {
        ratio(self.inside, self.elapsed)
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Wait {
    pub rank: Option<u32>,
    pub time: f64,
}

/// Time that is summed over ranks.
#[derive(Clone, Default, Serialize)]
pub struct Spent {
    pub time: f64,
    pub rank_count: usize,
    /// The rank that has spent the most, and how much.
    pub longest_rank: u32,
    pub longest: f64,
}

#[derive(Serialize)]
pub struct Awaited {
    pub rank: Option<u32>,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize)]
pub struct Routine {
    pub routine: String,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize)]
pub struct CallSite {
    pub routine: String,
    /// The two places in words.
    pub text: Option<String>,
    pub place: Option<Location>,
    pub through: Option<Location>,
    pub communicators: Vec<String>,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize)]
pub struct SizeClass {
    #[serde(skip)]
    pub class: usize,
    pub from: u64,
    #[serde(flatten)]
    pub sent: Sent,
}

#[derive(Serialize)]
pub struct Link {
    pub link: String,
    pub protocol: String,
    #[serde(flatten)]
    pub sent: Sent,
    pub bytes_per_second: f64,
}

/// A lane to another host that has carried bytes in bulk.
pub struct TimedLane {
    pub rank: u32,
    pub peer: Option<u32>,
    pub bytes: f64,
    pub time: f64,
    pub congested: f64,
    pub has_retransmitted: bool,
}

impl TimedLane {
    pub fn rate(&self) -> f64 {
        ratio(self.bytes, self.time)
    }
}

/// The lanes that leave one host by one device.
#[derive(Default, Serialize)]
pub struct Device {
    pub host: String,
    pub link: String,
    pub device: String,
    pub lanes: u64,
    pub bytes: u64,
    /// Over the whole job.
    pub bytes_per_second: f64,
    pub timed_bytes: u64,
    pub timed: f64,
    /// Of one lane, while it carried bytes in bulk.
    pub timed_bytes_per_second: Option<f64>,
    /// That of the lane with the most.
    pub congested: f64,
    pub retransmitted_bytes: u64,
    /// In the order of their ranks.
    #[serde(skip)]
    pub timed_lanes: Vec<TimedLane>,
}

#[derive(Default, Serialize)]
pub struct Host {
    pub adapters: Vec<Adapter>,
    /// By the receiver's host.
    #[serde(skip)]
    pub tcp_to: BTreeMap<String, Sent>,
}

#[derive(Default, Serialize)]
pub struct Collective {
    pub name: String,
    pub calls: u64,
    pub shared_memory_calls: u64,
    pub bytes: u64,
}

/// Events that differ only in their numbers. `text` and `at` are the earliest one's.
#[derive(Serialize)]
pub struct Events {
    pub kind: EventKind,
    pub text: String,
    pub at: f64,
    pub count: usize,
    pub ranks: Vec<u32>,
}

/// One event, and the rank that saw it.
pub struct Incident {
    pub kind: EventKind,
    pub at: f64,
    pub text: String,
    pub rank: u32,
    pub peer: Option<u32>,
    pub device: Option<String>,
}

/// Ranks and sizes are in their order, events have the gravest kind first and then go by time, and
/// the other lists have the largest first.
#[derive(Default, Serialize)]
pub struct Job {
    pub name: String,
    pub programs: Vec<String>,
    pub rucx_version: String,
    /// The number of ranks, with a file or without.
    pub size: u32,
    pub started: String,
    pub elapsed: f64,
    pub hosts: BTreeMap<String, Host>,
    pub ranks: Vec<Rank>,
    pub awaited: Vec<Awaited>,
    pub routines: Vec<Routine>,
    pub call_sites: Vec<CallSite>,
    pub sizes: Vec<SizeClass>,
    pub links: Vec<Link>,
    pub devices: Vec<Device>,
    pub collectives: Vec<Collective>,
    pub events: Vec<Events>,
    /// By time.
    #[serde(skip)]
    pub incidents: Vec<Incident>,
    pub matrix: Matrix,
}

impl Job {
    pub fn rank(&self, rank: u32) -> Option<&Rank> {
        let index = self.ranks.binary_search_by_key(&rank, |known| known.rank);
        Some(&self.ranks[index.ok()?])
    }

    pub fn host_of(&self, rank: Option<u32>) -> Option<&str> {
        Some(&self.rank(rank?)?.host)
    }

    pub fn adapter_of(&self, device: &Device) -> Option<&Adapter> {
        let mut adapters = self.hosts.get(&device.host)?.adapters.iter();
        adapters.find(|adapter| adapter.link == device.link && adapter.device == device.device)
    }

    pub fn incidents_of(&self, kind: EventKind) -> impl Iterator<Item = &Incident> {
        (self.incidents.iter()).filter(move |incident| incident.kind == kind)
    }

    pub fn has_all_ranks(&self) -> bool {
        self.ranks.len() >= self.size as usize
    }

    /// What routines and call sites are shares of, since they cover all threads.
    pub fn thread_time(&self) -> f64 {
        let others = self.ranks.iter().map(|rank| rank.inside_on_other_threads);
        self.rank_time() + others.sum::<f64>()
    }

    /// The sum over the ranks.
    fn rank_time(&self) -> f64 {
        self.ranks.iter().map(|rank| rank.elapsed).sum()
    }

    pub fn inside_share(&self) -> f64 {
        let inside = self.ranks.iter().map(|rank| rank.inside).sum();
        ratio(inside, self.rank_time())
    }
}

/// In bytes per second, if the adapter is hardware: other devices claim speeds that mean little.
pub fn hardware_speed(adapter: &Adapter) -> Option<f64> {
    let bits = (adapter.bits_per_second).filter(|&bits| adapter.is_hardware && bits > 0)?;
    Some(bits as f64 / 8.0)
}
