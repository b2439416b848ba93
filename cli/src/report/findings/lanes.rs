//! Lanes that were slower than they should be, and devices that were as fast as they can be.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::finding::{Culprits, Finding, Kind, hosts_of};
use super::{detour, events};
use crate::report::job::{Device, Job, TimedLane, hardware_speed};
use crate::report::units::{bytes, names, percent, rate, ratio, time};

/// A device matters if it was congested for this share of the job, and for this many seconds.
const CONGESTED_SHARE: f64 = 0.15;
const CONGESTED_TIME: f64 = 0.5;
/// Lanes that were busy for this share of the job have competed with the congested ones.
const RIVAL_SHARE: f64 = 0.04;
/// Like lanes differ by two or three times from placement and luck alone.
const FAR_BELOW: f64 = 4.0;
/// With fewer bytes, a lane's rate is that of the socket's buffer.
const MEASURED_BYTES: f64 = 1024.0 * 1024.0;
/// A sibling's rate over fewer seconds may be that of one lost packet.
const SIBLING_TIME: f64 = 0.25;
/// Traffic soon avoids a very slow lane. If it has lost no packet, this little shows that it is so
/// many times slower than its sibling.
const BRIEF_TIME: f64 = 0.05;
const BRIEF_BYTES: f64 = 128.0 * 1024.0;
const BRIEF_BELOW: f64 = 20.0;
/// In bytes per second. Beyond 10 Gb/s the processor limits TCP, and not the device.
const MOST_EXPECTED: f64 = 10e9 / 8.0;
/// What is expected of a virtual device, as a share of its claim. A veth claims 10 Gb/s, gives
/// several, and may lead to a real device of 1 Gb/s.
const VIRTUAL_SHARE: f64 = 0.2;
/// Headers and pauses take the rest of a full device's nominal speed.
const SATURATED_RATE: f64 = 0.7;
/// Every program fills its device now and then.
const SATURATED_SHARE: f64 = 0.5;
/// An adapter that has carried less has cost little, however slow it is.
const USED_BYTES: u64 = 16 << 20;

fn nominal(job: &Job, device: &Device) -> Option<f64> {
    hardware_speed(job.adapter_of(device)?)
}

fn rivals<'a>(job: &Job, device: &'a Device) -> impl Iterator<Item = &'a TimedLane> {
    let least = RIVAL_SHARE * job.elapsed;
    let lanes = device.timed_lanes.iter();
    lanes.filter(move |lane| lane.time >= least || 2.0 * lane.congested >= lane.time)
}

/// A rank's lanes may be congested in turns, as in an all-to-all. If they were at once, their sum is
/// too long, and the rank's time inside communication is the better bound.
fn congested_time(job: &Job, device: &Device) -> f64 {
    let by_rank = (device.timed_lanes.chunk_by(|a, b| a.rank == b.rank)).map(|lanes| {
        let times = || lanes.iter().map(|lane| lane.congested);
        let inside = job.rank(lanes[0].rank).map_or(0.0, |rank| rank.inside);
        times().fold(inside.min(times().sum()), f64::max)
    });
    by_rank.fold(0.0, f64::max)
}

/// A device's congested lanes.
struct Congestion<'a> {
    lanes: Vec<&'a TimedLane>,
    worst: &'a TimedLane,
    time: f64,
    /// The device's, if all its busy lanes ran at once. It is too high otherwise, which accuses nobody.
    rate: f64,
}

impl<'a> Congestion<'a> {
    fn of(job: &Job, device: &'a Device) -> Option<Self> {
        let time = congested_time(job, device);
        if time < CONGESTED_TIME.max(CONGESTED_SHARE * job.elapsed) {
            return None;
        }
        let mut lanes = Vec::from_iter(&device.timed_lanes);
        let worst = *(lanes.iter()).max_by(|a, b| a.congested.total_cmp(&b.congested))?;
        lanes.retain(|lane| lane.congested * FAR_BELOW >= worst.congested);
        let carried: f64 = rivals(job, device).map(|lane| lane.bytes).sum();
        let rate = carried.max(worst.bytes) / worst.time;
        Some(Self {
            lanes,
            worst,
            time,
            rate,
        })
    }

    fn text(&self, job: &Job, device: &Device) -> String {
        format!(
            "{} was congested for {} ({} of the job) and carried {}{}",
            route(job, device, self.worst),
            time(self.time),
            percent(ratio(self.time, job.elapsed)),
            if self.lanes.len() > 1 { "at most " } else { "" },
            rate(self.rate)
        )
    }
}

fn route(job: &Job, device: &Device, lane: &TimedLane) -> String {
    let to = (job.host_of(lane.peer)).map(|host| format!(" towards {host}"));
    format!(
        "Device {} of {}{}",
        device.device,
        device.host,
        to.unwrap_or_default()
    )
}

struct Suspect<'a> {
    device: &'a Device,
    /// Empty if the adapter itself is slow.
    lanes: Vec<&'a TimedLane>,
    evidence: String,
}

/// Adapters in use whose nominal speed is far below that of their like on other hosts.
fn odd_adapters(job: &Job) -> Vec<Suspect<'_>> {
    let mut speeds: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for adapter in job.hosts.values().flat_map(|host| &host.adapters) {
        let like = speeds.entry((&adapter.link, &adapter.device)).or_default();
        like.extend(hardware_speed(adapter));
    }
    (speeds.values_mut()).for_each(|like| like.sort_by(f64::total_cmp));
    let used = job
        .devices
        .iter()
        .filter(|device| device.bytes >= USED_BYTES);
    let odd = used.filter_map(|device| {
        let speed = nominal(job, device)?;
        let like = &speeds[&(&device.link, &device.device)];
        let usual = like[like.len() / 2];
        (speed * FAR_BELOW <= usual).then(|| Suspect {
            device,
            lanes: Vec::new(),
            evidence: format!(
                "Device {} of {} has a nominal speed of {}, against {} on other hosts, and carried {}.",
                device.device,
                device.host,
                rate(speed),
                rate(usual),
                bytes(device.bytes)
            ),
        })
    });
    odd.collect()
}

/// Devices with congested lanes, which carried far less than the job's other lanes or than they claim to.
fn congested_devices(job: &Job) -> Vec<Suspect<'_>> {
    let mut rates = Vec::new();
    let mut arrived: HashMap<_, f64> = HashMap::new();
    for device in &job.devices {
        let measured = (device.timed_lanes.iter()).filter(|lane| lane.bytes >= MEASURED_BYTES);
        rates.extend(measured.map(TimedLane::rate));
        for lane in rivals(job, device) {
            if let Some(host) = job.host_of(lane.peer) {
                *arrived.entry((host, &device.device)).or_default() += lane.bytes;
            }
        }
    }
    rates.sort_by(f64::total_cmp);
    // The upper quartile: one bad host of two or three slows half of all lanes or more.
    let usual = rates.get(rates.len() * 3 / 4).copied().unwrap_or(0.0);
    let slow = job.devices.iter().filter_map(|device| {
        let congestion = Congestion::of(job, device)?;
        // Many senders to one host share its device, and none of theirs is at fault.
        let target = job.host_of(congestion.worst.peer);
        let arrived = target.and_then(|host| arrived.get(&(host, &device.device)));
        let carried = (congestion.rate).max(arrived.unwrap_or(&0.0) / congestion.worst.time);
        let is_far_below = |expected: f64| carried * FAR_BELOW <= expected.min(MOST_EXPECTED);
        let claimed = (job
            .adapter_of(device)
            .and_then(|adapter| adapter.bits_per_second))
        .map_or(0.0, |bits| bits as f64 / 8.0);
        let against = match nominal(job, device) {
            Some(speed) if carried >= SATURATED_RATE * speed => return None,
            _ if is_far_below(usual) => format!("{} on the job's other lanes", rate(usual)),
            Some(speed) if is_far_below(speed) => format!("a nominal {}", rate(speed)),
            None if is_far_below(VIRTUAL_SHARE * claimed.min(MOST_EXPECTED)) => {
                format!("a nominal {}", rate(claimed))
            }
            _ => return None,
        };
        Some(Suspect {
            device,
            evidence: format!("{}, against {against}.", congestion.text(job, device)),
            lanes: congestion.lanes,
        })
    });
    slow.collect()
}

/// How many times slower than its sibling a lane must be, or `None` if too little is known of it.
fn telling_factor(lane: &TimedLane) -> Option<f64> {
    if lane.time >= SIBLING_TIME {
        return Some(FAR_BELOW);
    }
    let is_telling =
        lane.time >= BRIEF_TIME && lane.bytes >= BRIEF_BYTES && !lane.has_retransmitted;
    is_telling.then_some(BRIEF_BELOW)
}

/// Devices that were far slower than another of the same ranks to the same peers. Traffic avoids such
/// a lane, so it need not be congested for long.
fn slow_siblings(job: &Job) -> Vec<Suspect<'_>> {
    let mut fastest: HashMap<_, (&Device, &TimedLane)> = HashMap::new();
    for device in &job.devices {
        for lane in (device.timed_lanes.iter()).filter(|lane| lane.bytes >= MEASURED_BYTES) {
            let best = fastest
                .entry((lane.rank, lane.peer))
                .or_insert((device, lane));
            if lane.rate() > best.1.rate() {
                *best = (device, lane);
            }
        }
    }
    let slow = job.devices.iter().filter_map(|device| {
        let compared = (device.timed_lanes.iter())
            .filter(|lane| lane.peer.is_some() && telling_factor(lane).is_some())
            .filter_map(|lane| Some((lane, *fastest.get(&(lane.rank, lane.peer))?)));
        let mut slow: Vec<_> = compared.collect();
        let long = |lanes: &[(&TimedLane, _)]| {
            (lanes.iter().filter(|(lane, _)| lane.time >= SIBLING_TIME)).count()
        };
        let (all, all_long) = (slow.len(), long(&slow));
        slow.retain(|(lane, (other, sibling))| {
            // A lane that is slower by design gets less to carry, and does no harm.
            let designed = (nominal(job, device).zip(nominal(job, other)))
                .map_or(1.0, |(ours, theirs)| (ours / theirs).min(1.0));
            // The time of a lane that is seldom used, and not congested, is that of delayed acknowledgements.
            2.0 * lane.congested >= lane.time
                && telling_factor(lane)
                    .is_some_and(|factor| lane.rate() * factor <= sibling.rate() * designed)
        });
        // Among thousands of lanes a few are unlucky. Brief lanes, which prove less, do not outvote long ones.
        let is_usual = 2 * slow.len() >= all || 2 * long(&slow) >= all_long.max(1);
        let (lane, (other, sibling)) = slow.first().filter(|_| is_usual)?;
        Some(Suspect {
            device,
            evidence: format!(
                "{} carried {} for rank {}, against {} on {} to the same peer.",
                route(job, device, lane),
                rate(lane.rate()),
                lane.rank,
                rate(sibling.rate()),
                other.device
            ),
            lanes: slow.iter().map(|(lane, _)| *lane).collect(),
        })
    });
    slow.collect()
}

/// The hosts at the two ends of each of the suspects' lanes.
fn ends<'a>(job: &'a Job, suspect: &Suspect<'a>) -> BTreeSet<[Option<&'a str>; 2]> {
    let sender = Some(&*suspect.device.host);
    (suspect
        .lanes
        .iter()
        .map(|lane| [sender, job.host_of(lane.peer)]))
    .collect()
}

pub fn slow(job: &Job, earlier: &[Finding]) -> Option<Finding> {
    let mut suspects = odd_adapters(job);
    // A lane that has failed, or leads to a slow adapter, is slow as a result.
    let mut explained = hosts_of(earlier, &[Kind::Loss]);
    let failed = events::failed_devices(job);
    explained.extend(suspects.iter().map(|suspect| &*suspect.device.host));
    for mut suspect in congested_devices(job).into_iter().chain(slow_siblings(job)) {
        let name = Some(&*suspect.device.device);
        let has_failed = |host| failed.contains(&(host, name)) || failed.contains(&(host, None));
        let is_explained =
            |host: Option<_>| host.is_some_and(|host| explained.contains(host) || has_failed(host));
        suspect
            .lanes
            .retain(|lane| !is_explained(job.host_of(lane.peer)));
        if !suspect.lanes.is_empty() && !is_explained(Some(&*suspect.device.host)) {
            suspects.push(suspect);
        }
    }
    let routes: BTreeSet<_> = suspects
        .iter()
        .flat_map(|suspect| ends(job, suspect))
        .collect();
    let is_common = |host: &&str| routes.iter().all(|ends| ends.contains(&Some(host)));
    let common: Vec<_> = (routes
        .first()
        .into_iter()
        .flatten()
        .flatten()
        .copied()
        .filter(is_common))
    .collect();
    let has_odd_adapter = suspects.first()?.lanes.is_empty();
    let culprits = match common[..] {
        // Several hosts are slow only to or from this one.
        [host] if !has_odd_adapter => {
            suspects.sort_by_key(|suspect| suspect.device.host != host);
            Culprits::hosts(job, [host])
        }
        _ => Culprits::hosts(job, suspects.iter().map(|suspect| &*suspect.device.host)),
    };
    let devices = BTreeSet::from_iter(suspects.iter().map(|suspect| &*suspect.device.device));
    let summary = format!(
        "The network is slow at {}, on {}",
        culprits.hosts_text(),
        names(&Vec::from_iter(&devices))
    );
    let first = &suspects[0];
    let mut evidence = first.evidence.clone();
    if first.device.retransmitted_bytes > 0 {
        evidence += &format!(
            " It sent {} again.",
            bytes(first.device.retransmitted_bytes)
        );
    }
    let name = &first.device.device;
    let check = match &*first.device.link {
        "tcp" => format!("speed, errors and shaping (`ethtool {name}`, `tc qdisc`)"),
        _ => "width and speed (`ibv_devinfo -v`)".into(),
    };
    let remedy = format!(
        "Check the device's {check}, its cable and its switch port. {}",
        detour::advice(job, &culprits.hosts, &devices)
    );
    Some(culprits.finding(Kind::SlowLane, summary, evidence, &remedy))
}

pub fn saturated(job: &Job, earlier: &[Finding]) -> Option<Finding> {
    let mut explained = hosts_of(earlier, &[Kind::SlowLane, Kind::IdleAdapter]);
    explained.extend(events::failed_devices(job).iter().map(|&(host, _)| host));
    let full: Vec<_> = (job.devices.iter())
        .filter(|device| !explained.contains(&*device.host))
        .filter_map(|device| Some((device, Congestion::of(job, device)?, nominal(job, device)?)))
        .filter(|(device, congestion, speed)| {
            congestion.time >= SATURATED_SHARE * job.elapsed
                && device.bytes as f64 >= SATURATED_RATE * speed * congestion.time
        })
        .collect();
    let (device, congestion, speed) = full.first()?;
    let evidence = format!(
        "{}, of a nominal {}.",
        congestion.text(job, device),
        rate(*speed)
    );
    let culprits = Culprits::hosts(job, full.iter().map(|(device, ..)| &*device.host));
    let summary = format!(
        "The job needs more bandwidth than there is at {}",
        culprits.hosts_text()
    );
    let remedy = "Place ranks that trade much on one host (`mpirun --map-by`), spread the ranks over \
                  more hosts, or let the parameter devices include a further or faster device.";
    Some(culprits.finding(Kind::SaturatedDevice, summary, evidence, remedy))
}
