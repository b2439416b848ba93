//! What has slowed a job. There is at most one finding of each kind.

mod backlog;
mod cores;
mod detour;
mod events;
mod finding;
mod lanes;
mod late;
mod links;
mod stalled;

pub use finding::{Finding, Kind, ranks_of};

use super::job::Job;

/// Causes come before their possible effects, and each rule leaves out what earlier ones explain.
pub fn find(job: &Job) -> Vec<Finding> {
    let mut findings = events::find(job);
    let rules = [
        stalled::find,
        cores::shared,
        cores::busy,
        links::tcp_within_host,
        links::idle_adapter,
        lanes::slow,
        lanes::saturated,
        backlog::find,
        late::find,
    ];
    for rule in rules {
        findings.extend(rule(job, &findings));
    }
    findings
}
