//! The table of times, and the verdicts in words.

use super::contender::Contender;
use super::statistics::{self, Ratio, Verdict};

/// Below so many seconds, starting and ending Open MPI is much of a job's time.
const SHORT: f64 = 5.0;

/// The first contender that is still in is compared with each of the others.
pub fn of(contenders: &[Contender], notes: &[String]) -> String {
    let left = Vec::from_iter(contenders.iter().filter(|it| it.is_in()));
    let mut verdicts = Vec::new();
    if let [first, others @ ..] = &left[..] {
        let judged = others.iter().map(|it| verdict(first, it, others.len()));
        verdicts.extend(judged);
    }
    let absences = (contenders.iter())
        .filter_map(|it| Some(format!("{} {}", it.name, it.absence.as_ref()?)))
        .collect();
    let notes = [caveats(&left), notes.to_vec()].concat();
    let notes = notes.iter().map(|note| format!("Note: {note}")).collect();
    let mut paragraphs = vec![table(contenders), verdicts, absences, notes];
    paragraphs.retain(|lines| !lines.is_empty());
    Vec::from_iter(paragraphs.iter().map(|lines| lines.join("\n") + "\n")).join("\n")
}

fn table(contenders: &[Contender]) -> Vec<String> {
    let row = |name: &str, [runs, median, least, most, spread]: [&str; 5]| {
        format!("{name:4} {runs:>5} {median:>11} {least:>11} {most:>11} {spread:>7}")
    };
    let rows = contenders.iter().filter_map(|contender| {
        let [least, median, most] = statistics::spread(&contender.times)?;
        let spread = match contender.times.len() {
            1 => "-".into(),
            _ => percent((most - least) / median),
        };
        let runs = contender.times.len().to_string();
        let [median, least, most] = [median, least, most].map(|time| format!("{time:.3} s"));
        let cells = [&runs, &median, &least, &most, &spread];
        Some(row(contender.name, cells.map(String::as_str)))
    });
    let mut rows = Vec::from_iter(rows);
    if !rows.is_empty() {
        rows.insert(
            0,
            row("", ["runs", "median", "fastest", "slowest", "spread"]),
        );
    }
    rows
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share.abs())
}

fn verdict(first: &Contender, second: &Contender, comparisons: usize) -> String {
    let (a, b) = (first.name, second.name);
    let size = |ratio: f64| percent(ratio - 1.0);
    let change = |ratio| {
        format!(
            "{} {}",
            size(ratio),
            if ratio < 1.0 { "less" } else { "more" }
        )
    };
    match statistics::judge(&first.times, &second.times, comparisons) {
        Verdict::Faster(Ratio {
            estimate,
            low,
            high,
        }) => format!(
            "{a} is faster than {b}: the job takes {} time ({} to {}).",
            change(estimate),
            size(high),
            size(low)
        ),
        Verdict::Slower(Ratio {
            estimate,
            low,
            high,
        }) => format!(
            "{a} is slower than {b}: the job takes {} time ({} to {}).",
            change(estimate),
            size(low),
            size(high)
        ),
        Verdict::NoDifference(Ratio { low, high, .. }) => format!(
            "No difference shows between {a} and {b}: with {a} the job takes from {} to {} time.",
            change(low),
            change(high)
        ),
        Verdict::TooFewRuns => format!(
            "No verdict on {a} and {b}: it takes {} rounds to tell a difference from chance.",
            statistics::rounds_needed(comparisons)
        ),
    }
}

fn caveats(left: &[&Contender]) -> Vec<String> {
    let mut caveats = Vec::new();
    let unconfirmed = (left.iter()).filter(|it| !it.is_confirmed && !it.times.is_empty());
    let unconfirmed = Vec::from_iter(unconfirmed.map(|it| it.name));
    if !unconfirmed.is_empty() {
        caveats.push(format!(
            "no rank confirmed that it ran on {}. Does the job use this Open MPI, and keep its standard error?",
            unconfirmed.join(" or ")
        ));
    }
    let longest = left
        .iter()
        .flat_map(|it| &it.times)
        .copied()
        .reduce(f64::max);
    if longest.is_some_and(|time| time < SHORT) {
        caveats.push(
            "in a job as short as this, much of the time is Open MPI's start and end.".into(),
        );
    }
    caveats
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn timed(name: &'static str, base: f64) -> Contender {
        let mut contender = Contender::new(name, Ok(Command::new("mpirun")));
        contender.times = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|it| base + it).into();
        contender.is_confirmed = true;
        contender
    }

    #[test]
    fn rucx_is_compared_with_each_peer() {
        let contenders = [timed("rucx", 80.0), timed("ob1", 100.0), timed("ucx", 81.0)];
        let expected = "      runs      median     fastest     slowest  spread
rucx     6    82.500 s    80.000 s    85.000 s    6.1%
ob1      6   102.500 s   100.000 s   105.000 s    4.9%
ucx      6    83.500 s    81.000 s    86.000 s    6.0%

rucx is faster than ob1: the job takes 19.5% less time (16.7% to 22.3%).
No difference shows between rucx and ucx: with rucx the job takes from 4.8% less to 2.5% more time.
";
        assert_eq!(of(&contenders, &[]), expected);
    }

    #[test]
    fn without_rucx_the_peers_are_compared() {
        let mut contenders = [timed("rucx", 1.0), timed("ob1", 100.0), timed("ucx", 50.0)];
        contenders[0].drop_out("failed".into());
        let text = of(&contenders, &[]);
        assert!(
            text.contains("\nob1 is slower than ucx: the job takes 95.3% more"),
            "{text}"
        );
        assert!(text.ends_with("\nrucx failed\n") && !text.contains("faster"));
    }
}
