//! Finding the fastest of a few ways to do one thing, by timing them in turn on the real work.
//!
//! No way may differ from another in its result. A trial is followed by a rest that is long enough
//! for the time lost on slower ways to be about a hundredth of the whole, so the choice also follows
//! a change of placement. A lasting change in the time of the chosen way ends the rest sooner.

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
/// Uses between two that are timed during a rest, where the caller does that.
const USES_PER_CHECK: u64 = 64;
/// So many checks in a row that differ from the trial by this factor show a change.
const CHANGED_CHECKS: u8 = 4;
const CHANGE: f32 = 1.4;
/// The part of a rest that a change can end it at. It grows with each trial that a change has brought, so that
/// constant change costs no more than none.
const LEAST_SHARE: f32 = 1.0 / 32.0;

pub(crate) struct Learner {
    ways: u8,
    best: u8,
    has_learnt: bool,
    uses: u64,
    /// The use with which the next trial starts.
    due: u64,
    trial: Option<Box<Trial>>,
    watch: Watch,
}

/// How a rest looks out for a change.
struct Watch {
    /// That of the chosen way in the last trial.
    cost: f32,
    unusual_checks: u8,
    share: f32,
    /// The use from which checks are made.
    from: u64,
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
            watch: Watch {
                cost: 0.0,
                unusual_checks: 0,
                share: LEAST_SHARE,
                from: u64::MAX,
            },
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

    /// Whether the last use, which was not on trial, should be timed for [`Learner::check`].
    #[inline(always)]
    pub fn wants_check(&self) -> bool {
        self.uses.is_multiple_of(USES_PER_CHECK) && self.uses >= self.watch.from
    }

    /// As [`Learner::record`], for such a use.
    #[cold]
    pub fn check(&mut self, nanos: f32, bytes: usize) {
        let Watch {
            cost,
            unusual_checks,
            ..
        } = &mut self.watch;
        let is_unusual = !(*cost / CHANGE..*cost * CHANGE).contains(&(nanos / bytes as f32));
        *unusual_checks = u8::from(is_unusual) * unusual_checks.saturating_add(1);
        if *unusual_checks >= CHANGED_CHECKS {
            self.due = self.due.min(self.uses.next_multiple_of(USES_PER_CHECK));
        }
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
        let share = match self.watch.unusual_checks >= CHANGED_CHECKS {
            true => (2.0 * self.watch.share).min(1.0),
            false => (self.watch.share / 4.0).max(LEAST_SHARE),
        };
        self.watch = Watch {
            cost: cost(self.best()),
            unusual_checks: 0,
            share,
            from: self.uses + (share * rest as f32) as u64,
        };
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
            let interrupt = if random.u8(..50) == 0 { 1e6 } else { 0.0 };
            let nanos = costs[way] * (1.0 + 0.04 * random.f32()) + interrupt;
            if on_trial > Some(0) {
                learner.record(nanos, 1);
            } else if on_trial.is_none() && learner.wants_check() {
                learner.check(nanos, 1);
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
    fn a_change_ends_a_long_rest() {
        let mut learner = Learner::new(3, 0, 0);
        run(&mut learner, [100.0, 300.0, 700.0], 500);
        assert!(learner.rest() > 2000);
        run(&mut learner, [200.0, 100.0, 700.0], 400);
        assert_eq!(learner.learnt(), Some(1));
    }

    #[test]
    fn changes_that_leave_the_choice_as_it_was_lose_under_two_percent() {
        let mut learner = Learner::new(3, 0, 0);
        let spells = (0..1000).map(|spell| [1.0, 2.0, 4.0][spell % 3]);
        let slowdowns = spells.map(|scale| {
            run(
                &mut learner,
                [100.0, 300.0, 700.0].map(|cost| scale * cost),
                300,
            )
        });
        let slowdown = slowdowns.sum::<f32>() / 1000.0;
        assert!(slowdown < 1.02, "{slowdown}");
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
