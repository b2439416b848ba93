//! The estimate of the time inside communication, and when to look at the stack. Times are in nanoseconds.
//!
//! Reading the clock twice costs most of a short message. So where calls follow each other closely, one in many
//! is timed and stands for them all. Long waits count their own time exactly.

/// The time between two timed calls, in which their cost is lost.
const WINDOW: u64 = 50_000;
/// After a far longer window the program has changed its pace, and the timed call is one of the first few since.
const LONGEST_STEADY: u64 = 8 * WINDOW;
const CALLS_SINCE_CHANGE: u64 = 8;
/// The stride follows so many, or it would depend on which call of a loop was timed last.
const WINDOWS_KNOWN: f64 = 16.0;
const LONGEST_STRIDE: u64 = 512;
/// An estimate above its window makes up for those below theirs. One far above is a call that was preempted.
const MOST_CARRIED: u64 = 2_000_000;
/// The time that one look at the stack stands for. It is short at first, for the sake of short jobs.
const QUANTA: [u64; 2] = [100_000, 4_000_000];
const QUANTA_SO_FAR: u64 = 128;
/// It is also long enough for the looks to take only this share of the job.
const SHARE_OF_LOOKS: f64 = 1.0 / 400.0;
const LONGEST_QUANTUM: u64 = 1_000_000_000;

/// Which of the process's calls are timed.
pub struct Sampler {
    last: u64,
    /// The mean distance between timed calls, and the next one's.
    stride: u64,
    drawn: u64,
    /// The calls and the time of the last few windows.
    pace: [f64; 2],
    random: fastrand::Rng,
}

/// A timed call's part in the estimate.
#[derive(Clone, Copy)]
pub struct Weight {
    calls: u64,
    is_steady: bool,
}

impl Sampler {
    pub fn new() -> Self {
        Self {
            last: 0,
            stride: 1,
            drawn: 1,
            pace: [1.0, WINDOW as f64],
            random: fastrand::Rng::with_seed(0),
        }
    }

    /// A timed call has ended, the last of so many `calls`. Returns also how many to leave untimed now. That is
    /// random, or a loop would always have the same of its calls timed.
    pub fn weigh(&mut self, now: u64, calls: u64) -> (Weight, u32) {
        let window = now.saturating_sub(std::mem::replace(&mut self.last, now));
        let weight = Weight {
            // Each call has had the same chance to be drawn, whatever the distance to this one.
            calls: if calls == self.drawn {
                self.stride
            } else {
                calls
            },
            is_steady: window <= LONGEST_STEADY,
        };
        let [known_calls, known_time] = &mut self.pace;
        *known_calls += (calls as f64 - *known_calls) / WINDOWS_KNOWN;
        *known_time += (window as f64 - *known_time) / WINDOWS_KNOWN;
        self.stride =
            ((*known_calls * WINDOW as f64 / *known_time) as u64).clamp(1, LONGEST_STRIDE);
        self.drawn = self.random.u64(1..2 * self.stride);
        (weight, self.drawn as u32 - 1)
    }
}

/// The time of one thread, or of several.
#[derive(Default)]
pub struct Account {
    pub inside: u64,
    pub waiting: u64,
    window_start: u64,
    inside_at_window_start: u64,
    carried: u64,
    /// The running mean of the calls in steady windows.
    usual: u64,
    /// What no call site has been given, and what no awaited rank has.
    unattributed: [u64; 2],
    /// Of the last two looks outside waits and inside, since one may have been preempted.
    costs: [[u64; 2]; 2],
}

impl Account {
    pub fn add(&mut self, inside: u64, waiting: u64) {
        self.inside += inside;
        self.waiting += waiting;
        self.unattributed[0] += inside;
        self.unattributed[1] += waiting;
    }

    /// A timed call has ended, after `time` that nothing else has counted.
    pub fn add_timed(&mut self, now: u64, time: u64, Weight { calls, is_steady }: Weight) {
        let window = now.saturating_sub(self.window_start);
        let room = window.saturating_sub(self.inside - self.inside_at_window_start);
        let alike = if is_steady {
            self.usual = (7 * self.usual + time) / 8;
            calls
        } else {
            calls.min(CALLS_SINCE_CHANGE)
        };
        let estimate = time * alike + self.usual * (calls - alike) + self.carried;
        self.add(estimate.min(room), 0);
        self.carried = estimate.saturating_sub(room).min(MOST_CARRIED);
        (self.window_start, self.inside_at_window_start) = (now, self.inside);
    }

    /// The time that is due to a call site, and, for a caller that waits, that due to the awaited ranks.
    pub fn take_due(&mut self, now: u64, is_waiting: bool) -> [u64; 2] {
        let quantum = (self.inside / QUANTA_SO_FAR).clamp(QUANTA[0], QUANTA[1]);
        let [one, other] = self.costs[usize::from(is_waiting)];
        let affordable = one.min(other) as f64 / SHARE_OF_LOOKS * self.inside as f64 / now as f64;
        let quantum = quantum.max((affordable as u64).min(LONGEST_QUANTUM));
        let [site, ranks] = &mut self.unattributed;
        [(site, true), (ranks, is_waiting)].map(|(time, is_wanted)| {
            match is_wanted && *time >= quantum {
                true => std::mem::take(time),
                false => 0,
            }
        })
    }

    pub fn note_cost(&mut self, is_waiting: bool, cost: u64) {
        let costs = &mut self.costs[usize::from(is_waiting)];
        *costs = [costs[1], cost];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a loop of calls, each with its time and the gap after it. Returns the estimate over the truth, and the
    /// share of the calls that were timed.
    fn simulate(calls: &[(u64, u64)], rounds: usize) -> (f64, f64) {
        let (mut account, mut now, mut truth, mut timed) = (Account::default(), 0, 0, 0);
        let (mut sampler, mut untimed, mut left, mut last) = (Sampler::new(), 0, 0u32, 0);
        for &(time, gap) in calls.iter().cycle().take(rounds * calls.len()) {
            (now, truth) = (now + time, truth + time);
            // As a timer does, with a coarse clock of 4 ms.
            if left == 0 || left.is_multiple_of(16) && last / 4_000_000 != now / 4_000_000 {
                let weight;
                (weight, untimed) = sampler.weigh(now, u64::from(untimed - left) + 1);
                account.add_timed(now, time, weight);
                (left, timed, last) = (untimed + 1, timed + 1, now);
            }
            (now, left) = (now + gap, left - 1);
        }
        assert!(account.inside <= now);
        let count = rounds * calls.len();
        (
            account.inside as f64 / truth as f64,
            timed as f64 / count as f64,
        )
    }

    #[test]
    fn calls_that_are_far_apart_are_all_timed() {
        let exchange = [(300, 60_000), (200, 20), (300_000, 20), (200_000, 20)];
        assert_eq!(simulate(&exchange, 100), (1.0, 1.0));
    }

    #[test]
    fn long_calls_among_short_ones_get_their_time() {
        let exchange = [(300, 20), (200, 20), (30_000, 20), (20_000, 5000)];
        let (ratio, share) = simulate(&exchange, 100_000);
        assert!(
            (0.95..1.05).contains(&ratio) && share < 0.5,
            "{ratio} {share}"
        );
    }

    #[test]
    fn a_long_call_after_a_pause_does_not_stand_for_the_quick_ones_before() {
        let phases = [
            vec![(100, 10); 5000],
            vec![(100, 60_000_000)],
            vec![(200_000, 10); 16],
        ];
        let (ratio, _) = simulate(&phases.concat(), 50);
        assert!((0.7..1.3).contains(&ratio), "{ratio}");
    }

    #[test]
    fn few_of_a_quick_loop_are_timed_and_give_its_time() {
        let burst = [vec![(20, 5); 63], vec![(3000, 10_000)]].concat();
        for calls in [&[(10, 2), (200, 2)][..], &[(100, 300)], &burst] {
            let (ratio, share) = simulate(calls, 2_000_000 / calls.len());
            assert!(
                (0.9..1.1).contains(&ratio) && share < 0.02,
                "{ratio} {share}"
            );
        }
    }
}
