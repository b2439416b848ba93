//! A call's buffer, in one block or scattered, among bytes that nothing may write.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use crate::datatype::{Array, BlockMut, Buffer, Plan, Shape};

const FILLER: u8 = 0xEE;
const GAP: usize = 3;

pub struct Memory {
    cells: Vec<u8>,
    /// Where the packed bytes lie.
    runs: Vec<Range<usize>>,
}

impl Memory {
    /// The array is valid for as long as the memory lives.
    pub fn lend(bytes: &[u8], is_scattered: bool, random: &mut Rng) -> (Self, Array) {
        // The start of each part, and the length and number of its runs.
        let (mut parts, mut runs, mut end, mut left) = (Vec::new(), Vec::new(), GAP, bytes.len());
        while left > 0 {
            let (mut len, mut count) = (left, 1);
            if is_scattered {
                len = random.usize(1..=left.min(bytes.len() / 5 + 1));
                count = random.usize(1..=(left / len).min(4));
            }
            parts.push((end, len, count));
            for _ in 0..count {
                runs.push(end..end + len);
                (end, left) = (end + len + GAP, left - len);
            }
        }
        let (mut cells, mut rest) = (vec![FILLER; end], bytes);
        for run in &runs {
            cells[run.clone()].copy_from_slice(rest.split_off(..run.len()).unwrap());
        }
        let base = cells.as_mut_ptr();
        let buffer = |(start, len, count): (usize, usize, usize)| {
            let block = Shape::Blocks {
                offset: 0,
                len,
                count: 1,
                stride: 0,
            };
            // SAFETY: the runs lie in the cells, which do not move.
            unsafe {
                match count {
                    1 => BlockMut::new(base.add(start), len).into(),
                    _ => Buffer::planned(
                        base.add(start),
                        count,
                        Arc::new(Plan::new(&[block], (len + GAP) as isize)),
                    ),
                }
            }
        };
        let array = Array::joining(parts.into_iter().map(buffer));
        (Self { cells, runs }, array)
    }

    /// Takes the packed bytes and overwrites them, as a program may once its call has ended.
    pub fn reclaim(&mut self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.cells.len());
        for run in &self.runs {
            bytes.extend_from_slice(&self.cells[run.clone()]);
            self.cells[run.clone()].fill(FILLER);
        }
        bytes
    }

    /// Whether nothing has written between the runs, or into them since they were reclaimed.
    pub fn is_blank(&self) -> bool {
        self.cells[0] == FILLER && self.cells[1..] == self.cells[..self.cells.len() - 1]
    }
}
