//! Jobs made up for the tests, and written as ranks write them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::atomic::Ordering::Relaxed;

use rucx_record::report::*;
use rucx_record::{Place, Site};
use serde_json::Value;
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;
pub const GBIT: u64 = 1_000_000_000;

pub fn seconds(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}

pub fn tally(messages: u64, bytes: u64) -> Tally {
    Tally { messages, bytes }
}

/// A healthy ring that runs for 10 s, a tenth of it inside communication, each rank on its own core.
pub fn healthy(size: u32, per_host: u32) -> Vec<Rank> {
    let ranks = (0..size).map(|rank| {
        let mut file = Rank {
            process: Process {
                job: "1234".into(),
                rank,
                ranks: size,
                host: format!("h{}", rank / per_host),
                pid: 100 + rank,
                program: "app".into(),
                version: "0.1.0".into(),
                started: seconds(1.8e9),
                cpus: vec![rank % per_host],
                is_spawned: false,
            },
            sizes: vec![Tally::default(); SIZE_CLASSES],
            ..Rank::default()
        };
        (file.times.elapsed, file.times.has_finished) = (seconds(10.0), 1);
        file.backlog.budget = 64 * MIB;
        let next = (rank + 1) % size;
        file.waits(1.0, &[(Some(next), 0.5)]);
        let link = if next / per_host == rank / per_host {
            "shm"
        } else {
            "tcp"
        };
        file.sends(next, link, tally(1000, 100 * MIB));
        file
    });
    ranks.collect()
}

pub trait Plant {
    fn waits(&mut self, inside: f64, awaited: &[(Option<u32>, f64)]);
    fn sends(&mut self, peer: u32, link: &str, sent: Tally);
    /// A TCP lane that is busy for `time`, and congested for `congested` of that.
    fn lane(&mut self, peer: u32, device: &str, gbit_per_second: f64, time: f64, congested: f64);
    fn adapter(&mut self, link: &str, device: &str, is_hardware: bool, gbit_per_second: u64);
    fn calls(&mut self, routine: &str, line: u32, communicator: Option<&str>, time: f64);
    fn sees(&mut self, kind: EventKind, text: &str);
    /// A loss, or with a device a failover, whose text is "about rank PEER".
    fn loses(&mut self, peer: u32, device: Option<&str>, at: f64);
    /// Killed in a wait at a new call site, in which nothing moved from `since` to `until`.
    fn idles(&mut self, line: u32, peer: u32, since: f64, until: f64);
}

impl Plant for Rank {
    fn waits(&mut self, inside: f64, awaited: &[(Option<u32>, f64)]) {
        let span = |time| Span {
            time: seconds(time),
        };
        self.awaited = (awaited
            .iter()
            .map(|&(rank, time)| (Awaited { rank }, span(time))))
        .collect();
        self.times.inside = seconds(inside);
        self.times.waiting = self.awaited.iter().map(|(_, span)| span.time).sum();
    }

    fn sends(&mut self, peer: u32, link: &str, sent: Tally) {
        let size = (sent.bytes / sent.messages) as usize;
        let protocol = if size > 8192 { "rendezvous" } else { "eager" }.into();
        let (rank, link) = (Some(peer), link.to_owned());
        self.peers.push((
            Peer {
                rank,
                link: link.clone(),
            },
            sent,
        ));
        self.traffic.push((Traffic { link, protocol }, sent));
        let class = &mut self.sizes[size_class(size)];
        *class = tally(class.messages + sent.messages, class.bytes + sent.bytes);
    }

    fn lane(&mut self, peer: u32, device: &str, gbit_per_second: f64, time: f64, congested: f64) {
        let bytes = (gbit_per_second * GBIT as f64 / 8.0 * time) as u64;
        let lane = Lane {
            rank: Some(peer),
            link: "tcp".into(),
            device: device.into(),
        };
        let flow = Flow {
            bytes,
            timed_bytes: bytes,
            timed: seconds(time),
            congested: seconds(congested),
            retransmitted_bytes: 0,
        };
        self.lanes.push((lane, flow));
    }

    fn adapter(&mut self, link: &str, device: &str, is_hardware: bool, gbit_per_second: u64) {
        self.adapters.push(Adapter {
            link: link.into(),
            device: device.into(),
            is_hardware,
            bits_per_second: Some(gbit_per_second * GBIT),
            exclusion: None,
        });
    }

    fn calls(&mut self, routine: &str, line: u32, communicator: Option<&str>, time: f64) {
        let site = Site {
            routine: routine.into(),
            place: Some(Place::Script {
                file: "/src/solve.py".into(),
                line,
            }),
            through: None,
        };
        let communicator = communicator.map(String::from);
        (self.call_sites).push((
            CallSite { site, communicator },
            Span {
                time: seconds(time),
            },
        ));
    }

    fn loses(&mut self, peer: u32, device: Option<&str>, at: f64) {
        self.events.push(Event {
            kind: device.map_or(EventKind::Loss, |_| EventKind::Failover),
            at: seconds(at),
            text: format!("about rank {peer}"),
            peer: Some(peer),
            device: device.map(String::from),
        });
    }

    fn idles(&mut self, line: u32, peer: u32, since: f64, until: f64) {
        self.calls("MPI_Recv", line, None, until - since);
        let times = &mut self.times;
        (times.idle_since, times.idle_until) = (seconds(since), seconds(until));
        (times.idle_site, times.idle_rank) = (self.call_sites.len() as u64, u64::from(peer) + 1);
        times.has_finished = 0;
    }

    fn sees(&mut self, kind: EventKind, text: &str) {
        let (at, text) = (seconds(2.0), text.into());
        self.events.push(Event {
            kind,
            at,
            text,
            peer: None,
            device: None,
        });
    }
}

macro_rules! store {
    ($counters:expr, $values:expr, $($field:ident),+) => {{
        let counters = $counters;
        $(counters.$field.store($values.$field, Relaxed);)+
    }};
}

pub fn write_rank(path: &Path, rank: Rank) -> std::io::Result<()> {
    let (mut file, times) = Writer::new(Writer::create(path)?, rank.process)?;
    store!(
        times,
        rank.times,
        elapsed,
        inside,
        waiting,
        running,
        preempted,
        has_finished,
        inside_on_other_threads,
        idle_since,
        idle_until,
        idle_site,
        idle_rank
    );
    store!(
        file.backlog()?,
        rank.backlog,
        messages,
        bytes,
        budget,
        sender,
        held_sends
    );
    for (class, sent) in file.sizes()?.iter().zip(rank.sizes) {
        store!(class, sent, messages, bytes);
    }
    for (traffic, sent) in rank.traffic {
        store!(file.traffic(traffic)?, sent, messages, bytes);
    }
    for (peer, sent) in rank.peers {
        store!(file.peer(peer)?, sent, messages, bytes);
    }
    for (lane, flow) in rank.lanes {
        store!(
            file.lane(lane)?,
            flow,
            bytes,
            timed_bytes,
            timed,
            congested,
            retransmitted_bytes
        );
    }
    for (awaited, span) in rank.awaited {
        store!(file.awaited(awaited)?, span, time);
    }
    for (site, span) in rank.call_sites {
        store!(file.call_site(site)?, span, time);
    }
    for (collective, calls) in rank.collectives {
        store!(
            file.collective(collective)?,
            calls,
            calls,
            shared_memory_calls,
            bytes
        );
    }
    for adapter in rank.adapters {
        file.adapter(adapter)?;
    }
    for event in rank.events {
        file.event(event)?;
    }
    Ok(())
}

/// A report's directory.
pub struct Report(pub TempDir);

impl Report {
    /// With one job, which is called `job`.
    pub fn of(ranks: Vec<Rank>) -> Self {
        let report = Self(TempDir::new().unwrap());
        report.add("job", ranks);
        report
    }

    pub fn add(&self, job: &str, ranks: Vec<Rank>) {
        let directory = self.0.path().join(job);
        fs::create_dir(&directory).unwrap();
        for rank in ranks {
            write_rank(&directory.join(file_name(rank.process.rank)), rank).unwrap();
        }
    }

    pub fn file(&self, rank: u32) -> std::path::PathBuf {
        self.0.path().join("job").join(file_name(rank))
    }

    /// `rucx report`, run in that directory.
    pub fn output(&self, args: &[&str]) -> Output {
        let mut command = Command::new("timeout");
        command.args(["60", env!("CARGO_BIN_EXE_rucx"), "report"]);
        command.args(args).current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    pub fn printed(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn error(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert!(
            output.status.code() == Some(1) && output.stdout.is_empty(),
            "{output:?}"
        );
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.printed(&[".", "--json"])).unwrap()
    }

    /// The text and the page.
    #[track_caller]
    pub fn shown(&self) -> (String, String) {
        let text = self.printed(&[".", "--html", "page.html"]);
        (
            text,
            fs::read_to_string(self.0.path().join("page.html")).unwrap(),
        )
    }
}
