//! How long payloads are written into a ring: through the cache, or past it.
//!
//! Between cores that share a cache, ordinary stores are best. Between chiplets or sockets each of
//! them must first take its line from the reader, and stores that go straight to memory are up to
//! three times as fast. A hypervisor hides which case holds and may change it at any time, so the
//! writer now and then times both kinds.

use std::hint::black_box;
use std::mem;
use std::ops::Range;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use super::ring::LINE;
use crate::datatype::copy_past_cache;

/// Shorter payloads always go through the cache.
const MIN_BULK: usize = 2048;
/// Payloads between two trials, once the trials agree.
const SETTLED_INTERVAL: u16 = 512;
/// Trials in a row that it takes to be settled.
const CONVICTION: i8 = 3;
/// More payloads than any ring holds.
const OVER_A_LAP: u16 = 4096;

/// Streaming stores win a trial if cached ones take more than so many eighths of their time.
#[derive(Clone, Copy)]
enum Margin {
    /// Once the writer's times are close, the reader is far away, and it too gets lines sooner from
    /// memory than from this core's cache.
    Narrow = 7,
    /// Streaming has a cost that the trial does not see: a copy through the staging buffer, or the
    /// reader's first trip to memory, which a short payload does not make up for.
    Clear = 12,
}

impl Margin {
    fn for_copy(len: usize) -> Self {
        if len < 8192 {
            Self::Clear
        } else {
            Self::Narrow
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stores {
    Cached,
    Streaming,
}

/// Streaming stores leave their lines in no cache, where cached ones are slow at any distance. Timed
/// there, they would lose for ever. So a trial warms a part of the ring, and times it a lap later.
enum Trial {
    DueIn(u16),
    /// One payload went through the cache here. With a second, any third as long fits the two.
    Warming {
        start: usize,
    },
    Warm {
        lines: Range<usize>,
        patience: u16,
    },
    /// The nanoseconds that cached stores took for `len` bytes.
    HalfDone {
        len: usize,
        cached: u128,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Plain(Stores),
    Timed(Stores),
}

pub(super) struct BulkWriter {
    /// Above zero if recent trials favour streaming stores.
    votes: i8,
    trial: Trial,
    /// Where a frame is packed on its way past the cache.
    staging: Vec<u8>,
}

impl Default for BulkWriter {
    fn default() -> Self {
        Self {
            votes: 0,
            trial: Trial::DueIn(0),
            staging: Vec::new(),
        }
    }
}

impl BulkWriter {
    /// Copies `from` to `to`, ordered before any later store.
    #[inline]
    pub fn copy(&mut self, from: &[u8], to: &mut [u8]) {
        let step = self.step_for(to);
        self.copy_by(step, Margin::for_copy(to.len()), from, to);
    }

    /// As [`Self::copy`], for the bytes that `pack` makes and counts.
    #[inline(always)]
    pub fn pack(&mut self, to: &mut [u8], pack: impl FnOnce(&mut [u8]) -> usize) -> usize {
        let step = self.step_for(to);
        let is_staged = step != Step::Plain(Stores::Cached);
        let packed = pack(if is_staged { self.stage(to.len()) } else { to });
        if is_staged {
            self.copy_staged(step, &mut to[..packed]);
        }
        packed
    }

    #[inline(never)]
    fn stage(&mut self, len: usize) -> &mut [u8] {
        self.staging.resize(len.max(self.staging.len()), 0);
        &mut self.staging[..len]
    }

    #[inline(never)]
    fn copy_staged(&mut self, step: Step, to: &mut [u8]) {
        let staging = mem::take(&mut self.staging);
        self.copy_by(step, Margin::Clear, &staging[..to.len()], to);
        self.staging = staging;
    }

    #[inline(always)]
    fn copy_by(&mut self, step: Step, margin: Margin, from: &[u8], to: &mut [u8]) {
        match step {
            Step::Plain(stores) => copy_with(stores, from, to),
            Step::Timed(stores) => self.record(from.len(), timed_copy(stores, from, to), margin),
        }
    }

    #[inline(always)]
    fn step_for(&mut self, to: &[u8]) -> Step {
        if to.len() < MIN_BULK || !cfg!(target_arch = "x86_64") {
            return Step::Plain(Stores::Cached);
        }
        let start = to.as_ptr().addr();
        self.step(start..start + to.len())
    }

    /// How to write the payload that goes to the addresses `to`.
    fn step(&mut self, to: Range<usize>) -> Step {
        let usual = Step::Plain(match self.votes {
            1.. => Stores::Streaming,
            _ => Stores::Cached,
        });
        match &mut self.trial {
            Trial::DueIn(left @ 1..) => {
                *left -= 1;
                return usual;
            }
            Trial::Warm { lines, .. } if lines.start <= to.start && to.end <= lines.end => {
                return Step::Timed(Stores::Cached);
            }
            Trial::Warm { lines, patience } if *patience > 0 && !to.contains(&lines.end) => {
                if to.contains(&lines.start) {
                    lines.start = to.end;
                }
                *patience -= 1;
                return usual;
            }
            Trial::HalfDone { .. } => return Step::Timed(Stores::Streaming),
            Trial::Warming { start } => {
                let (lines, patience) = (to.start.min(*start)..to.end, OVER_A_LAP);
                self.trial = Trial::Warm { lines, patience };
            }
            Trial::DueIn(0) | Trial::Warm { .. } => self.trial = Trial::Warming { start: to.start },
        }
        Step::Plain(Stores::Cached)
    }

    /// Takes the nanoseconds of a timed step.
    #[cold]
    fn record(&mut self, bytes: usize, took: u128, margin: Margin) {
        let Trial::HalfDone { len, cached } = self.trial else {
            let (len, cached) = (bytes, took);
            self.trial = Trial::HalfDone { len, cached };
            return;
        };
        let wins = 8 * cached * bytes as u128 > margin as u128 * took * len as u128;
        self.votes = (self.votes + if wins { 1 } else { -1 }).clamp(-CONVICTION, CONVICTION);
        let is_settled = self.votes.abs() == CONVICTION;
        self.trial = Trial::DueIn(if is_settled { SETTLED_INTERVAL } else { 0 });
    }
}

/// Returns nanoseconds.
#[cold]
fn timed_copy(stores: Stores, from: &[u8], to: &mut [u8]) -> u128 {
    // A source that is not in the cache would add the same time to both, and hide the difference.
    black_box(from.iter().step_by(LINE).fold(0, |all, byte| all | byte));
    fence(SeqCst);
    let start = Instant::now();
    copy_with(stores, from, to);
    // The time must include the stores that are still queued.
    fence(SeqCst);
    start.elapsed().as_nanos()
}

#[inline(always)]
fn copy_with(stores: Stores, from: &[u8], to: &mut [u8]) {
    match stores {
        Stores::Streaming => copy_past_cache(from, to),
        Stores::Cached => to.copy_from_slice(from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RING: usize = 1 << 20;

    /// A ring whose lines cost the writer what they were measured to cost on a Zen 4.
    struct Model {
        writer: BulkWriter,
        last_stores: Vec<Stores>,
        at: usize,
    }

    impl Model {
        /// Returns the share of the payloads that went past the cache.
        fn write(&mut self, lens: &[usize], is_far: bool) -> f64 {
            const PAYLOADS: usize = 5000;
            let mut streamed = 0;
            for &len in lens.iter().cycle().take(PAYLOADS) {
                let start = if self.at + len > RING { 0 } else { self.at };
                self.at = start + len + LINE;
                let step = self.writer.step(start..start + len);
                let (Step::Plain(stores) | Step::Timed(stores)) = step;
                let lines = &mut self.last_stores[start / LINE..(start + len) / LINE];
                let cost = |last: &Stores| match (stores, last) {
                    (Stores::Streaming, _) => 4,
                    (Stores::Cached, _) if is_far => 35,
                    (Stores::Cached, Stores::Streaming) => 8,
                    (Stores::Cached, Stores::Cached) => 2,
                };
                if matches!(step, Step::Timed(_)) {
                    let took = lines.iter().map(cost).sum();
                    self.writer.record(len, took, Margin::for_copy(len));
                }
                lines.fill(stores);
                streamed += usize::from(stores == Stores::Streaming);
            }
            streamed as f64 / PAYLOADS as f64
        }
    }

    #[test]
    fn packed_bytes_arrive_by_every_kind_of_step() {
        let mut writer = BulkWriter::default();
        let mut room = vec![0; 3 * MIN_BULK];
        for (round, len) in (0..=room.len()).step_by(37).enumerate() {
            writer.votes = if round / 9 % 2 == 0 { 1 } else { -1 };
            if matches!(writer.trial, Trial::DueIn(3..)) {
                writer.trial = Trial::DueIn(2);
            }
            let bytes: Vec<u8> = (0..len).map(|at| (at + round) as u8).collect();
            room.fill(0xee);
            let packed = writer.pack(&mut room, |to| {
                to[..len].copy_from_slice(&bytes);
                len
            });
            assert_eq!(room[..packed], bytes);
            assert!(room[packed..].iter().all(|&byte| byte == 0xee));
        }
        assert_eq!(writer.staging.len(), room.len());
    }

    #[test]
    fn the_stores_follow_the_reader_as_it_moves_away_and_back() {
        for lens in [&[2048][..], &[4096], &[16384], &[2048, 16384, 4096, 9024]] {
            let mut model = Model {
                writer: BulkWriter::default(),
                last_stores: vec![Stores::Cached; RING / LINE],
                at: 0,
            };
            for is_far in [false, true, false, true] {
                model.write(lens, is_far);
                let streamed = model.write(lens, is_far);
                let wrong = if is_far { 1.0 - streamed } else { streamed };
                assert!(wrong < 0.02, "{lens:?}, far: {is_far}, wrong: {wrong}");
            }
        }
    }
}
