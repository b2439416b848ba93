//! Adding the ranks' files up to a [`Job`], so that only one file is in memory at a time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use rucx_record::report::{self, EventKind, Flow, SIZE_CLASSES, Span, Tally, Times};

use super::job::*;
use super::matrix::Matrix;
use super::sites::Sites;
use super::spent;
use super::units::{date, ratio};

/// Enough for the neighbours of a stencil or the partners of a tree, which a chain of waits follows.
const KEPT_WAITS: usize = 32;
/// In seconds. A shorter wait is one that any job may be caught in.
const STALL_TIME: f64 = 1.0;
/// In seconds. Ranks note the time only now and then, and are not killed at once.
const STALL_SLACK: f64 = 0.5;

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn sent(tally: Tally) -> Sent {
    let Tally { messages, bytes } = tally;
    Sent { messages, bytes }
}

fn add(sum: &mut u64, part: u64) {
    *sum = sum.saturating_add(part);
}

/// `text` without the ranks, sizes and addresses by which like events differ. `eth0` is not `eth1`.
fn pattern(text: &str) -> String {
    let words = text.split(|character: char| !character.is_alphanumeric());
    let is_name = |word: &&str| word.starts_with(char::is_alphabetic);
    words.filter(is_name).collect::<Vec<_>>().join(" ")
}

/// The sums of the flows, by peer.
fn flows_by_peer(mut flows: Vec<(Option<u32>, Flow)>) -> Vec<(Option<u32>, Flow)> {
    flows.sort_by_key(|&(peer, _)| peer);
    flows.dedup_by(|(peer, flow), (earlier, sum)| {
        let is_same = peer.is_some() && peer == earlier;
        if is_same {
            add(&mut sum.bytes, flow.bytes);
            add(&mut sum.timed_bytes, flow.timed_bytes);
            add(&mut sum.timed, flow.timed);
            add(&mut sum.congested, flow.congested);
            add(&mut sum.retransmitted_bytes, flow.retransmitted_bytes);
        }
        is_same
    });
    flows
}

pub struct Fold<'a> {
    job: Job,
    /// By rank, also for the files that are still to come.
    hosts: &'a HashMap<u32, String>,
    awaited: BTreeMap<Option<u32>, Spent>,
    sites: Sites,
    sizes: [Sent; SIZE_CLASSES],
    links: BTreeMap<report::Traffic, Sent>,
    /// By host, link and device.
    devices: BTreeMap<[String; 3], Device>,
    collectives: BTreeMap<String, Collective>,
    events: BTreeMap<(EventKind, String), Events>,
}

impl<'a> Fold<'a> {
    pub fn new(name: String, size: u32, hosts: &'a HashMap<u32, String>) -> Self {
        Self {
            job: Job {
                name,
                size,
                matrix: Matrix::new(size),
                ..Job::default()
            },
            hosts,
            awaited: BTreeMap::new(),
            sites: Sites::default(),
            sizes: [Sent::default(); SIZE_CLASSES],
            links: BTreeMap::new(),
            devices: BTreeMap::new(),
            collectives: BTreeMap::new(),
            events: BTreeMap::new(),
        }
    }

    /// `None` in place of a rank that the job cannot have.
    fn known(&self, rank: Option<u32>) -> Option<u32> {
        rank.filter(|&rank| rank < self.job.size)
    }

    /// The rank of a counter that holds one more than it, or 0.
    fn one_below(&self, counter: u64) -> Option<u32> {
        self.known(counter.checked_sub(1)?.try_into().ok())
    }

    /// Whether it lasts to the job's end is known only once all files are read.
    fn stall(&mut self, times: &Times, sites: &[(report::CallSite, Span)]) -> Option<Stall> {
        let time = seconds(times.idle_until.saturating_sub(times.idle_since));
        if times.has_finished != 0 || time < STALL_TIME {
            return None;
        }
        let site = (times.idle_site.checked_sub(1))
            .and_then(|index| Some(&sites.get(usize::try_from(index).ok()?)?.0.site));
        Some(Stall {
            time,
            routine: site.map(|site| site.routine.clone()),
            text: site.and_then(|site| self.sites.describe(site)),
            rank: self.one_below(times.idle_rank),
            until: seconds(times.idle_until),
        })
    }

    /// The files must come in the order of their ranks.
    pub fn add(&mut self, file: report::Rank) {
        let (mut process, times, backlog) = (file.process, file.times, file.backlog);
        process.cpus.sort_unstable();
        process.cpus.dedup();
        let inside = times.inside.min(times.elapsed);
        let mut rank = Rank {
            rank: process.rank,
            host: process.host,
            pid: process.pid,
            has_finished: times.has_finished != 0,
            elapsed: seconds(times.elapsed),
            inside: seconds(inside),
            outside: 0.0,
            waiting: seconds(times.waiting.min(inside)),
            inside_on_other_threads: seconds(times.inside_on_other_threads),
            running: seconds(times.running),
            preempted: seconds(times.preempted.min(times.elapsed)),
            awaited: 0.0,
            sent: file.traffic.iter().map(|&(_, tally)| sent(tally)).sum(),
            backlog: Backlog {
                messages: backlog.messages,
                bytes: backlog.bytes,
                budget: backlog.budget,
                sender: self.one_below(backlog.sender),
                held_sends: backlog.held_sends,
            },
            stall: self.stall(&times, &file.call_sites),
            waits: Vec::new(),
            all_waits: 0.0,
            started: process.started,
            cpus: process.cpus,
            tcp_within_host: Sent::default(),
        };
        self.job.programs.push(process.program);
        self.job.rucx_version = process.version;
        let host = self.job.hosts.entry(rank.host.clone()).or_default();
        if host.adapters.is_empty() {
            host.adapters = file.adapters;
        }
        self.add_waits(&mut rank, &file.awaited);
        self.add_peers(&mut rank, &file.peers);
        self.add_lanes(&rank, &file.lanes);
        for (site, span) in file.call_sites.into_iter().filter(|site| site.1.time > 0) {
            self.sites.add(rank.rank, site, seconds(span.time));
        }
        for (sum, tally) in self.sizes.iter_mut().zip(file.sizes) {
            *sum += sent(tally);
        }
        for (traffic, tally) in file.traffic {
            *self.links.entry(traffic).or_default() += sent(tally);
        }
        for (collective, calls) in file.collectives {
            let sum = self.collectives.entry(collective.name).or_default();
            add(&mut sum.calls, calls.calls);
            add(&mut sum.shared_memory_calls, calls.shared_memory_calls);
            add(&mut sum.bytes, calls.bytes);
        }
        for event in file.events {
            self.add_event(rank.rank, event);
        }
        self.job.ranks.push(rank);
    }

    fn add_waits(&mut self, rank: &mut Rank, awaited: &[(report::Awaited, Span)]) {
        let mut times: BTreeMap<_, f64> = BTreeMap::new();
        for (awaited, span) in awaited {
            // A thread that waits for another of its own rank says nothing about the rest.
            if span.time > 0 && awaited.rank != Some(rank.rank) {
                *times.entry(self.known(awaited.rank)).or_default() += seconds(span.time);
            }
        }
        for (peer, time) in times {
            spent::count(self.awaited.entry(peer).or_default(), rank.rank, time);
            rank.all_waits += time;
            rank.waits.push(Wait { rank: peer, time });
        }
        rank.waits.sort_by(|a, b| b.time.total_cmp(&a.time));
        rank.waits.truncate(KEPT_WAITS);
        rank.waits.shrink_to_fit();
    }

    fn add_peers(&mut self, rank: &mut Rank, peers: &[(report::Peer, Tally)]) {
        let mut tcp_to: BTreeMap<&str, Sent> = BTreeMap::new();
        for (peer, tally) in peers {
            let Some(receiver) = self.known(peer.rank) else {
                continue;
            };
            self.job.matrix.add(rank.rank, receiver, tally.bytes);
            if let Some(host) = self.hosts.get(&receiver).filter(|_| peer.link == "tcp") {
                *tcp_to.entry(host).or_default() += sent(*tally);
            }
        }
        rank.tcp_within_host = tcp_to.remove(&*rank.host).unwrap_or_default();
        let host = self.job.hosts.entry(rank.host.clone()).or_default();
        for (receiver, sent) in tcp_to {
            *host.tcp_to.entry(receiver.into()).or_default() += sent;
        }
    }

    fn add_lanes(&mut self, rank: &Rank, lanes: &[(report::Lane, Flow)]) {
        let mut by_device: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (lane, flow) in lanes {
            let flows = by_device.entry((&lane.link, &lane.device)).or_default();
            flows.push((self.known(lane.rank), *flow));
        }
        for ((link, name), flows) in by_device {
            let key = [&rank.host, link, name].map(String::clone);
            let device = self.devices.entry(key).or_default();
            for (peer, flow) in flows_by_peer(flows) {
                device.lanes += 1;
                add(&mut device.bytes, flow.bytes);
                add(&mut device.timed_bytes, flow.timed_bytes);
                add(&mut device.retransmitted_bytes, flow.retransmitted_bytes);
                device.timed += seconds(flow.timed);
                device.congested = device.congested.max(seconds(flow.congested));
                let peers_host = peer.and_then(|peer| self.hosts.get(&peer));
                if flow.timed > 0 && peers_host != Some(&rank.host) && name != "lo" {
                    device.timed_lanes.push(TimedLane {
                        rank: rank.rank,
                        peer,
                        bytes: flow.timed_bytes as f64,
                        time: seconds(flow.timed),
                        congested: seconds(flow.congested),
                        has_retransmitted: flow.retransmitted_bytes > 0,
                    });
                }
            }
        }
    }

    fn add_event(&mut self, rank: u32, event: report::Event) {
        self.job.incidents.push(Incident {
            kind: event.kind,
            at: seconds(event.at),
            text: event.text.clone(),
            rank,
            peer: self.known(event.peer),
            device: event.device,
        });
        let like = self.events.entry((event.kind, pattern(&event.text)));
        let events = like.or_insert(Events {
            kind: event.kind,
            text: String::new(),
            at: f64::INFINITY,
            count: 0,
            ranks: Vec::new(),
        });
        if seconds(event.at) < events.at {
            (events.at, events.text) = (seconds(event.at), event.text);
        }
        events.count += 1;
        if events.ranks.last() != Some(&rank) {
            events.ranks.push(rank);
        }
    }

    pub fn finish(self) -> Job {
        let mut job = self.job;
        set_elapsed(&mut job);
        let elapsed = job.elapsed;
        job.started = date(job.ranks.iter().map(|rank| rank.started).min().unwrap_or(0));
        job.programs.sort();
        job.programs.dedup();
        for rank in &mut job.ranks {
            (rank.stall).take_if(|stall| rank.elapsed - stall.until > STALL_SLACK);
            rank.awaited = (self.awaited.get(&Some(rank.rank))).map_or(0.0, |spent| spent.time);
        }
        job.awaited = (self.awaited.into_iter())
            .map(|(rank, spent)| Awaited { rank, spent })
            .collect();
        (job.awaited).sort_by(|a, b| b.spent.time.total_cmp(&a.spent.time));
        (job.routines, job.call_sites) = self.sites.finish();
        job.sizes = (self.sizes.into_iter().enumerate())
            .filter(|(_, sent)| sent.messages > 0)
            .map(|(class, sent)| SizeClass {
                class,
                from: (1 << class) / 2,
                sent,
            })
            .collect();
        job.links = (self.links.into_iter())
            .filter(|(_, sent)| sent.messages > 0 || sent.bytes > 0)
            .map(|(traffic, sent)| Link {
                link: traffic.link,
                protocol: traffic.protocol,
                sent,
                bytes_per_second: ratio(sent.bytes as f64, elapsed),
            })
            .collect();
        job.links.sort_by_key(|link| Reverse(link.sent.bytes));
        job.devices = (self.devices.into_iter())
            .map(|([host, link, device], sum)| Device {
                host,
                link,
                device,
                bytes_per_second: ratio(sum.bytes as f64, elapsed),
                timed_bytes_per_second: (sum.timed > 0.0)
                    .then(|| sum.timed_bytes as f64 / sum.timed),
                ..sum
            })
            .collect();
        job.devices.sort_by_key(|device| Reverse(device.bytes));
        job.collectives = (self.collectives.into_iter())
            .filter(|(_, sum)| sum.calls > 0)
            .map(|(name, sum)| Collective { name, ..sum })
            .collect();
        job.collectives.sort_by_key(|sum| Reverse(sum.calls));
        job.events = self.events.into_values().collect();
        (job.events).sort_by(|a, b| b.kind.cmp(&a.kind).then(a.at.total_cmp(&b.at)));
        job.incidents.sort_by(|a, b| a.at.total_cmp(&b.at));
        job
    }
}

/// Finds the job's latest known moment, and extends the ranks that have not finished to there.
/// Hosts' clocks may disagree by more than a job lasts, so each host's first rank counts as starting at 0.
fn set_elapsed(job: &mut Job) {
    let mut first: HashMap<&str, u64> = HashMap::new();
    for rank in &job.ranks {
        let start = first.entry(&rank.host).or_insert(u64::MAX);
        *start = rank.started.min(*start);
    }
    let delays: Vec<_> = (job.ranks.iter())
        .map(|rank| seconds(rank.started - first[&*rank.host]))
        .collect();
    let ends = (job.ranks.iter().zip(&delays)).map(|(rank, delay)| delay + rank.elapsed);
    job.elapsed = ends.fold(0.0, f64::max);
    for (rank, delay) in job.ranks.iter_mut().zip(delays) {
        if !rank.has_finished {
            rank.elapsed = rank.elapsed.max(job.elapsed - delay);
        }
        rank.outside = rank.elapsed - rank.inside;
    }
}
