//! How long payloads are written into a ring: through the cache, or past it.
//!
//! Between cores that share a cache, ordinary stores are best. Between chiplets or sockets each of
//! them must first take its line from the reader, and stores that go straight to memory are up to
//! three times as fast. A hypervisor hides which case holds and may change it at any time, so the
//! writer now and then times both kinds.

use std::hint::black_box;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use super::ring::LINE;
use crate::layout::copy_past_cache;

/// Shorter payloads always go through the cache.
const MIN_BULK: usize = 2048;
/// Payloads between two trials while the trials agree, and while they do not.
const SETTLED_INTERVAL: u16 = 256;
const UNSETTLED_INTERVAL: u16 = 2;
/// Trials in a row that it takes to be settled.
const CONVICTION: i8 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stores {
    Cached,
    Streaming,
}

#[derive(Default)]
pub(super) struct BulkWriter {
    /// Above zero if recent trials favour streaming stores.
    votes: i8,
    until_trial: u16,
    /// The first half of a trial: a length, and the nanoseconds that cached stores took for it.
    cached_sample: Option<(usize, u128)>,
}

impl BulkWriter {
    /// Copies `from` to `to`, ordered before any later store.
    #[inline]
    pub fn copy(&mut self, from: &[u8], to: &mut [u8]) {
        if from.len() < MIN_BULK {
            return to.copy_from_slice(from);
        }
        if self.until_trial == 0 && cfg!(target_arch = "x86_64") {
            return self.copy_on_trial(from, to);
        }
        self.until_trial = self.until_trial.saturating_sub(1);
        copy_with(
            if self.votes > 0 {
                Stores::Streaming
            } else {
                Stores::Cached
            },
            from,
            to,
        );
    }

    #[cold]
    fn copy_on_trial(&mut self, from: &[u8], to: &mut [u8]) {
        let sample = self.cached_sample.take();
        let stores = if sample.is_some() {
            Stores::Streaming
        } else {
            Stores::Cached
        };
        // A source that is not in the cache would add the same time to both, and hide the difference.
        black_box(from.iter().step_by(LINE).fold(0, |all, byte| all | byte));
        fence(SeqCst);
        let start = Instant::now();
        copy_with(stores, from, to);
        // The time must include the stores that are still queued.
        fence(SeqCst);
        let took = start.elapsed().as_nanos();
        match sample {
            None => self.cached_sample = Some((from.len(), took)),
            Some((len, cached)) => {
                // Once the writer's times are close, the reader is far away, and it too gets lines
                // sooner from memory than from this core's cache.
                let wins = 8 * cached * from.len() as u128 > 7 * took * len as u128;
                self.votes =
                    (self.votes + if wins { 1 } else { -1 }).clamp(-CONVICTION, CONVICTION);
                let is_settled = self.votes.abs() == CONVICTION;
                self.until_trial = if is_settled {
                    SETTLED_INTERVAL
                } else {
                    UNSETTLED_INTERVAL
                };
            }
        }
    }
}

#[inline(always)]
fn copy_with(stores: Stores, from: &[u8], to: &mut [u8]) {
    match stores {
        Stores::Streaming => copy_past_cache(from, to),
        Stores::Cached => to.copy_from_slice(from),
    }
}
