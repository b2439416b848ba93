//! The answers in words, with like ranks merged.

use std::collections::BTreeMap;

use rucx_record::Site;
use rucx_record::stall::{Activity, Answer};

use super::cycles::Graph;
use super::processes::State;
use super::ranks::{Rank, is_stalled};
use crate::ranks::{describe, list};
use crate::symbols::{Symbols, printable};

const MOST_GROUPS: usize = 12;
const MOST_CYCLES: usize = 4;
/// A longer cycle is shown by its ends.
const LONGEST_CYCLE: usize = 8;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Doing<'a> {
    Outside(State),
    Inside {
        site: &'a Site,
        activity: Activity,
        is_stalled: bool,
        communicator: &'a Option<String>,
    },
}

type Members<'a> = Vec<(&'a Rank, Option<&'a Answer>)>;

fn ranks_of(members: &Members) -> String {
    describe(members.iter().map(|(rank, _)| rank.number()))
}

impl Doing<'_> {
    fn briefly(&self) -> String {
        match self {
            Self::Outside(State::Stopped) => "stopped".into(),
            Self::Outside(_) => "outside MPI".into(),
            Self::Inside {
                activity: Activity::Working,
                ..
            } => "at work".into(),
            Self::Inside {
                site,
                activity: Activity::Polling,
                ..
            } => format!("in a loop of {}", site.routine),
            Self::Inside { site, .. } => format!("in {}", site.routine),
        }
    }
}

/// The groups of like ranks. The smallest come first, since the odd rank is the one to look at.
fn groups(ranks: &[Rank]) -> Vec<(Doing<'_>, Members<'_>)> {
    let mut groups = BTreeMap::<_, Members>::new();
    for rank in ranks {
        for answer in &rank.answers {
            let doing = Doing::Inside {
                site: &answer.site,
                activity: answer.activity,
                is_stalled: is_stalled(answer),
                communicator: &answer.communicator,
            };
            groups.entry(doing).or_default().push((rank, Some(answer)));
        }
        if rank.answers.is_empty() {
            (groups
                .entry(Doing::Outside(rank.process.state))
                .or_default())
            .push((rank, None));
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, members)| (members.len(), members[0].0.number()));
    groups
}

/// Such as "rank 2 is in MPI_Bcast, ranks 0-1 and 3-63 in MPI_Allreduce".
fn summary(groups: &[(Doing, Members)]) -> String {
    let mut merged = BTreeMap::<_, Members>::new();
    for (doing, members) in groups {
        merged.entry(doing.briefly()).or_default().extend(members);
    }
    let mut merged = Vec::from_iter(merged);
    merged.sort_by_key(|(_, members)| (members.len(), members[0].0.number()));
    let parts = merged.iter().enumerate().map(|(at, (doing, members))| {
        let ranks = ranks_of(members);
        let verb = match at {
            0 if ranks.starts_with("ranks") => " are",
            0 => " is",
            _ => "",
        };
        format!("{ranks}{verb} {doing}")
    });
    Vec::from_iter(parts).join(", ")
}

fn details(doing: &Doing, members: &Members, symbols: &mut Symbols) -> Vec<String> {
    let (first, is_one) = (
        members[0].0,
        members
            .iter()
            .all(|(rank, _)| rank.number() == members[0].0.number()),
    );
    let who = format!(
        "{} (pid {}{})",
        ranks_of(members),
        first.process.pid,
        if is_one { "" } else { ", ..." }
    );
    let &Doing::Inside {
        site,
        activity,
        is_stalled,
        ..
    } = doing
    else {
        let state = match first.process.state {
            State::Running => "computes, or makes only calls that do not wait",
            State::Sleeping => "sleeps outside MPI, as for a file, a lock or a timer",
            State::Stopped => "stopped by a signal or a debugger",
        };
        return vec![format!("{who}: {state}")];
    };
    let answers = || members.iter().filter_map(|&(_, answer)| answer);
    let idle = answers()
        .map(|answer| answer.idle)
        .min()
        .unwrap_or_default();
    let state = match activity {
        Activity::Working => "does other work between such calls".into(),
        _ if is_stalled => format!("nothing has moved for {} s", idle.as_secs()),
        _ => "not stalled: something has moved in the last second".into(),
    };
    let place = symbols
        .describe(site)
        .map_or(String::new(), |place| format!(" at {place}"));
    let mut lines = vec![format!("{who}: {}{place}; {state}", site.routine)];
    let shown = answers()
        .next()
        .filter(|_| is_stalled)
        .map_or(&[][..], |answer| &answer.lines);
    let whose = match answers().all(|answer| answer.lines == shown) {
        true => String::new(),
        false => format!("[rank {}] ", first.number()),
    };
    lines.extend(shown.iter().map(|line| format!("  {whose}{line}")));
    lines
}

fn cycle(numbers: &[u32], ranks: &[Rank]) -> String {
    let members = || ranks.iter().filter(|rank| numbers.contains(&rank.number()));
    let answers = || members().flat_map(|rank| &rank.answers);
    let step = |number: &u32| {
        let rank = members().find(|rank| rank.number() == *number);
        format!(
            "rank {number} ({})",
            rank.map_or("", |rank| &rank.answers[0].site.routine)
        )
    };
    let mut steps = Vec::from_iter(numbers.iter().map(step));
    if steps.len() > LONGEST_CYCLE {
        let hidden = LONGEST_CYCLE / 2..steps.len() - 1;
        steps.splice(hidden.clone(), [format!("{} more", hidden.len())]);
    }
    let ways_out = [
        (
            answers().any(|answer| answer.activity == Activity::Polling),
            "a loop gives up or probes for something else",
        ),
        (
            answers().any(|answer| answer.has_threads),
            "another thread steps in",
        ),
    ];
    let ways_out = Vec::from_iter(
        ways_out
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, way)| *way),
    );
    let unless = match ways_out.is_empty() {
        true => String::new(),
        false => format!(", unless {}", ways_out.join(", or ")),
    };
    format!(
        "cycle: {} -> rank {}. Each waits for the next: a deadlock{unless}.",
        steps.join(" -> "),
        numbers[0]
    )
}

fn verdict(ranks: &[Rank]) -> Vec<String> {
    let graph = Graph::of(ranks);
    let (cycles, awaited) = (graph.cycles(), graph.awaited());
    let mut lines = Vec::from_iter(
        cycles
            .iter()
            .take(MOST_CYCLES)
            .map(|numbers| cycle(numbers, ranks)),
    );
    if cycles.len() > MOST_CYCLES {
        lines.push(format!("and {} more cycles", cycles.len() - MOST_CYCLES));
    }
    if !ranks.iter().flat_map(|rank| &rank.answers).any(is_stalled) {
        lines.push("No rank here is stalled in a call.".into());
    } else if cycles.is_empty() {
        let mut next = Vec::from_iter(
            (!awaited.is_empty())
                .then(|| format!("at {}, for which others wait", describe(awaited))),
        );
        next.extend(
            (ranks.len() < ranks[0].process.identity.ranks as usize)
                .then(|| "on the job's other hosts".to_owned()),
        );
        lines.push(match next.is_empty() {
            true => "No cycle was found.".into(),
            false => format!("No cycle was found. Look {}.", list(&next)),
        });
    }
    lines
}

/// `ranks` are those of one job on one host, and at least one.
pub fn of(ranks: &[Rank], symbols: &mut Symbols) -> String {
    let (identity, groups) = (&ranks[0].process.identity, groups(ranks));
    let mut lines = vec![
        format!(
            "{} has {} of the {} ranks of job {}:",
            identity.host,
            ranks.len(),
            identity.ranks,
            identity.job
        ),
        summary(&groups),
        String::new(),
    ];
    for (doing, members) in groups.iter().take(MOST_GROUPS) {
        lines.extend(details(doing, members, symbols));
    }
    if groups.len() > MOST_GROUPS {
        let rest = groups[MOST_GROUPS..]
            .iter()
            .flat_map(|(_, members)| members);
        lines.push(format!(
            "{}: in other places",
            describe(rest.map(|(rank, _)| rank.number()))
        ));
    }
    lines.push(String::new());
    lines.extend(verdict(ranks));
    lines.iter().map(|line| printable(line) + "\n").collect()
}
