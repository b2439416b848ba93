//! Adding up the time that ranks have spent in one routine, at one site or on one peer.

use super::job::Spent;

/// Each rank's part, which may come in pieces.
#[derive(Default)]
pub struct Parts(Vec<(u32, f64)>);

impl Parts {
    pub fn add(&mut self, rank: u32, time: f64) {
        self.0.push((rank, time));
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    pub fn total(mut self) -> Spent {
        self.0.sort_by_key(|&(rank, _)| rank);
        let mut spent = Spent::default();
        for pieces in self.0.chunk_by(|a, b| a.0 == b.0) {
            count(
                &mut spent,
                pieces[0].0,
                pieces.iter().map(|piece| piece.1).sum(),
            );
        }
        spent
    }
}

/// `time` is the whole of that rank's part.
pub fn count(spent: &mut Spent, rank: u32, time: f64) {
    spent.time += time;
    spent.rank_count += 1;
    if time > spent.longest {
        (spent.longest_rank, spent.longest) = (rank, time);
    }
}
