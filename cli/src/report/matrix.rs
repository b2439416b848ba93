//! Bytes by sender and receiver, in a square whose size does not follow the job's.

use serde::Serialize;

/// Each cell then has several pixels on the page.
const MOST_BINS: u32 = 64;

#[derive(Default, Serialize)]
pub struct Matrix {
    pub ranks_per_bin: u32,
    /// A row for each bin of senders.
    pub bytes: Vec<Vec<u64>>,
}

impl Matrix {
    pub fn new(ranks: u32) -> Self {
        let ranks_per_bin = ranks.div_ceil(MOST_BINS).max(1);
        let bins = ranks.div_ceil(ranks_per_bin) as usize;
        Self {
            ranks_per_bin,
            bytes: vec![vec![0; bins]; bins],
        }
    }

    /// Both are ranks of the job.
    pub fn add(&mut self, sender: u32, receiver: u32, bytes: u64) {
        let [row, column] = [sender, receiver].map(|rank| (rank / self.ranks_per_bin) as usize);
        self.bytes[row][column] = self.bytes[row][column].saturating_add(bytes);
    }
}
