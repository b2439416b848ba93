//! Losses, failovers and fallbacks, which the ranks have seen for themselves.

use std::collections::BTreeSet;

use rucx_record::report::EventKind;

use super::detour;
use super::finding::{Culprits, Finding, Kind};
use crate::ranks::describe;
use crate::report::job::{Incident, Job};
use crate::report::units::{clipped, counted, names, time};

/// The rest of a longer text is in the table of events.
const LONGEST_QUOTE: usize = 200;

/// A host, or `None` for that of a peer without a file. A host that drops off may well leave none.
type End<'a> = Option<&'a str>;

fn ends<'a>(job: &'a Job, incident: &Incident) -> [End<'a>; 2] {
    [Some(incident.rank), incident.peer].map(|rank| job.host_of(rank))
}

/// Events of one kind, by time, and where their cause lies.
struct Trouble<'a> {
    job: &'a Job,
    incidents: Vec<&'a Incident>,
    peers: BTreeSet<u32>,
    /// The hosts at either end of them all. A host that is cut off blames its healthy peers in turn.
    common: BTreeSet<End<'a>>,
}

impl<'a> Trouble<'a> {
    fn of(job: &'a Job, incidents: impl Iterator<Item = &'a Incident>) -> Option<Self> {
        let incidents = Vec::from_iter(incidents);
        let routes = (incidents.iter().filter(|incident| incident.peer.is_some()))
            .map(|incident| BTreeSet::from(ends(job, incident)));
        let common = routes.reduce(|a, b| &a & &b).unwrap_or_default();
        (!incidents.is_empty()).then(|| Self {
            job,
            peers: incidents.iter().filter_map(|seen| seen.peer).collect(),
            incidents,
            common,
        })
    }

    fn witnesses(&self) -> Culprits {
        Culprits::ranks(self.job, self.incidents.iter().map(|seen| seen.rank))
    }

    fn unknown_peers(&self) -> impl Iterator<Item = u32> {
        (self.peers.iter().copied()).filter(|&peer| self.job.rank(peer).is_none())
    }

    fn is_within_hosts(&self) -> bool {
        let mut routes = self.incidents.iter().map(|seen| ends(self.job, seen));
        routes.all(|[near, far]| near == far)
    }

    /// "at h2", "between h1 and h2" or "under ranks 0-3 on h1", and who is there.
    fn place(&self) -> (String, Culprits) {
        let name = |end: &End| match end {
            Some(host) => names(&[host]),
            None => format!("the host of {}", describe(self.unknown_peers())),
        };
        let place = match &Vec::from_iter(self.common.iter().map(name))[..] {
            [host] => format!("at {host}"),
            [one, other] => format!("between {one} and {other}"),
            _ => {
                return (
                    format!("under {}", self.witnesses().text()),
                    self.witnesses(),
                );
            }
        };
        let known = Culprits::hosts(self.job, self.common.iter().flatten().copied());
        let unknown = self.unknown_peers().filter(|_| self.common.contains(&None));
        let ranks = known.ranks.into_iter().chain(unknown);
        (place, Culprits::ranks(self.job, ranks))
    }

    /// An event's text names its peer, so the one to quote has its peer where the cause is.
    fn evidence(&self) -> String {
        let is_about = |incident: &&&Incident| {
            incident.peer.is_some() && self.common.contains(&ends(self.job, incident)[1])
        };
        let quoted = (self.incidents.iter().find(is_about)).unwrap_or(&self.incidents[0]);
        let mut evidence = format!(
            "After {}, {} saw: \"{}\".",
            time(quoted.at),
            Culprits::ranks(self.job, [quoted.rank]).text(),
            clipped(&quoted.text, LONGEST_QUOTE)
        );
        if self.incidents.len() > 1 {
            let all = counted(self.incidents.len(), "such event");
            evidence += &format!(" It is one of {all}.");
        }
        evidence
    }

    /// Lanes fail one by one on the way to a loss, also to peers that the job's end has spared.
    fn explains(&self, failover: &Incident) -> bool {
        let is_at_cause = |end: &End| self.common.contains(end);
        match self.common.is_empty() || self.is_within_hosts() {
            true => failover.peer.is_some_and(|peer| self.peers.contains(&peer)),
            false => ends(self.job, failover).iter().any(is_at_cause),
        }
    }
}

fn loss(trouble: &Trouble) -> Finding {
    let (summary, culprits) = if trouble.is_within_hosts() {
        let lost = Culprits::ranks(trouble.job, trouble.peers.iter().copied());
        (format!("Contact was lost with {}", lost.text()), lost)
    } else if trouble.common.is_empty() {
        let witnesses = trouble.witnesses();
        (
            format!("A peer was lost by {}", witnesses.text()),
            witnesses,
        )
    } else {
        let (place, culprits) = trouble.place();
        (format!("Contact was lost {place}"), culprits)
    };
    let remedy = "Look in the job's output for why that peer ended. If it did not, check the network \
                  to its host, or raise peer_timeout to outlast such an outage.";
    culprits.finding(Kind::Loss, summary, trouble.evidence(), remedy)
}

fn failover(trouble: &Trouble) -> Finding {
    let (place, culprits) = trouble.place();
    // An event has only its own end's name for the device.
    let is_there = |seen: &Incident| trouble.common.contains(&ends(trouble.job, seen)[0]);
    let has_own_names = trouble.incidents.iter().any(|seen| is_there(seen));
    let devices: BTreeSet<_> = (trouble.incidents.iter())
        .filter(|seen| !has_own_names || is_there(seen))
        .filter_map(|seen| seen.device.as_deref())
        .collect();
    let on = match devices.is_empty() {
        true => String::new(),
        false => format!(", on {}", names(&Vec::from_iter(&devices))),
    };
    let summary = format!("A lane failed {place}{on}, and the others took over");
    let remedy = format!(
        "Check that device, its cable and its switch port. {}",
        detour::advice(trouble.job, &culprits.hosts, &devices)
    );
    culprits.finding(Kind::Failover, summary, trouble.evidence(), &remedy)
}

fn fallback(trouble: &Trouble) -> Finding {
    let culprits = trouble.witnesses();
    let summary = format!(
        "A slower way took the place of one that was denied to {}",
        culprits.text()
    );
    let remedy = "Run `rucx doctor` on that host, in the job's environment: it names the limit or \
                  setting to change.";
    culprits.finding(Kind::Fallback, summary, trouble.evidence(), remedy)
}

pub fn find(job: &Job) -> Vec<Finding> {
    let losses = Trouble::of(job, job.incidents_of(EventKind::Loss));
    let is_explained = |seen: &Incident| losses.as_ref().is_some_and(|lost| lost.explains(seen));
    let failovers = (job.incidents_of(EventKind::Failover)).filter(|seen| !is_explained(seen));
    let findings = [
        losses.as_ref().map(loss),
        Trouble::of(job, failovers).as_ref().map(failover),
        (Trouble::of(job, job.incidents_of(EventKind::Fallback)).as_ref()).map(fallback),
    ];
    findings.into_iter().flatten().collect()
}

/// The hosts at both ends of the lanes that failed, each with the device if it is known. The far
/// end's is taken to have the same name.
pub fn failed_devices(job: &Job) -> BTreeSet<(&str, Option<&str>)> {
    let failed = job.incidents_of(EventKind::Failover).flat_map(|seen| {
        (ends(job, seen).into_iter().flatten()).map(|host| (host, seen.device.as_deref()))
    });
    failed.collect()
}
