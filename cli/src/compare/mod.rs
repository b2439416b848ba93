//! `rucx compare`.

mod contender;
mod error;
mod evidence;
mod files;
mod input;
mod job;
mod line;
mod rounds;
mod statistics;
mod summary;
mod timing;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ValueHint, value_parser};

use self::contender::Contender;
pub use self::error::Error;
use self::files::Directory;
use self::input::Input;
use self::job::{Job, RUCX};
use self::line::Typed;
use self::rounds::Rounds;
use self::timing::Timer;
use crate::command_line;
use crate::output;

const MAY_BE_SEPARATE: &str = "the ranks, one on each host, did not show that they know of each other. Unless \
    pmix_base_collect_data is off, each ran as a job of its own: see that the program was built for this Open MPI.";

#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "\
Examples:
  rucx compare -- mpirun -n 64 ./app input.dat
  rucx compare --rounds 12 --timeout 600 -- -n 8 ./app <input.dat

The job runs once a round with each of the three, so it must be safe to repeat. An OpenSHMEM job runs with
rucx and ucx. Standard input reaches every run if it is a file. Ctrl-C ends the run and prints what is known.
The exit status is 0, whichever is faster, if the job worked with rucx and with a peer."
)]
pub struct Options {
    /// How often the job runs with each; a verdict needs 5
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,

    /// The time after which a run counts as hung [default: a minute more than ten times the longest
    /// run so far, and a day for the first]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    timeout: Option<u32>,

    /// A new or empty directory for each run's output and for the results [default: rucx-compare-N]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(value_parser = PathBufValueParser::new().try_map(command_line::directory))]
    output: Option<PathBuf>,

    /// The job uses OpenSHMEM, though no program on the line shows it (a script, or a plug-in)
    #[arg(long)]
    shmem: bool,

    /// mpirun's options, then the program and its arguments; the launcher itself may come first
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    #[arg(value_name = "MPIRUN-LINE", value_hint = ValueHint::AnyPath)]
    line: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let typed = Typed::read(&options.line)?;
    let is_one_rank = typed.asks_for_one_rank();
    let mut job =
        Job::new(typed.launcher, typed.line, options.shmem || typed.shmem).map_err(set_up)?;
    let mut contenders = contenders(&job)?;
    let mut notes = Vec::from_iter(job.one_sided_settings());

    let directory = Directory::create(options.output.as_deref())?;
    let rounds = Rounds {
        count: options.rounds as usize,
        timeout: (options.timeout).map(|seconds| Duration::from_secs(seconds.into())),
        is_one_rank,
        directory: &directory,
        input: Input::of_this_process(),
        timer: Timer::new().map_err(Error::Signals)?,
    };
    if matches!(rounds.input, Input::Pipe) {
        let note =
            "the runs get no standard input, since a pipe can be read only once. Use `<FILE`.";
        say(note);
        notes.push(note.into());
    }
    announce(&contenders, rounds.count, &directory);
    let outcome = rounds.run(&mut contenders);
    // Any times are those of another job than the user means.
    if let Err(Error::SeparateJobs { .. } | Error::Recursive(_)) = outcome {
        return outcome;
    }
    if contenders.iter().any(|it| it.may_be_separate_jobs) {
        notes.push(MAY_BE_SEPARATE.into());
    }

    let text = summary::of(&contenders, &notes);
    let kept = directory.append("summary.txt", &text);
    output::print(text).map_err(set_up)?;
    outcome.and(kept)?;
    match contenders[0].is_in() && contenders[1..].iter().any(Contender::is_in) {
        true => Ok(()),
        false => Err(Error::NoComparison),
    }
}

/// The command's own error holds ours, so ours holds only its text.
fn set_up(error: crate::error::Error) -> Error {
    Error::SetUp(error.to_string())
}

/// rucx comes first.
fn contenders(job: &Job) -> Result<Vec<Contender>, Error> {
    let mut all = vec![Contender::new(RUCX, Ok(job.with_rucx().map_err(set_up)?))];
    let mut lacking = Vec::new();
    for &peer in job.peers() {
        let command = match job.lacks(peer) {
            Some(component) => {
                lacking.push(component.clone());
                Err(format!(
                    "is absent: this Open MPI has no {component}, or cannot load it"
                ))
            }
            None => Ok(job.with_peer(peer).map_err(set_up)?),
        };
        all.push(Contender::new(peer, command));
    }
    match lacking.len() < job.peers().len() {
        true => Ok(all),
        false => Err(Error::NoPeers(lacking.join(" and no "))),
    }
}

fn announce(contenders: &[Contender], rounds: usize, directory: &Directory) {
    let names = Vec::from_iter(contenders.iter().filter(|it| it.is_in()).map(|it| it.name));
    say(&format!(
        "the job runs {} times ({}), and writes its own files anew each time; its output goes to {}",
        names.len() * rounds,
        names.join(", "),
        directory.path().display()
    ));
    let needed = statistics::rounds_needed(names.len() - 1);
    if rounds < needed {
        say(&format!(
            "there will be times but no verdict, which needs --rounds {needed}"
        ));
    }
}

/// A closed standard error is no reason to give up a comparison.
fn say(text: &str) {
    let _ = writeln!(io::stderr(), "rucx: {text}");
}
