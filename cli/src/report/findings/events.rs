//! Losses, failovers and fallbacks, which the ranks have seen for themselves.

use rucx_record::report::EventKind;

use super::finding::{Culprits, Finding, Kind};
use crate::report::job::Job;
use crate::report::units::{clipped, counted, time};

/// The rest of a longer text is in the table of events.
const LONGEST_QUOTE: usize = 200;

fn of_kind(job: &Job, kind: EventKind) -> Option<Finding> {
    let events = || job.events.iter().filter(|events| events.kind == kind);
    let first = events().next()?;
    let culprits = Culprits::ranks(job, events().flat_map(|events| events.ranks.clone()));
    let who = culprits.text();
    let (kind, summary, remedy) = match kind {
        EventKind::Loss => (
            Kind::Loss,
            format!("A peer was lost by {who}"),
            "Look in the job's output for why that peer ended. If it did not, check the network to \
             its host, or raise peer_timeout to outlast such an outage.",
        ),
        EventKind::Failover => (
            Kind::Failover,
            format!("A lane failed under {who}, and the others took over"),
            "Check that device, its cable and its switch port. Until it is mended, leave it out \
             with RUCX_DEVICES=^NAME.",
        ),
        EventKind::Fallback => (
            Kind::Fallback,
            format!("A slower way took the place of one that was denied to {who}"),
            "Run `rucx doctor` on that host, in the job's environment: it names the limit or \
             setting to change.",
        ),
    };
    let mut evidence = format!(
        "After {}: \"{}\".",
        time(first.at),
        clipped(&first.text, LONGEST_QUOTE)
    );
    let count: usize = events().map(|events| events.count).sum();
    if count > 1 {
        evidence += &format!(" It is the first of {}.", counted(count, "such event"));
    }
    Some(culprits.finding(kind, summary, evidence, remedy))
}

pub fn find(job: &Job) -> Vec<Finding> {
    let kinds = [EventKind::Loss, EventKind::Failover, EventKind::Fallback];
    (kinds.into_iter().filter_map(|kind| of_kind(job, kind))).collect()
}
