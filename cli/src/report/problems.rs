//! What is wrong with a job's files, with like faults merged.

use rucx_record::report::{Damage, Unreadable, file_name};
use serde::Serialize;

use crate::ranks::describe_ranges;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Missing,
    Unreadable,
    Foreign,
    Newer,
    OtherJob,
    Misnamed,
    Empty,
    Cut,
    Damaged,
}

impl Fault {
    /// What follows "the files of ranks 0-3".
    fn of_several(self) -> &'static str {
        match self {
            Self::Missing => "are missing",
            Self::Unreadable => "cannot be read",
            Self::Foreign => "are not files of a rucx report",
            Self::Newer => "have a newer format; use a newer rucx",
            Self::OtherJob => "belong to another job",
            Self::Misnamed => "hold other ranks' records",
            Self::Empty => "are cut off before their first records",
            Self::Cut => "are cut off, and count as far as they go",
            Self::Damaged => "are damaged, and count as far as they are whole",
        }
    }
}

#[derive(Serialize)]
pub struct Problem {
    kind: Fault,
    /// Each range's first and last rank. A damaged file may claim billions of missing ones.
    ranks: Vec<(u32, u32)>,
    /// What follows the first file's name.
    cause: String,
}

impl Problem {
    pub fn text(&self) -> String {
        let (first, last) = self.ranks[0];
        let one = format!("{} {}", file_name(first), self.cause);
        let (ranks, fault) = (describe_ranges(&self.ranks), self.kind.of_several());
        let text = match self.kind {
            _ if self.ranks.len() == 1 && first == last => one,
            Fault::Unreadable => format!("the files of {ranks} {fault}; {one}"),
            _ => format!("the files of {ranks} {fault}"),
        };
        match self.kind {
            Fault::Missing => {
                text + "; use a directory that all hosts share, or copy their files into one"
            }
            _ => text,
        }
    }
}

/// Each kind of fault must be added in the order of the ranks.
#[derive(Default, Serialize)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn add(&mut self, kind: Fault, (first, last): (u32, u32), cause: impl ToString) {
        let Some(problem) = self.0.iter_mut().find(|problem| problem.kind == kind) else {
            let (ranks, cause) = (vec![(first, last)], cause.to_string());
            return self.0.push(Problem { kind, ranks, cause });
        };
        match problem.ranks.last_mut() {
            Some((_, end)) if end.checked_add(1) == Some(first) => *end = last,
            _ => problem.ranks.push((first, last)),
        }
    }

    pub fn add_unreadable(&mut self, rank: u32, cause: &Unreadable) {
        let kind = match cause {
            Unreadable::Io(_) => Fault::Unreadable,
            Unreadable::Foreign => Fault::Foreign,
            Unreadable::Newer(_) => Fault::Newer,
            Unreadable::Empty => Fault::Empty,
        };
        self.add(kind, (rank, rank), cause);
    }

    pub fn add_damage(&mut self, rank: u32, damage: Damage) {
        let kind = match damage {
            Damage::Cut { .. } => Fault::Cut,
            Damage::Garbled(_) => Fault::Damaged,
        };
        self.add(kind, (rank, rank), damage);
    }

    /// `present` is in order.
    pub fn add_missing(&mut self, present: &[u32], size: u32) {
        let mut next = 0;
        let within = present.iter().copied().filter(|&rank| rank < size);
        for rank in within.chain([size]) {
            if next < rank {
                self.add(Fault::Missing, (next, rank - 1), "is missing");
            }
            next = rank.saturating_add(1);
        }
    }

    /// Whether a file that counts has lost some of its records.
    pub fn has_partial_files(&self) -> bool {
        (self.0.iter()).any(|problem| matches!(problem.kind, Fault::Cut | Fault::Damaged))
    }

    pub fn texts(&self) -> Vec<String> {
        self.0.iter().map(Problem::text).collect()
    }
}
