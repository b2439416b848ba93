//! The probe's lines among a job's output, and the job's failure in words.

use std::time::Duration;

use crate::doctor::launch::Outcome;

/// The value in each `rucx-probe NAME VALUE`.
pub fn values<'a>(outcome: &'a Outcome, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let start = format!("rucx-probe {name} ");
    (outcome.output.lines()).filter_map(move |line| Some(line.split_once(&start)?.1.trim_end()))
}

/// The rank and the rest of each `rucx[RANK]: START...`, which `verbose=1` prints.
pub fn remarks<'a>(outcome: &'a Outcome, start: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
    outcome.output.lines().filter_map(move |line| {
        let (rank, text) = line.split_once("rucx[")?.1.split_once("]: ")?;
        Some((rank.parse().ok()?, text.strip_prefix(start)?))
    })
}

pub fn has_succeeded(outcome: &Outcome) -> bool {
    outcome.status.is_some_and(|status| status.success())
}

/// The rest of a sentence about a job that gave no answer, and the lines that it printed.
pub fn failure(outcome: &Outcome, timeout: Duration) -> String {
    let end = match outcome.status {
        Some(status) if status.success() => "ended without rucx's answer".into(),
        Some(status) => format!("failed, with {status}"),
        None => format!("did not end within {} s", timeout.as_secs()),
    };
    Vec::from_iter([end].into_iter().chain(outcome.quoted())).join("\n")
}
