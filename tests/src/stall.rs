//! The reports of stalled calls in a job's output.

use crate::Outcome;

pub struct Stall<'a> {
    pub headline: &'a str,
    pub lines: Vec<&'a str>,
    outcome: &'a Outcome,
}

impl Stall<'_> {
    /// How many of its lines hold `piece`.
    pub fn count(&self, piece: &str) -> usize {
        let lines = self.lines.iter();
        lines.filter(|line| line.contains(piece)).count()
    }

    #[track_caller]
    pub fn assert_has(&self, piece: &str) {
        let Self {
            headline, outcome, ..
        } = self;
        assert!(
            self.count(piece) > 0,
            "no line under {headline:?} holds {piece:?}\n{outcome}"
        );
    }
}

impl Outcome {
    /// What a rank has reported of its calls of `routine`.
    pub fn stalls(&self, rank: u32, routine: &str) -> Vec<Stall<'_>> {
        let own = self.messages().into_iter().filter(|(by, _)| *by == rank);
        let own: Vec<_> = own.map(|(_, text)| text).collect();
        let start = format!("stalled in {routine} at ");
        let groups = own.chunk_by(|_, next| next.starts_with(' '));
        let reports = groups.filter(|group| group[0].starts_with(&start));
        let stall = |group: &[_]| Stall {
            headline: group[0],
            lines: group[1..].to_vec(),
            outcome: self,
        };
        reports.map(stall).collect()
    }

    /// Asserts that there is exactly one such report.
    #[track_caller]
    pub fn stall(&self, rank: u32, routine: &str) -> Stall<'_> {
        let mut reports = self.stalls(rank, routine);
        assert_eq!(
            reports.len(),
            1,
            "reports of {routine} by rank {rank}\n{self}"
        );
        reports.remove(0)
    }
}
