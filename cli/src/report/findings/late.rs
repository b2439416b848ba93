//! Ranks that kept the others waiting.

use std::collections::{BTreeSet, HashMap};

use super::finding::{Culprits, Finding, Kind, has, ranks_of};
use crate::report::job::{Job, Rank};
use crate::report::units::{percent, ratio, time};

/// A late rank is outside communication for this much more of the job than the rest, and they wait
/// for as much. Real programs are out of balance by a tenth.
const LATE_SHARE: f64 = 0.2;
/// In seconds. Start-up and the file system can cost one rank less than this in any job.
const LATE_TIME: f64 = 1.0;
/// A wait that is a smaller part of the rank's longest is no link in a chain.
const CHAIN_SHARE: f64 = 0.1;
/// A late rank is awaited for at least this part of its lateness. Others may share the blame in a wait for several.
const AWAITED_SHARE: f64 = 0.1;
/// A rank that is nearly as late as an awaited one may hide behind it, and is not one of the rest.
const AS_LATE: f64 = 0.8;

struct Candidate<'a> {
    rank: &'a Rank,
    /// The median of the other ranks' times outside communication.
    usual: f64,
    lateness: f64,
}

/// Ranks that are outside communication far more than the rest, and not as an effect of something else.
fn candidates<'a>(job: &'a Job, earlier: &[Finding], least: f64) -> Vec<Candidate<'a>> {
    let preempted = ranks_of(earlier, &[Kind::SharedCores, Kind::BusyCores]);
    let behind = ranks_of(earlier, &[Kind::Backlog]);
    let has_loss = has(earlier, Kind::Loss);
    let mut outside: Vec<_> = job.ranks.iter().map(|rank| rank.outside).collect();
    outside.sort_by(f64::total_cmp);
    // The upper median of the rest, by which two equal workers beside their master are not late.
    let usual = outside[(outside.len() - 1) / 2];
    (job.ranks.iter())
        .filter(|rank| !behind.contains(&rank.rank) && (rank.has_finished || !has_loss))
        .map(|rank| {
            let excused = if preempted.contains(&rank.rank) {
                rank.preempted
            } else {
                0.0
            };
            Candidate {
                rank,
                usual,
                lateness: rank.outside - excused - usual,
            }
        })
        .filter(|candidate| candidate.lateness >= least)
        .collect()
}

/// The `late` ranks, and all whose waits lead to them. A wait that names no rank may be for any.
fn chains(job: &Job, late: &BTreeSet<u32>) -> BTreeSet<Option<u32>> {
    let mut waiters: HashMap<_, Vec<u32>> = HashMap::new();
    for rank in &job.ranks {
        let real = (rank.waits.iter()).filter(|wait| wait.time >= CHAIN_SHARE * rank.waits[0].time);
        real.for_each(|wait| waiters.entry(wait.rank).or_default().push(rank.rank));
    }
    let mut open: Vec<_> = late.iter().copied().map(Some).chain([None]).collect();
    let mut reached = BTreeSet::new();
    while let Some(rank) = open.pop() {
        reached.insert(rank);
        open.extend(waiters.remove(&rank).into_iter().flatten().map(Some));
    }
    reached
}

/// For how long `rank` has waited for those in `chains`. Its longest waits stand for all.
fn delay(rank: &Rank, chains: &BTreeSet<Option<u32>>) -> f64 {
    let kept = rank.waits.iter().map(|wait| wait.time).sum();
    let chained = rank.waits.iter().filter(|wait| chains.contains(&wait.rank));
    let share = ratio(chained.map(|wait| wait.time).sum(), kept);
    share * rank.all_waits.min(rank.inside)
}

pub fn find(job: &Job, earlier: &[Finding]) -> Option<Finding> {
    if has(earlier, Kind::Stalled) {
        return None;
    }
    let least = LATE_TIME.max(LATE_SHARE * job.elapsed);
    let mut late = candidates(job, earlier, least);
    let suspects: BTreeSet<_> = late.iter().map(|late| late.rank.rank).collect();
    let has_unnamed_waits = (job.ranks.iter())
        .filter(|rank| !suspects.contains(&rank.rank))
        .flat_map(|rank| &rank.waits)
        .any(|wait| wait.rank.is_none() && wait.time >= least);
    let is_awaited =
        |late: &Candidate| late.rank.awaited >= AWAITED_SHARE * late.lateness || has_unnamed_waits;
    let least_awaited = (late.iter())
        .filter(|late| is_awaited(late))
        .map(|late| late.lateness)
        .reduce(f64::min)?;
    late.retain(|late| late.lateness >= AS_LATE * least_awaited);
    let ranks: BTreeSet<_> = late.iter().map(|late| late.rank.rank).collect();
    let chains = chains(job, &ranks);
    let delays: Vec<_> = (job.ranks.iter().filter(|rank| !ranks.contains(&rank.rank)))
        .map(|rank| delay(rank, &chains))
        .collect();
    let mean_delay = ratio(delays.iter().sum(), delays.len() as f64);
    if mean_delay < least {
        return None;
    }
    late.retain(is_awaited);
    let Candidate { rank, usual, .. } = late
        .iter()
        .max_by(|a, b| a.lateness.total_cmp(&b.lateness))?;
    let mut evidence = format!(
        "Rank {} was outside communication for {}, against a median of {} for the rest. They waited \
         {} each ({} of the job), directly or through other ranks.",
        rank.rank,
        time(rank.outside),
        time(*usual),
        time(mean_delay),
        percent(ratio(mean_delay, job.elapsed))
    );
    if rank.inside_on_other_threads > 0.0 {
        let others = time(rank.inside_on_other_threads);
        evidence += &format!(" Its other threads were inside for {others}.");
    }
    let mut remedy = "Spread the work more evenly, or find what else is done there, such as input \
                      and output. If the lateness follows the host and not the rank, check that host.";
    if !rank.has_finished {
        evidence += " It has not finished, so it may have hung or ended after its last call.";
        remedy = "Look in the job's output for a crash. If the job still runs, `rucx stall PID` shows \
                  who waits for that rank, and where. If it was only busy, spread the work more evenly.";
    }
    let culprits = Culprits::ranks(job, late.iter().map(|late| late.rank.rank));
    let summary = format!("The others waited for {}", culprits.text());
    Some(culprits.finding(Kind::LateRank, summary, evidence, remedy))
}
