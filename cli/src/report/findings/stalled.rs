//! Jobs in which every rank waits, and nothing moves.

use std::collections::BTreeMap;

use super::finding::{Culprits, Finding, Kind, has};
use crate::ranks::describe;
use crate::report::job::{Job, Stall};
use crate::report::places;
use crate::report::units::{clipped, counted, names, time};

const MOST_PLACES: usize = 3;
const LONGEST_PLACE: usize = 60;

/// "for rank 1", or "(0 for 1 and 1 for 0)".
fn awaited(group: &[(u32, &Stall)]) -> String {
    let first = group[0].1.rank;
    if group.iter().all(|(_, stall)| stall.rank == first) {
        return first.map_or(String::new(), |rank| format!(" for rank {rank}"));
    }
    let pairs =
        (group.iter()).filter_map(|(rank, stall)| Some(format!("{rank} for {}", stall.rank?)));
    format!(" ({})", names(&Vec::from_iter(pairs)))
}

/// Of ranks at one call site.
fn sentence(group: &[(u32, &Stall)]) -> String {
    let Stall { routine, text, .. } = group[0].1;
    let times = group.iter().map(|(_, stall)| stall.time);
    let routine = (routine.as_ref()).map(|name| format!(" in {}", clipped(name, LONGEST_PLACE)));
    let place = (text.as_ref()).map(|text| format!(" at {}", places::fit(text, LONGEST_PLACE)));
    format!(
        "{} waited {}{}{}{}.",
        describe(group.iter().map(|&(rank, _)| rank)).replacen('r', "R", 1),
        time(times.fold(f64::INFINITY, f64::min)),
        routine.unwrap_or_default(),
        place.unwrap_or_default(),
        awaited(group)
    )
}

pub fn find(job: &Job, earlier: &[Finding]) -> Option<Finding> {
    let (finished, unfinished): (Vec<_>, Vec<_>) =
        job.ranks.iter().partition(|rank| rank.has_finished);
    if unfinished.is_empty() || has(earlier, Kind::Loss) {
        return None;
    }
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for rank in &unfinished {
        let stall = rank.stall.as_ref()?;
        let group = groups.entry((&stall.routine, &stall.text)).or_default();
        group.push((rank.rank, stall));
    }
    let mut groups = Vec::from_iter(groups.into_values());
    // The few that are elsewhere than the rest are the likelier cause.
    groups.sort_by_key(|group| (group.len(), group[0].0));
    let (shown, rest) = groups.split_at(groups.len().min(MOST_PLACES));
    let mut evidence: Vec<_> = shown.iter().map(|group| sentence(group)).collect();
    if !rest.is_empty() {
        let ranks = counted(rest.iter().map(Vec::len).sum(), "more rank");
        evidence.push(format!("{ranks} waited elsewhere."));
    }
    if !finished.is_empty() {
        let ranks = describe(finished.iter().map(|rank| rank.rank));
        evidence.push(format!("By then {ranks} had finished."));
    }
    if !job.has_all_ranks() {
        evidence.push("The ranks without a file may have been busy.".into());
    }
    let culprits = Culprits::ranks(job, unfinished.iter().map(|rank| rank.rank));
    let summary = format!("The job stalled: nothing moved for {}", culprits.text());
    let remedy = "Read those calls for one that no rank answers, such as sends before receives on both \
                  sides, or a collective that a rank skips. While the job runs, `rucx stall PID` shows \
                  what each rank waits for.";
    Some(culprits.finding(Kind::Stalled, summary, evidence.join(" "), remedy))
}
