//! Runs the contenders in turns.

use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::contender::Contender;
use super::error::Error;
use super::evidence::{self, Loners};
use super::files::Directory;
use super::input::Input;
use super::timing::{End, Timer};

const TIMES: &str = "times.csv";
/// Until a run has ended, nothing tells a long job from one that hangs.
const FIRST_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Rounds<'a> {
    pub count: usize,
    pub timeout: Option<Duration>,
    /// Then several jobs are no fault: the rank may spawn them, or be a script.
    pub is_one_rank: bool,
    pub directory: &'a Directory,
    pub input: Input,
    pub timer: Timer,
}

/// Rotates, and after each full turn changes direction, so that in six rounds each of three
/// contenders has every place and follows each of the others equally often.
fn order(contenders: usize, round: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..contenders);
    if contenders > 2 && round / contenders % 2 == 1 {
        order[1..].reverse();
    }
    order.rotate_left(round % contenders);
    order
}

/// The time after which a run counts as hung, where the user has not said.
fn patience(earlier: impl Iterator<Item = f64>) -> Duration {
    let longest = earlier.reduce(f64::max);
    longest.map_or(FIRST_LIMIT, |time| {
        Duration::from_secs(60 + (10.0 * time) as u64)
    })
}

impl Rounds<'_> {
    /// After an error, the contenders hold what was known until then.
    pub fn run(&self, contenders: &mut [Contender]) -> Result<(), Error> {
        self.directory.append(TIMES, "round,contender,seconds\n")?;
        let style = ProgressStyle::with_template("{msg:24} {wide_bar} {pos}/{len} runs, {elapsed}");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        let outcome = (0..self.count).try_for_each(|round| self.run_round(round, contenders, &bar));
        bar.finish_and_clear();
        outcome
    }

    fn run_round(
        &self,
        round: usize,
        contenders: &mut [Contender],
        bar: &ProgressBar,
    ) -> Result<(), Error> {
        let mut left = Vec::from_iter(0..contenders.len());
        left.retain(|&at| contenders[at].is_in());
        if left.len() < 2 {
            return Ok(());
        }
        bar.set_length(bar.position() + (left.len() * (self.count - round)) as u64);
        for at in order(left.len(), round).into_iter().map(|at| left[at]) {
            let earlier = contenders.iter().flat_map(|it| it.times.iter().copied());
            let limit = self.timeout.unwrap_or_else(|| patience(earlier));
            let contender = &mut contenders[at];
            let (name, number) = (contender.name, round + 1);
            bar.set_message(format!("round {number} of {}: {name}", self.count));
            self.run_once(number, contender, limit, bar)?;
            bar.inc(1);
        }
        Ok(())
    }

    fn run_once(
        &self,
        round: usize,
        contender: &mut Contender,
        limit: Duration,
        bar: &ProgressBar,
    ) -> Result<(), Error> {
        if self.timer.is_interrupted() {
            return Err(Error::Interrupted);
        }
        let (name, Some(mut command)) = (contender.name, contender.command()) else {
            return Ok(());
        };
        let [out, err] = ["out", "err"].map(|stream| format!("{round}-{name}.{stream}"));
        if round == 1 {
            (self.directory).append("commands.txt", &format!("{name}: {command:?}\n"))?;
            command.envs(evidence::REQUEST);
        }
        command
            .stdin(self.input.for_next_run().map_err(Error::Input)?)
            .stdout(self.directory.open(&out)?)
            .stderr(self.directory.open(&err)?);
        let end = self.timer.time(&mut command, limit, || bar.tick());
        let end = end.map_err(|cause| Error::Launch(command.get_program().into(), cause))?;

        let err = self.directory.path().join(err);
        if round == 1 && !matches!(end, End::Interrupted) {
            self.check_launch(contender, &err)?;
        }
        let failure = match end {
            End::Interrupted => return Err(Error::Interrupted),
            End::TimeUp => format!(
                "did not end within {} s (--timeout) in round {round}",
                limit.as_secs()
            ),
            End::Exited(status, _) if !status.success() => {
                format!("failed in round {round}, with {status}")
            }
            End::Exited(_, time) => {
                if round == 1 {
                    confirm(contender, evidence::selected(&err));
                }
                return self.record(round, contender, time.as_secs_f64());
            }
        };
        let quoted = evidence::complaints(&err).into_iter();
        let quoted = String::from_iter(quoted.map(|line| format!("\n  > {line}")));
        contender.drop_out(format!("{failure}; see {}{quoted}", err.display()));
        bar.println(format!("{name} {failure}"));
        Ok(())
    }

    /// Finds the mistakes that would spoil every contender's runs, whatever their exit status.
    fn check_launch(&self, contender: &mut Contender, errors: &Path) -> Result<(), Error> {
        // Open MPI 4.1 refuses a launcher inside a job, and 5.0 runs a copy of it for each rank.
        if evidence::has_refused_launcher(errors)
            || !self.is_one_rank && evidence::has_several_launchers(errors)
        {
            return Err(Error::Recursive(errors.into()));
        }
        match evidence::loners(errors).filter(|_| !self.is_one_rank) {
            Some(Loners {
                count,
                share_a_host: true,
            }) => {
                let errors = errors.into();
                return Err(Error::SeparateJobs { count, errors });
            }
            loners => contender.may_be_separate_jobs = loners.is_some(),
        }
        Ok(())
    }

    fn record(&self, round: usize, contender: &mut Contender, time: f64) -> Result<(), Error> {
        if !contender.is_in() {
            return Ok(());
        }
        contender.times.push(time);
        (self.directory).append(TIMES, &format!("{round},{},{time:.4}\n", contender.name))
    }
}

/// Drops a contender whose ranks have `selected` another.
fn confirm(contender: &mut Contender, selected: impl IntoIterator<Item = String>) {
    for found in selected {
        if found != contender.name {
            return contender.drop_out(format!(
                "was asked for, but the job ran on {found}; take that choice out of the job's script, \
                 its application file or openmpi-mca-params-override.conf"
            ));
        }
        contender.is_confirmed = true;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn six_rounds_have_every_order_and_three_have_every_place() {
        let orders = Vec::from_iter((0..6).map(|round| order(3, round)));
        assert_eq!(BTreeSet::from_iter(&orders).len(), 6);
        assert_eq!(orders[..3], [[0, 1, 2], [1, 2, 0], [2, 0, 1]]);
        let of_two = [0, 1, 2].map(|round| order(2, round));
        assert_eq!(of_two, [[0, 1], [1, 0], [0, 1]]);
    }

    #[test]
    fn patience_follows_the_longest_run() {
        assert_eq!(patience([].into_iter()), FIRST_LIMIT);
        assert_eq!(patience([3.0, 100.0].into_iter()).as_secs(), 1060);
    }
}
