//! How fast a lane has lately delivered long frames.

use std::time::Duration;

/// Observations lose half their weight whenever they span this long.
const MEMORY: f64 = 0.2;
/// What a guess weighs, in seconds of observation.
const GUESS: f64 = 0.001;
/// Bytes a second, before anything is known of any lane.
const FIRST_GUESS: f64 = 10e6;
/// What may be unacknowledged on a lane of which nothing is known.
const LEAST_WINDOW: usize = 256 << 10;
/// Beyond that, a lane may hold what it delivers in this many seconds.
const DEPTH: f64 = 0.05;

#[derive(Clone, Copy)]
pub(super) struct Speed {
    bytes: f64,
    seconds: f64,
}

impl Speed {
    pub fn guess(rate: Option<f64>) -> Self {
        Self {
            bytes: rate.unwrap_or(FIRST_GUESS) * GUESS,
            seconds: GUESS,
        }
    }

    /// Bytes a second; never zero.
    pub fn rate(self) -> f64 {
        self.bytes.max(1.0) / self.seconds
    }

    pub fn window(self) -> usize {
        LEAST_WINDOW + (self.rate() * DEPTH).min(self.bytes) as usize
    }

    /// The lane has had long frames to deliver for `time`, and has delivered `bytes` of them.
    pub fn observe(&mut self, bytes: usize, time: Duration) {
        self.bytes += bytes as f64;
        self.seconds += time.as_secs_f64();
        if self.seconds > MEMORY {
            (self.bytes, self.seconds) = (self.bytes / 2.0, self.seconds / 2.0);
        }
    }

    /// A lane that is passed over as slow is never measured again, so its figure drifts upwards
    /// until it gets a frame: it doubles in about a second.
    pub fn doubt(&mut self, time: Duration) {
        self.seconds = (self.seconds / (1.0 + 0.7 * time.as_secs_f64())).max(GUESS / 1000.0);
    }
}
