//! Receivers that fell far behind their senders.

use std::collections::{BTreeMap, BTreeSet};

use rucx_record::report::EventKind;

use super::finding::{Culprits, Finding, Kind, ranks_of};
use crate::ranks::describe;
use crate::report::job::{Job, Rank};
use crate::report::units::{bytes, count, percent, ratio};

/// Healthy programs have some hundreds in flight...
const MANY_MESSAGES: u64 = 10_000;
/// ...or a few from every rank, as in a gather.
const MESSAGES_PER_RANK: u64 = 8;
/// Credit is lent to peers in portions, so senders are held before the budget is full.
const NEAR_BUDGET: f64 = 0.75;
/// A burst may outrun its first credit, so a few held sends mean nothing.
const MANY_HELD: u64 = 100;
const HELD_SHARE: f64 = 0.01;

fn budget_share(rank: &Rank) -> f64 {
    ratio(rank.backlog.bytes as f64, rank.backlog.budget as f64)
}

fn peak(rank: &Rank) -> String {
    let backlog = &rank.backlog;
    let sender = (backlog.sender).map(|sender| format!(", at the peak from rank {sender}"));
    format!(
        "Rank {} held up to {} messages and {} ({} of its budget) before their receives{}.",
        rank.rank,
        count(backlog.messages),
        bytes(backlog.bytes),
        percent(budget_share(rank)),
        sender.unwrap_or_default()
    )
}

pub fn find(job: &Job, earlier: &[Finding]) -> Option<Finding> {
    let many = MANY_MESSAGES.max(MESSAGES_PER_RANK * u64::from(job.size));
    let mut receivers: BTreeSet<_> = (job.ranks.iter())
        .filter(|rank| rank.backlog.messages >= many || budget_share(rank) >= NEAR_BUDGET)
        .map(|rank| rank.rank)
        .collect();
    // Credit also runs out while its messages crawl along a lane.
    let mut slowed = ranks_of(earlier, &[Kind::SlowLane, Kind::SaturatedDevice]);
    let failovers = job.incidents_of(EventKind::Failover);
    slowed.extend(failovers.flat_map(|seen| seen.peer.into_iter().chain([seen.rank])));
    let is_held = |rank: &&Rank| {
        let held = rank.backlog.held_sends;
        held >= MANY_HELD && held as f64 >= HELD_SHARE * rank.sent.messages as f64
    };
    let held: Vec<_> = (job.ranks.iter().filter(is_held))
        .filter(|rank| !slowed.contains(&rank.rank))
        .collect();
    if receivers.is_empty() {
        let mut fullest: BTreeMap<u32, &Rank> = BTreeMap::new();
        for (sender, rank) in
            (job.ranks.iter()).filter_map(|rank| Some((rank.backlog.sender?, rank)))
        {
            let known = fullest.entry(sender).or_insert(rank);
            if rank.backlog.bytes > known.backlog.bytes {
                *known = rank;
            }
        }
        receivers.extend(held.iter().filter_map(|sender| {
            let awaited = || sender.waits.iter().find_map(|wait| wait.rank);
            (fullest.get(&sender.rank).map(|rank| rank.rank)).or_else(awaited)
        }));
    }
    if receivers.is_empty() && held.is_empty() {
        return None;
    }
    let worst = (receivers.iter().filter_map(|&rank| job.rank(rank)))
        .max_by_key(|rank| (rank.backlog.bytes, rank.backlog.messages));
    let mut evidence = Vec::from_iter(worst.map(peak));
    if !held.is_empty() {
        let sends = (held.iter()).fold(0, |sum, rank| rank.backlog.held_sends.saturating_add(sum));
        evidence.push(format!(
            "{} sends of {} had to wait for room at their receivers.",
            count(sends),
            describe(held.iter().map(|rank| rank.rank))
        ));
    }
    let culprits = Culprits::ranks(job, receivers);
    let summary = match culprits.ranks[..] {
        [] => "Messages piled up at a receiver".into(),
        _ => format!("Messages piled up at {}", culprits.text()),
    };
    let remedy = "Post receives earlier, give the receiver less other work, or pace the senders with \
                  an occasional MPI_Ssend. If bursts are meant, raise unexpected_budget.";
    Some(culprits.finding(Kind::Backlog, summary, evidence.join(" "), remedy))
}
