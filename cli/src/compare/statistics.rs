//! Whether one set of times is shorter than another, by the exact Mann-Whitney test.
//!
//! It goes by order alone, so it assumes no bell curve, and one run that met a cold cache or a busy
//! neighbour cannot decide it.

/// The chance of any wrong "faster" or "slower" in a whole comparison.
const RISK: f64 = 0.05;
/// Steady jobs differ measurably by less than anybody would act on.
const NEGLIGIBLE: f64 = 0.01;

/// Ratios of the first contender's time to the second's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Faster(Ratio),
    Slower(Ratio),
    NoDifference(Ratio),
    /// No order of so few times would be unlikely enough.
    TooFewRuns,
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

/// The least, the median and the greatest.
pub fn spread(values: &[f64]) -> Option<[f64; 3]> {
    let values = sorted(values.iter().copied());
    let last = values.len().checked_sub(1)?;
    let median = (values[last / 2] + values[last.div_ceil(2)]) / 2.0;
    Some([values[0], median, values[last]])
}

/// For `m` and `n` times from one source, the chance that each number of pairs has the first's above
/// the second's.
fn chances(m: usize, n: usize) -> Vec<f64> {
    let mut by_n = vec![vec![1.0]; n + 1];
    for m in 1..=m {
        for n in 1..=n {
            // The longest time is the first's, and above all `n` others, or else it is the second's.
            let share = m as f64 / (m + n) as f64;
            let mut next = vec![0.0; m * n + 1];
            for (pairs, chance) in by_n[n].iter().enumerate() {
                next[pairs + n] += share * chance;
            }
            for (pairs, chance) in by_n[n - 1].iter().enumerate() {
                next[pairs] += (1.0 - share) * chance;
            }
            by_n[n] = next;
        }
    }
    by_n.swap_remove(n)
}

/// The most pairs that may speak against a difference. The risk is shared among the `comparisons`,
/// and between their two directions.
fn most_exceptions(m: usize, n: usize, comparisons: usize) -> Option<usize> {
    let mut allowed = RISK / (2 * comparisons) as f64;
    let affordable = chances(m, n).into_iter().take_while(|chance| {
        allowed -= chance;
        allowed >= 0.0
    });
    affordable.count().checked_sub(1)
}

pub fn rounds_needed(comparisons: usize) -> usize {
    let too_few =
        (1..).take_while(|&rounds| most_exceptions(rounds, rounds, comparisons).is_none());
    too_few.count() + 1
}

/// The estimate and its interval are Hodges and Lehmann's, from the ratios of all pairs of times.
pub fn judge(first: &[f64], second: &[f64], comparisons: usize) -> Verdict {
    let ratios = sorted(first.iter().flat_map(|a| second.iter().map(move |b| a / b)));
    let exceptions = most_exceptions(first.len(), second.len(), comparisons);
    let Some((exceptions, [_, estimate, _])) = exceptions.zip(spread(&ratios)) else {
        return Verdict::TooFewRuns;
    };
    let ratio = Ratio {
        estimate,
        low: ratios[exceptions],
        high: ratios[ratios.len() - 1 - exceptions],
    };
    if ratio.high < 1.0 && estimate <= 1.0 - NEGLIGIBLE {
        Verdict::Faster(ratio)
    } else if ratio.low > 1.0 && estimate >= 1.0 + NEGLIGIBLE {
        Verdict::Slower(ratio)
    } else {
        Verdict::NoDifference(ratio)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEADY: [f64; 6] = [10.0, 10.2, 9.9, 10.1, 10.3, 9.8];

    #[test]
    fn the_limits_are_those_of_the_published_tables() {
        // Two-sided, at 5%.
        let limits = [(3, 3), (4, 4), (5, 5), (6, 6), (5, 8), (10, 10), (20, 20)];
        let limits = limits.map(|(m, n)| most_exceptions(m, n, 1));
        assert_eq!(limits[0], None);
        assert_eq!(limits[1..], [0, 2, 5, 6, 23, 127].map(Some));
        assert_eq!([1, 2].map(rounds_needed), [4, 5]);
    }

    #[test]
    fn equal_contenders_are_told_apart_no_more_often_than_the_risk() {
        // Every way to deal twelve times out to two contenders.
        let deals = (0..1u32 << 12).filter(|deal| deal.count_ones() == 6);
        let is_wrong = |deal: &u32| {
            let hand = |bit| (0..12).filter(move |at| deal >> at & 1 == bit);
            let times = |bit| Vec::from_iter(hand(bit).map(|at| f64::from(at + 1)));
            !matches!(judge(&times(0), &times(1), 2), Verdict::NoDifference(_))
        };
        let share = deals.clone().filter(is_wrong).count() as f64 / deals.count() as f64;
        assert!(share > 0.0 && 2.0 * share <= RISK, "{share}");
    }

    #[test]
    fn a_clear_difference_has_a_direction_and_a_size() {
        let quick = STEADY.map(|time| time * 0.8);
        let Verdict::Faster(ratio) = judge(&quick, &STEADY, 2) else {
            panic!("not faster");
        };
        assert!((ratio.estimate - 0.8).abs() < 1e-9 && ratio.low < 0.8 && ratio.high > 0.8);
        assert!(matches!(judge(&STEADY, &quick, 2), Verdict::Slower(_)));
    }

    #[test]
    fn noise_one_bad_run_or_a_trifle_is_no_difference() {
        let noisy = [7.0, 12.0, 8.0, 11.0, 9.0, 9.5];
        let one_bad = [10.0, 10.1, 9.9, 10.2, 9.85, 60.0];
        for (first, second) in [
            (noisy, STEADY),
            (one_bad, STEADY),
            ([10.0; 6], [10.0; 6]),
            ([10.0; 6], [10.05; 6]),
        ] {
            let verdict = judge(&first, &second, 2);
            assert!(matches!(verdict, Verdict::NoDifference(_)), "{first:?}");
        }
    }

    #[test]
    fn too_few_runs_show_nothing_however_far_apart() {
        assert_eq!(judge(&[1.0; 4], &[9.0; 4], 2), Verdict::TooFewRuns);
        assert_eq!(judge(&[], &STEADY, 1), Verdict::TooFewRuns);
        assert!(matches!(judge(&[1.0; 4], &[9.0; 4], 1), Verdict::Faster(_)));
    }

    #[test]
    fn the_median_of_an_even_number_lies_between_two() {
        assert_eq!(spread(&[4.0, 1.0, 2.0, 9.0]), Some([1.0, 3.0, 9.0]));
        assert_eq!(spread(&[4.0, 1.0, 2.0]), Some([1.0, 2.0, 4.0]));
    }
}
