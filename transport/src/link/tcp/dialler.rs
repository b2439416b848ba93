//! What the calls so far have shown: which devices answer, and how many calls there is room for.

use std::time::Duration;

use rustc_hash::FxHashMap;

/// With this many tentative calls in all, no peer gets a second one.
pub(super) const MAX_TENTATIVE: usize = 16;
/// How long an address's first call rings while others wait. Each later one rings four times as long.
pub(super) const FIRST_TURN: Duration = Duration::from_millis(100);
/// How long no more than each peer's one is made after descriptors have run out.
const THRIFT: Duration = Duration::from_secs(1);

/// The calls to the devices of one name, on any host.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    pub has_answered: bool,
    pub last_call: u64,
}

#[derive(Default)]
pub(super) struct Dialler {
    /// The sum of the rails' tentative calls.
    pub tentative: usize,
    calls_made: u64,
    /// How many tentative calls there were when descriptors last ran out, and when that was.
    exhaustion: Option<(usize, Duration)>,
    by_device: FxHashMap<u32, Record>,
}

impl Dialler {
    /// Returns the call's number.
    pub fn note_call(&mut self, device: u32) -> u64 {
        self.calls_made += 1;
        self.by_device.entry(device).or_default().last_call = self.calls_made;
        self.calls_made
    }

    pub fn note_answer(&mut self, device: u32) {
        self.by_device.entry(device).or_default().has_answered = true;
    }

    /// Halves the tentative calls for a while, so that the calls that count get descriptors.
    pub fn note_exhaustion(&mut self, now: Duration) {
        let is_fresh = |&(_, when): &(_, Duration)| now < when + FIRST_TURN;
        if !self.exhaustion.as_ref().is_some_and(is_fresh) {
            self.exhaustion = Some((self.tentative.min(self.room(now)), now));
        }
    }

    pub fn room(&self, now: Duration) -> usize {
        match self.exhaustion {
            Some((count, when)) if now < when + THRIFT => count / 2,
            _ => MAX_TENTATIVE,
        }
    }

    pub fn record(&self, device: u32) -> Record {
        self.by_device.get(&device).copied().unwrap_or_default()
    }
}
