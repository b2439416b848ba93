//! Who waits for whom, and the cycles in that.

use std::collections::{BTreeMap, BTreeSet};

use rucx_record::stall::Answer;

use super::ranks::{Rank, is_stalled};

const FINALIZE: &str = "MPI_Finalize";

/// A thread goes on only when some rank of each list has.
type Needs = Vec<Vec<u32>>;

pub struct Graph {
    /// For each rank whose threads are all stalled, the needs of each.
    stalled: BTreeMap<u32, Vec<Needs>>,
}

struct Builder<'a> {
    answers: BTreeMap<u32, &'a [Answer]>,
    is_whole_job: bool,
}

impl<'a> Builder<'a> {
    /// The answer of a rank that is in the same collective as `own`.
    fn fellow(&self, rank: u32, own: &Answer) -> Option<&'a Answer> {
        let is_alike = |other: &&Answer| {
            (other.collective, &other.site.routine) == (own.collective, &own.site.routine)
        };
        own.collective
            .and(self.answers.get(&rank)?.iter().find(is_alike))
    }

    fn needs(&self, own: &'a Answer) -> Needs {
        if own.site.routine == FINALIZE {
            let is_late =
                |answers: &[Answer]| answers.iter().all(|other| other.site.routine != FINALIZE);
            let late = self.answers.iter().filter(|(_, answers)| is_late(answers));
            return late.map(|(&rank, _)| vec![rank]).collect();
        }
        // The members of a collective that goes by messages wait for each other, but only because of those outside it.
        let (mut seen, mut open, mut outside) = (BTreeSet::new(), vec![own], BTreeSet::new());
        while let Some(answer) = open.pop() {
            for list in &answer.needs {
                match list[..] {
                    [rank] if self.fellow(rank, own).is_some() => {
                        open.extend(self.fellow(rank, own).filter(|_| seen.insert(rank)));
                    }
                    _ => _ = outside.insert(list),
                }
            }
        }
        // With nobody outside, they are in different calls, such as the fences of two windows.
        match outside.is_empty() && self.is_whole_job {
            true => own.needs.clone(),
            false => outside.into_iter().cloned().collect(),
        }
    }
}

impl Graph {
    pub fn of(ranks: &[Rank]) -> Self {
        let builder = Builder {
            answers: ranks
                .iter()
                .map(|rank| (rank.number(), &rank.answers[..]))
                .collect(),
            is_whole_job: ranks
                .iter()
                .all(|rank| rank.process.identity.ranks as usize == ranks.len()),
        };
        let stalled = (builder.answers.iter())
            .filter(|(_, answers)| !answers.is_empty() && answers.iter().all(is_stalled))
            .map(|(&rank, answers)| {
                (
                    rank,
                    answers.iter().map(|answer| builder.needs(answer)).collect(),
                )
            });
        Self {
            stalled: stalled.collect(),
        }
    }

    /// The ranks that stalled ones wait for, and that are not stalled themselves.
    pub fn awaited(&self) -> BTreeSet<u32> {
        let all = self.stalled.values().flatten().flatten().flatten();
        all.copied()
            .filter(|rank| !self.stalled.contains_key(rank))
            .collect()
    }

    /// The ranks that can never go on, each with a list of such ranks that it needs.
    fn deadlocked(&self) -> BTreeMap<u32, &[u32]> {
        let mut stuck = BTreeMap::from_iter(self.stalled.keys().map(|&rank| (rank, &[][..])));
        loop {
            let is_hopeless = |list: &&Vec<u32>| {
                !list.is_empty() && list.iter().all(|rank| stuck.contains_key(rank))
            };
            let still = stuck.keys().filter_map(|rank| {
                let lists = self.stalled[rank]
                    .iter()
                    .map(|needs| needs.iter().find(is_hopeless));
                Some((*rank, &lists.collect::<Option<Vec<_>>>()?[0][..]))
            });
            let still = BTreeMap::from_iter(still);
            if still.len() == stuck.len() {
                return still;
            }
            stuck = still;
        }
    }

    /// In each, every rank waits for the next, and the last for the first, which is the lowest.
    pub fn cycles(&self) -> Vec<Vec<u32>> {
        let (stuck, mut seen, mut cycles) = (self.deadlocked(), BTreeSet::new(), Vec::new());
        for &start in stuck.keys() {
            let (mut path, mut rank) = (Vec::new(), start);
            while seen.insert(rank) {
                path.push(rank);
                rank = stuck[&rank][0];
            }
            if let Some(first) = path.iter().position(|&other| other == rank) {
                let mut cycle = path.split_off(first);
                let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at]);
                cycle.rotate_left(lowest.unwrap_or(0));
                cycles.push(cycle);
            }
        }
        cycles
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn waiting(routine: &str, needs: &[&[u32]]) -> Answer {
        let mut answer = Answer {
            idle: Duration::from_secs(5),
            needs: needs.iter().map(|list| list.to_vec()).collect(),
            collective: (routine == "MPI_Allreduce").then_some(0),
            ..Answer::default()
        };
        answer.site.routine = routine.into();
        answer
    }

    fn receive(needs: &[&[u32]]) -> Vec<Answer> {
        vec![waiting("MPI_Recv", needs)]
    }

    fn cycles(size: u32, answers: Vec<Vec<Answer>>) -> Vec<Vec<u32>> {
        let ranks = answers.into_iter().zip(0..).map(|(answers, number)| {
            let mut rank = Rank {
                answers,
                ..Rank::default()
            };
            (rank.process.identity.rank, rank.process.identity.ranks) = (number, size);
            rank
        });
        Graph::of(&Vec::from_iter(ranks)).cycles()
    }

    #[test]
    fn those_that_wait_for_a_cycle_are_not_part_of_it() {
        let answers = vec![
            receive(&[&[2]]),
            receive(&[&[2]]),
            receive(&[&[1]]),
            receive(&[&[3]]),
        ];
        assert_eq!(cycles(4, answers), [vec![1, 2], vec![3]]);
    }

    #[test]
    fn a_rank_that_can_still_send_breaks_a_cycle_only_if_it_is_enough() {
        let with = |needs| cycles(3, vec![receive(needs), receive(&[&[0]]), vec![]]);
        assert!(with(&[&[1, 2]]).is_empty());
        assert_eq!(with(&[&[2], &[1]]), [[0, 1]]);
    }

    #[test]
    fn a_thread_that_moves_breaks_a_cycle() {
        let threads = vec![waiting("MPI_Recv", &[&[1]]), Answer::default()];
        assert!(cycles(2, vec![threads, receive(&[&[0]])]).is_empty());
    }

    #[test]
    fn members_of_one_collective_wait_for_whoever_is_outside_it() {
        let member = |needs| vec![waiting("MPI_Allreduce", needs)];
        let with = |third| cycles(3, vec![member(&[&[1]]), member(&[&[0], &[2]]), third]);
        assert!(with(vec![]).is_empty());
        assert_eq!(with(receive(&[&[0]])), [[0, 2]]);
        // The rank that they wait for is on another host.
        assert!(cycles(3, vec![member(&[&[1]]), member(&[&[0]])]).is_empty());
    }
}
