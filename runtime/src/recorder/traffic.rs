//! The records of what the engine tells: messages, lanes, backlog and fallbacks.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rucx::raw::{self, Delivery, Endpoint, LaneSample, Observer, Protocol, Warning};
use rucx_params::{Config, LinkKind};
use rucx_record::report::{
    Backlog, EventKind, Flow, Lane, Peer, SIZE_CLASSES, Tally, Traffic, size_class,
};

use super::process::{Recorder, rank_in_job};

/// The kernel's busy time includes the waits for delayed acknowledgements, which only a sample with so many
/// bytes makes up for.
const BULK: u64 = 128 << 10;
/// More than a delayed acknowledgement holds up.
const CONGESTED: usize = 64 << 10;

type Counters = Option<&'static Tally<AtomicU64>>;

struct LaneRecord {
    flow: &'static Flow<AtomicU64>,
    last: Delivery,
}

pub struct TrafficRecorder {
    recorder: &'static Recorder,
    sizes: &'static [Tally<AtomicU64>; SIZE_CLASSES],
    backlog: &'static Backlog<AtomicU64>,
    ways: [[Counters; Protocol::COUNT]; LinkKind::ALL.len()],
    /// By endpoint, each with its rank.
    peers: Vec<(Option<u32>, Counters)>,
    lanes: HashMap<(Endpoint, LinkKind, u8), LaneRecord>,
    sampled: Instant,
    was_denied_single_copy: bool,
}

/// The worker's lock keeps out other writers.
#[inline(always)]
fn add(counter: &AtomicU64, more: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(more), Relaxed);
}

impl TrafficRecorder {
    pub fn new(recorder: &'static Recorder, config: &Config) -> Self {
        let backlog = recorder.file.add(|file| file.backlog());
        (backlog.budget).store(config.unexpected_budget as u64, Relaxed);
        Self {
            recorder,
            sizes: recorder.file.add(|file| file.sizes()),
            backlog,
            ways: Default::default(),
            peers: Vec::new(),
            lanes: HashMap::new(),
            sampled: Instant::now(),
            was_denied_single_copy: false,
        }
    }

    fn rank_of(&self, peer: Endpoint) -> Option<u32> {
        self.peers[peer.to_bits() as usize].0
    }

    #[cold]
    fn add_records(
        &mut self,
        to: Endpoint,
        (link, protocol): (LinkKind, Protocol),
    ) -> [&'static Tally<AtomicU64>; 2] {
        let file = &self.recorder.file;
        let (rank, peer) = &mut self.peers[to.to_bits() as usize];
        let way = &mut self.ways[link as usize][protocol as usize];
        let (rank, link, protocol) = (*rank, || link.to_string(), protocol.name().into());
        [
            peer.get_or_insert_with(|| file.add(|file| file.peer(Peer { rank, link: link() }))),
            way.get_or_insert_with(|| {
                file.add(|file| {
                    file.traffic(Traffic {
                        link: link(),
                        protocol,
                    })
                })
            }),
        ]
    }

    fn note_backlog(&self, now: raw::Backlog) {
        let peaks = [
            (&self.backlog.messages, now.messages),
            (&self.backlog.bytes, now.bytes),
        ];
        for (peak, now_reached) in peaks {
            if peak.fetch_max(now_reached as u64, Relaxed) < now_reached as u64 {
                let sender = self
                    .rank_of(now.sender)
                    .map_or(0, |rank| u64::from(rank) + 1);
                self.backlog.sender.store(sender, Relaxed);
            }
        }
    }

    fn note_lane(&mut self, sample: &LaneSample, period: Duration) {
        let (rank, file) = (self.rank_of(sample.peer), &self.recorder.file);
        let lane = || Lane {
            rank,
            link: sample.link.to_string(),
            device: sample.device.into(),
        };
        let key = (sample.peer, sample.link, sample.rail);
        let LaneRecord { flow, last } = self.lanes.entry(key).or_insert_with(|| LaneRecord {
            flow: file.add(|file| file.lane(lane())),
            last: Delivery::default(),
        });
        flow.bytes.store(sample.sent_bytes, Relaxed);
        let Some(now) = sample.delivery else { return };
        // A new connection counts from zero.
        let before = Some(std::mem::replace(last, now))
            .filter(|before| before.acknowledged_bytes <= now.acknowledged_bytes)
            .unwrap_or_default();
        let bytes = now.acknowledged_bytes - before.acknowledged_bytes;
        let busy = now.busy.saturating_sub(before.busy);
        let is_congested = now.queued_bytes >= CONGESTED;
        if bytes >= BULK || is_congested {
            add(&flow.timed_bytes, bytes);
            add(&flow.timed, busy.as_nanos() as u64);
        }
        if is_congested {
            add(&flow.congested, busy.min(period).as_nanos() as u64);
        }
        let retransmitted = (now.retransmitted_bytes).wrapping_sub(before.retransmitted_bytes);
        add(&flow.retransmitted_bytes, retransmitted);
    }
}

impl Observer for TrafficRecorder {
    fn met(&mut self, _: Endpoint, name: u64) {
        self.peers.push((rank_in_job(name), None));
    }

    fn sent(&mut self, to: Endpoint, way: (LinkKind, Protocol), messages: usize, bytes: usize) {
        let known =
            (self.peers[to.to_bits() as usize].1).zip(self.ways[way.0 as usize][way.1 as usize]);
        let [peer, way] = known.map_or_else(|| self.add_records(to, way), Into::into);
        let size = if messages > 1 {
            bytes / messages
        } else {
            bytes
        };
        for tally in [peer, way, &self.sizes[size_class(size)]] {
            add(&tally.messages, messages as u64);
            add(&tally.bytes, bytes as u64);
        }
    }

    fn held_send(&mut self) {
        add(&self.backlog.held_sends, 1);
    }

    fn denied_single_copy(&mut self, to: Endpoint) {
        if !std::mem::replace(&mut self.was_denied_single_copy, true) {
            let text = "cross-memory attach is denied, so a long message has waited for its receiver's next call";
            (self.recorder).note(EventKind::Fallback, text.into(), self.rank_of(to), None);
        }
    }

    fn warned(&mut self, warning: &Warning) {
        let (kind, peer, device) = match &warning.failed_lane {
            Some((peer, device)) => (
                EventKind::Failover,
                self.rank_of(*peer),
                Some(device.clone()),
            ),
            None => (EventKind::Fallback, None, None),
        };
        self.recorder.note(kind, warning.text.clone(), peer, device);
    }

    fn sampled(&mut self, now: Instant, backlog: Option<raw::Backlog>, lanes: &[LaneSample]) {
        let period = now.saturating_duration_since(std::mem::replace(&mut self.sampled, now));
        backlog
            .into_iter()
            .for_each(|backlog| self.note_backlog(backlog));
        lanes.iter().for_each(|lane| self.note_lane(lane, period));
    }
}
