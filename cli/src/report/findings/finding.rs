//! One cause of a job's slowness.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::ranks::describe;
use crate::report::job::Job;
use crate::report::units::names;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Loss,
    Failover,
    Fallback,
    Stalled,
    SharedCores,
    BusyCores,
    SlowLane,
    SaturatedDevice,
    IdleAdapter,
    TcpWithinHost,
    Backlog,
    LateRank,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// Both in the order of the ranks.
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
    pub summary: String,
    pub evidence: String,
    pub remedy: String,
}

/// Where a finding lies.
pub struct Culprits {
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
}

impl Culprits {
    pub fn ranks(job: &Job, ranks: impl IntoIterator<Item = u32>) -> Self {
        let ranks: BTreeSet<_> = ranks.into_iter().collect();
        let hosts = ranks.iter().filter_map(|&rank| job.host_of(Some(rank)));
        let mut seen = BTreeSet::new();
        Self {
            hosts: hosts
                .filter(|host| seen.insert(*host))
                .map(String::from)
                .collect(),
            ranks: ranks.into_iter().collect(),
        }
    }

    pub fn hosts<'a>(job: &Job, hosts: impl IntoIterator<Item = &'a str>) -> Self {
        let hosts: BTreeSet<_> = hosts.into_iter().collect();
        let ranks = job.ranks.iter().filter(|rank| hosts.contains(&*rank.host));
        Self::ranks(job, ranks.map(|rank| rank.rank))
    }

    /// "ranks 0-3 on h1".
    pub fn text(&self) -> String {
        let ranks = describe(self.ranks.iter().copied());
        match self.hosts[..] {
            [] => ranks,
            _ => format!("{ranks} on {}", self.hosts_text()),
        }
    }

    pub fn hosts_text(&self) -> String {
        names(&self.hosts)
    }

    pub fn finding(self, kind: Kind, summary: String, evidence: String, remedy: &str) -> Finding {
        Finding {
            kind,
            ranks: self.ranks,
            hosts: self.hosts,
            summary,
            evidence,
            remedy: remedy.into(),
        }
    }
}

/// The ranks that findings of these kinds name.
pub fn ranks_of(findings: &[Finding], kinds: &[Kind]) -> BTreeSet<u32> {
    let found = (findings.iter()).filter(|finding| kinds.contains(&finding.kind));
    found.flat_map(|finding| finding.ranks.clone()).collect()
}

pub fn has(findings: &[Finding], kind: Kind) -> bool {
    findings.iter().any(|finding| finding.kind == kind)
}

pub fn hosts_of<'a>(findings: &'a [Finding], kinds: &[Kind]) -> BTreeSet<&'a str> {
    let found = (findings.iter()).filter(|finding| kinds.contains(&finding.kind));
    (found.flat_map(|finding| &finding.hosts).map(String::as_str)).collect()
}
