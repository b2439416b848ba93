//! Traffic that took TCP where a faster way was at hand.

use std::collections::{BTreeMap, BTreeSet};

use rucx_record::report::Adapter;

use super::finding::{Culprits, Finding, Kind};
use crate::report::job::{Device, Job, Sent, hardware_speed};
use crate::report::units::{bytes, clipped, count, rate};

/// With less than either, TCP has cost the job about a tenth of a second at most.
const MUCH_BYTES: u64 = 16 << 20;
const MUCH_MESSAGES: u64 = 10_000;
/// 25 Gb/s beside 10 is no reason to change a working set-up, but 10 beside 1 is.
const MUCH_FASTER: f64 = 4.0;
const LONGEST_QUOTE: usize = 160;

fn is_much(sent: Sent) -> bool {
    sent.bytes >= MUCH_BYTES || sent.messages >= MUCH_MESSAGES
}

fn amount(sent: Sent) -> String {
    format!("{} in {} messages", bytes(sent.bytes), count(sent.messages))
}

pub fn tcp_within_host(job: &Job, _: &[Finding]) -> Option<Finding> {
    let senders = || (job.ranks.iter()).filter(|rank| rank.tcp_within_host.messages > 0);
    let sent = senders().map(|rank| rank.tcp_within_host).sum();
    if !is_much(sent) {
        return None;
    }
    let culprits = Culprits::ranks(job, senders().map(|rank| rank.rank));
    let summary = format!(
        "TCP took the place of shared memory for {}",
        culprits.text()
    );
    let evidence = format!("{} went by TCP to ranks of the same host.", amount(sent));
    let remedy = "Let the parameter tls include shm: look for RUCX_TLS, UCX_TLS or pml_rucx_tls in \
                  the job's script. If it does already, RUCX_VERBOSE=1 shows each rank's links.";
    Some(culprits.finding(Kind::TcpWithinHost, summary, evidence, remedy))
}

/// The speed of a host's TCP. A bond or a bridge hides the hardware beneath it, which then only seems idle.
fn tcp_speed(job: &Job, used: &[&Device]) -> Option<f64> {
    let tcp = (used.iter()).filter(|device| device.link == "tcp" && device.device != "lo");
    let speeds: Option<Vec<_>> =
        (tcp.map(|device| hardware_speed(job.adapter_of(device)?))).collect();
    speeds?.into_iter().reduce(f64::max)
}

/// An adapter that `host` leaves unused, and whose like `peer` has too.
fn idle<'a>(job: &'a Job, used: &[&Device], host: &str, peer: &str) -> Option<&'a Adapter> {
    let [ours, theirs] = [job.hosts.get(host)?, job.hosts.get(peer)?].map(|host| &host.adapters);
    let find = |is_better: &dyn Fn(&&Adapter) -> bool| {
        (theirs.iter().find(is_better)).and(ours.iter().find(is_better))
    };
    let has_used_verbs = used.iter().any(|device| device.link == "verbs");
    find(&|adapter| adapter.link == "verbs" && !has_used_verbs).or_else(|| {
        let least = MUCH_FASTER * tcp_speed(job, used)?;
        find(&|adapter| adapter.link == "tcp" && hardware_speed(adapter) >= Some(least))
    })
}

pub fn idle_adapter(job: &Job, _: &[Finding]) -> Option<Finding> {
    let mut used: BTreeMap<&str, Vec<&Device>> = BTreeMap::new();
    for device in job.devices.iter().filter(|device| device.bytes > 0) {
        used.entry(&device.host).or_default().push(device);
    }
    let (mut sent, mut hosts) = (Sent::default(), BTreeSet::new());
    let mut example: Option<(&str, &Adapter)> = None;
    for (name, host) in &job.hosts {
        let used = used.get(&**name).map_or(&[][..], Vec::as_slice);
        for (peer, &to_peer) in &host.tcp_to {
            let Some(adapter) = idle(job, used, name, peer) else {
                continue;
            };
            sent += to_peer;
            hosts.insert(&**name);
            // One host's exclusion leaves its peers' adapters idle too, and is the one to quote.
            if example
                .is_none_or(|(_, known)| known.exclusion.is_none() && adapter.exclusion.is_some())
            {
                example = Some((name, adapter));
            }
        }
    }
    let (host, adapter) = example.filter(|_| is_much(sent))?;
    let speed = hardware_speed(adapter).map(|speed| format!(", {}", rate(speed)));
    let reason = (adapter.exclusion.as_ref())
        .map(|reason| format!(": \"{}\"", clipped(reason, LONGEST_QUOTE)));
    let culprits = Culprits::hosts(job, hosts);
    let summary = format!(
        "TCP ran beside an idle, faster adapter on {}",
        culprits.hosts_text()
    );
    let evidence = format!(
        "{} went by TCP between hosts, while {} of {host} ({}{}) carried nothing{}.",
        amount(sent),
        adapter.device,
        adapter.link,
        speed.unwrap_or_default(),
        reason.unwrap_or_default()
    );
    let remedy = "Let the parameters tls and devices (or UCX_TLS and UCX_NET_DEVICES) include it on \
                  every host. `rucx doctor` says why an adapter cannot be used.";
    Some(culprits.finding(Kind::IdleAdapter, summary, evidence, remedy))
}
