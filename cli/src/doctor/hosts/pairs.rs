//! The survey of the pairs, in words.

use std::collections::{BTreeMap, BTreeSet};

use super::blame::{Culprit, Fault, Finding, Measured, Pair, Standard, Survey};
use super::host::Host;
use super::way::Way;
use crate::doctor::report::Report;

const MOST_LISTED: usize = 8;

pub struct Pairs<'a> {
    pub hosts: &'a [Host],
    pub survey: Survey,
    /// Whether `tls` allows it.
    pub wants_verbs: bool,
}

fn microseconds(seconds: f64) -> String {
    format!("{:.1} us", seconds * 1e6)
}

fn rate(bytes: f64) -> String {
    format!("{:.*} MB/s", usize::from(bytes < 1e8), bytes / 1e6)
}

fn range(values: impl Iterator<Item = f64> + Clone, show: fn(f64) -> String) -> String {
    let ends = [values.clone().reduce(f64::min), values.reduce(f64::max)];
    let mut ends = Vec::from_iter(ends.into_iter().flatten().map(show));
    ends.dedup();
    ends.join(" to ")
}

fn joined<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names = BTreeSet::from_iter(names.into_iter().map(String::as_str));
    Vec::from_iter(names).join(", ")
}

impl Pairs<'_> {
    /// The devices that each host's lanes have.
    pub fn devices(&self) -> Vec<BTreeSet<String>> {
        let mut devices = vec![BTreeSet::new(); self.hosts.len()];
        for (pair, result) in &self.survey.results {
            for (&host, used) in pair.iter().zip(result.iter().flat_map(|way| &way.devices)) {
                devices[host].extend(used.iter().cloned());
            }
        }
        devices
    }

    pub fn report(&self, report: &mut Report) {
        self.report_sound(report);
        let standard = self.survey.standard();
        for finding in self.survey.findings() {
            match &standard {
                Some(standard) if finding.fault != Fault::Failure => {
                    self.report_slow(report, &finding, standard)
                }
                _ => self.report_failure(report, &finding),
            }
        }
        if self.wants_verbs && standard.is_some_and(|standard| !standard.route.has_verbs) {
            self.report_idle_adapters(report);
        }
        if self.hosts.len() == 2 {
            report.skipped("slow hosts", "it takes three hosts to tell which is slow");
        }
    }

    /// No pair is odd where all of them fall back on TCP.
    fn report_idle_adapters(&self, report: &mut Report) {
        let is_idle = |(pair, result): &(&Pair, &Measured)| {
            pair.iter().all(|&host| self.hosts[host].has_adapter)
                && result.as_ref().is_ok_and(|way| !way.route.has_verbs)
        };
        if let Some((&pair, _)) = self.survey.results.iter().find(is_idle) {
            report.warning(
                "route",
                format!(
                    "hosts with RDMA adapters use tcp, as {} do",
                    self.name(pair)
                ),
                "see what `rucx info` says of verbs there, and that `devices` allows the adapters",
            );
        }
    }

    fn name(&self, pair: Pair) -> String {
        pair.map(|host| self.hosts[host].name.as_str())
            .join(" and ")
    }

    fn report_sound(&self, report: &mut Report) {
        let faults = self.survey.faults();
        let results = self.survey.results.iter();
        let sound = results.filter(|(pair, _)| !faults.contains_key(*pair));
        let sound =
            Vec::from_iter(sound.filter_map(|(&pair, way)| Some((pair, way.as_ref().ok()?))));
        let mut by_route = BTreeMap::<_, Vec<_>>::new();
        for (pair, way) in &sound {
            let route = format!("{} ({})", way.route, joined(way.devices.iter().flatten()));
            by_route.entry(route).or_default().push(self.name(*pair));
        }
        for (route, pairs) in by_route {
            let users = match pairs.len() > MOST_LISTED {
                true => format!("{} pairs of hosts", pairs.len()),
                false => pairs.join(", "),
            };
            report.ok("route", format!("{route} between {users}"));
        }
        if sound.is_empty() {
            return;
        }
        let ways = sound.iter().map(|(_, way)| way);
        let caveat = match ways.clone().any(|way| way.is_crowded) {
            true => "; ranks had to wait for processors, so only gross differences show",
            false => "",
        };
        let latencies = range(ways.clone().map(|way| way.latency), microseconds);
        report.ok("latency", latencies);
        report.ok(
            "bandwidth",
            range(ways.map(|way| way.bandwidth), rate) + caveat,
        );
    }

    /// Who has the fault, and where to look for its cause. A host's partners go unnamed, since they are sound.
    fn culprit(&self, finding: &Finding) -> (String, String) {
        match finding.culprit {
            Culprit::Host(host) => {
                let name = &self.hosts[host].name;
                (
                    format!("between {name} and the other hosts"),
                    format!("on {name}"),
                )
            }
            Culprit::Pair(pair) => (
                format!("between {}", self.name(pair)),
                "between these two".into(),
            ),
            Culprit::All => ("between any two hosts".into(), "on all hosts".into()),
        }
    }

    fn report_failure(&self, report: &mut Report, finding: &Finding) {
        let (who, place) = self.culprit(finding);
        let example = finding.evidence[0];
        let failure = self.survey.results[&example].as_ref().err();
        report.broken(
            "route",
            format!(
                "no job works {who}\nthat of {} {}",
                self.name(example),
                failure.map_or("", String::as_str)
            ),
            format!("check the cables, addresses and firewall {place}, and that `devices` names a network which all hosts share"),
        );
    }

    fn report_slow(&self, report: &mut Report, finding: &Finding, standard: &Standard) {
        let (who, place) = self.culprit(finding);
        let ways: Vec<&Way> = (finding
            .evidence
            .iter()
            .flat_map(|pair| &self.survey.results[pair]))
        .collect();
        let others = |usual| format!("{who}, where other pairs have {usual}");
        let ports = format!(
            "see what `rucx info` says of the links and devices {place}, and check their cables"
        );
        match finding.fault {
            Fault::Route => {
                let devices = joined(ways[0].devices.iter().flatten());
                let usual = others(standard.route.to_string());
                report.warning("route", format!("{} ({devices}) {usual}", ways[0].route), ports)
            }
            Fault::Bandwidth => report.warning(
                "bandwidth",
                range(ways.iter().map(|way| way.bandwidth), rate) + " " + &others(rate(standard.bandwidth)),
                format!("check the ports' speeds and error counters {place}, with `ethtool` or `ibstat`, and look for other traffic"),
            ),
            Fault::Latency => report.warning(
                "latency",
                range(ways.iter().map(|way| way.latency), microseconds) + " " + &others(microseconds(standard.latency)),
                format!("look for a detour through a router {place}, and compare power saving and `ethtool -c` with the other hosts'"),
            ),
            Fault::Fallback | Fault::Failure => {
                let warning = ways[0].fallback.as_deref().unwrap_or_default();
                report.warning("route", format!("a lane does not work {who}\n> {warning}"), ports)
            }
        }
    }
}
