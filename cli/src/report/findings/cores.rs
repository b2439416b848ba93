//! Ranks that had to wait for a processor.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Culprits, Finding, Kind, hosts_of};
use crate::ranks::describe;
use crate::report::job::{Job, Rank};
use crate::report::units::{counted, percent, ratio, time};

/// Ranks that mostly sleep can share a processor at no cost, so sharing must have cost this much...
const SHARED_SHARE: f64 = 0.10;
/// ...and more seconds than the start of a job does.
const SHARED_TIME: f64 = 0.25;
/// One rival that never sleeps takes half. Daemons and progress threads take far less.
const BUSY_SHARE: f64 = 0.40;
const BUSY_TIME: f64 = 1.0;

fn preempted_share(rank: &Rank) -> f64 {
    ratio(rank.preempted, rank.elapsed)
}

fn most_preempted<'a>(ranks: &[&'a Rank]) -> Option<&'a Rank> {
    (ranks.iter().copied()).max_by(|a, b| a.preempted.total_cmp(&b.preempted))
}

fn preemption(rank: &Rank) -> String {
    format!(
        "Rank {} was ready to run but had no processor for {} ({} of its time).",
        rank.rank,
        time(rank.preempted),
        percent(preempted_share(rank))
    )
}

/// Ranks that outnumber all the processors that they may use.
struct Crowd<'a> {
    ranks: Vec<&'a Rank>,
    cpus: Vec<u32>,
}

/// Tries each set of processors that some rank has, from the smallest up, and then all of them together.
fn crowds<'a>(host: &[&'a Rank]) -> Vec<Crowd<'a>> {
    // By first processor, so that a set meets only those that can lie within it.
    let mut left: BTreeMap<u32, BTreeMap<&[u32], Vec<&Rank>>> = BTreeMap::new();
    for rank in host {
        let alike = left.entry(rank.cpus[0]).or_default().entry(&rank.cpus);
        alike.or_default().push(rank);
    }
    let mut sets: Vec<&[u32]> = left.values().flat_map(BTreeMap::keys).copied().collect();
    sets.sort_by_key(|set| set.len());
    let all = Vec::from_iter(BTreeSet::from_iter(sets.concat()));
    let mut crowds = Vec::new();
    for set in sets.into_iter().chain([&all[..]]) {
        let is_within = |cpus: &[u32]| cpus.iter().all(|cpu| set.binary_search(cpu).is_ok());
        let ranks: Vec<&Rank> = (set.iter().filter_map(|cpu| left.get(cpu)).flatten())
            .filter(|(cpus, _)| is_within(cpus))
            .flat_map(|(_, ranks)| ranks.iter().copied())
            .collect();
        let has_suffered =
            |rank: &&Rank| rank.preempted >= SHARED_TIME && preempted_share(rank) >= SHARED_SHARE;
        if ranks.len() > set.len() && ranks.iter().any(has_suffered) {
            for rank in &ranks {
                (left.entry(rank.cpus[0]).or_default()).remove(&rank.cpus[..]);
            }
            let cpus = set.to_vec();
            crowds.push(Crowd { ranks, cpus });
        }
    }
    crowds
}

pub fn shared(job: &Job, _: &[Finding]) -> Option<Finding> {
    let mut hosts: BTreeMap<&str, Vec<&Rank>> = BTreeMap::new();
    for rank in job.ranks.iter().filter(|rank| !rank.cpus.is_empty()) {
        hosts.entry(&rank.host).or_default().push(rank);
    }
    let crowds: Vec<_> = hosts.values().flat_map(|host| crowds(host)).collect();
    let (crowd, worst) = (crowds.iter())
        .filter_map(|crowd| Some((crowd, most_preempted(&crowd.ranks)?)))
        .max_by(|a, b| a.1.preempted.total_cmp(&b.1.preempted))?;
    let ranks = crowds.iter().flat_map(|crowd| &crowd.ranks);
    let culprits = Culprits::ranks(job, ranks.map(|rank| rank.rank));
    let processors = match crowd.cpus[..] {
        [cpu] => format!("only processor {cpu}"),
        _ => format!("only {}", counted(crowd.cpus.len(), "processor")),
    };
    let summary = format!("Cores are shared by {}", culprits.text());
    let evidence = format!(
        "The bindings of {} allow them {processors} in all. {}",
        describe(crowd.ranks.iter().map(|rank| rank.rank)),
        preemption(worst)
    );
    let remedy = "Start no more ranks on a host than it has cores, and give each its own: `mpirun \
                  --bind-to core` (--report-bindings shows the result) or `srun --cpu-bind=cores`.";
    Some(culprits.finding(Kind::SharedCores, summary, evidence, remedy))
}

pub fn busy(job: &Job, earlier: &[Finding]) -> Option<Finding> {
    let crowded = hosts_of(earlier, &[Kind::SharedCores]);
    let ranks: Vec<_> = (job.ranks.iter())
        // A rank that waits gives its processor away, and loses nothing by that.
        .filter(|rank| rank.preempted - rank.waiting >= BUSY_TIME.max(BUSY_SHARE * rank.elapsed))
        .filter(|rank| !crowded.contains(&*rank.host))
        .collect();
    let evidence =
        preemption(most_preempted(&ranks)?) + " The job's own ranks do not explain that.";
    let culprits = Culprits::ranks(job, ranks.iter().map(|rank| rank.rank));
    let summary = format!(
        "Other threads or processes took the cores of {}",
        culprits.text()
    );
    let remedy = "Look for other jobs there with `top`. If the program has threads, lower \
                  OMP_NUM_THREADS or give each rank a core for each: `mpirun --map-by slot:PE=N`.";
    Some(culprits.finding(Kind::BusyCores, summary, evidence, remedy))
}
