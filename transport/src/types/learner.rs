//! Finding the fastest of a few ways to do one thing, by timing them in turn on the real work.
//!
//! No way may differ from another in its result. A trial is followed by a rest that is long enough
//! for the time lost on slower ways to be about a hundredth of the whole, so the choice also follows
//! a change of placement.

/// Timed uses of each way. Their median withstands an interrupt or two.
const SAMPLES: usize = 5;
/// A way whose first two samples are both this many times the best so far gets no more.
const HOPELESS: f32 = 1.5;
/// A way takes over only at this share of the present one's cost, so that equals do not alternate.
const CLEARLY_BETTER: f32 = 0.95;
/// Uses between two trials, for each use's worth of time that the first has lost.
const REST_PER_LOSS: f32 = 100.0;
/// What a sample loses by being timed, in uses.
const TIMING_LOSS: f32 = 0.25;
/// A way that seems slower than this many times the best was probably interrupted.
const WORST_RATIO: f32 = 8.0;
const LONGEST_REST: u64 = 1 << 17;

pub(crate) struct Learner {
    ways: u8,
    best: u8,
    has_learnt: bool,
    uses: u64,
    /// The use with which the next trial starts.
    due: u64,
    trial: Option<Box<Trial>>,
}

#[derive(Default)]
struct Trial {
    /// The cost and the uses of each way that has had its turn.
    results: Vec<(f32, u32)>,
    /// Those of the way whose turn it is.
    samples: Vec<f32>,
    uses: u32,
}

/// How to do the work once.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub way: usize,
    /// In a trial, how often the way has been used before in its turn. Once that has warmed it up, the
    /// caller times a use, and goes on so, one at a time, for as long as it gets this.
    pub on_trial: Option<u32>,
}

impl Learner {
    /// `guess` serves for the first `patience` uses.
    pub fn new(ways: usize, guess: usize, patience: u64) -> Self {
        Self {
            ways: ways as u8,
            best: guess as u8,
            has_learnt: false,
            uses: 0,
            due: patience,
            trial: None,
        }
    }

    /// Replaces the guess, unless there is a result.
    pub fn guess(&mut self, way: usize) {
        if !self.has_learnt {
            self.best = way as u8;
        }
    }

    /// The way in use between trials.
    pub fn best(&self) -> usize {
        self.best.into()
    }

    /// `None` before the end of the first trial.
    pub fn learnt(&self) -> Option<usize> {
        self.has_learnt.then_some(self.best())
    }

    /// The uses that are left before the next trial.
    pub fn rest(&self) -> u64 {
        self.due.saturating_sub(self.uses)
    }

    /// Counts a use that left no choice.
    pub fn count(&mut self) {
        self.uses += 1;
    }

    #[inline(always)]
    pub fn pick(&mut self) -> Pick {
        self.uses += 1;
        if self.uses > self.due {
            return self.pick_for_trial();
        }
        let (way, on_trial) = (self.best(), None);
        Pick { way, on_trial }
    }

    #[cold]
    fn pick_for_trial(&mut self) -> Pick {
        let trial = self.trial.get_or_insert_default();
        let (way, on_trial) = (trial.results.len(), Some(trial.uses));
        trial.uses = trial.uses.saturating_add(1);
        Pick { way, on_trial }
    }

    /// Takes the nanoseconds of a use that was on trial, in which `bytes` were moved.
    #[cold]
    pub fn record(&mut self, nanos: f32, bytes: usize) {
        let Some(trial) = &mut self.trial else { return };
        let Trial {
            results,
            samples,
            uses,
        } = &mut **trial;
        samples.push(nanos.max(1.0) / bytes as f32);
        samples.sort_by(f32::total_cmp);
        let is_hopeless = |&(cost, _): &(f32, u32)| samples[0] > HOPELESS * cost;
        if samples.len() == SAMPLES || samples.len() == 2 && results.iter().any(is_hopeless) {
            results.push((samples[(samples.len() - 1) / 2], std::mem::take(uses)));
            samples.clear();
        }
        if results.len() == self.ways.into() {
            let results = std::mem::take(results);
            self.conclude(&results);
        }
    }

    fn conclude(&mut self, results: &[(f32, u32)]) {
        let cost = |way: usize| results[way].0;
        let cheapest = (0..results.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b)));
        let better = cheapest.filter(|&way| cost(way) < CLEARLY_BETTER * cost(self.best()));
        self.best = better.map_or(self.best, |way| way as u8);
        let loss = results.iter().map(|&(each, uses)| {
            let ratio = (each / cost(self.best())).clamp(1.0, WORST_RATIO);
            (ratio - 1.0) * uses as f32 + TIMING_LOSS * SAMPLES as f32
        });
        // A new choice may be a fluke, so it is checked sooner.
        let rest = loss.sum::<f32>() * REST_PER_LOSS / if better.is_some() { 4.0 } else { 1.0 };
        // Two sides that exchange messages in step then hold their trials in step too. Otherwise each
        // would time a way while the other hinders it by using another.
        let rest = (rest as u64).min(LONGEST_REST);
        self.due = (self.uses + rest).next_multiple_of(rest.next_power_of_two());
        (self.trial, self.has_learnt) = (None, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the time taken as a multiple of the least possible. Every 50th use is interrupted.
    fn run(learner: &mut Learner, costs: [f32; 3], uses: usize) -> f32 {
        let mut random = fastrand::Rng::with_seed(1);
        let mut total = 0.0;
        for _ in 0..uses {
            let Pick { way, on_trial } = learner.pick();
            total += f64::from(costs[way]);
            if on_trial > Some(0) {
                let interrupt = if random.u8(..50) == 0 { 1e6 } else { 0.0 };
                learner.record(costs[way] * (1.0 + 0.04 * random.f32()) + interrupt, 1);
            }
        }
        total as f32 / uses as f32 / costs.into_iter().reduce(f32::min).unwrap()
    }

    #[test]
    fn it_follows_the_fastest_way_and_loses_under_two_percent() {
        let mut learner = Learner::new(3, 0, 32);
        assert_eq!(learner.learnt(), None);
        for (costs, fastest) in [
            ([100.0, 300.0, 700.0], 0),
            ([500.0, 400.0, 100.0], 2),
            ([120.0, 100.0, 130.0], 1),
            ([100.0, 110.0, 110.0], 0),
        ] {
            run(&mut learner, costs, 20_000);
            assert_eq!(learner.learnt(), Some(fastest));
            let slowdown = run(&mut learner, costs, 200_000);
            assert!(slowdown < 1.02, "{costs:?}: {slowdown}");
        }
    }

    #[test]
    fn equals_do_not_alternate() {
        let mut learner = Learner::new(3, 1, 0);
        for _ in 0..20 {
            run(&mut learner, [100.0; 3], 1000);
            assert_eq!(learner.learnt(), Some(1));
        }
    }
}
