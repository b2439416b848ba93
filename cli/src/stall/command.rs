//! The command's options, and its steps.

use super::{processes, ranks, text};
use crate::error::Error;
use crate::output;
use crate::symbols::Symbols;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rucx stall $(pgrep -n mpirun)
  ssh h2 'rucx stall $(pgrep -n app)'

The job needs no option for this, and goes on undisturbed. Only its own user can ask.")]
pub struct Options {
    /// The process number of one of the job's ranks, or of the launcher or script that has started them here
    pid: u32,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let mut symbols = Symbols::default();
    let jobs = processes::jobs_of(options.pid)
        .map_err(Error::Stall)?
        .into_iter();
    let texts = jobs.map(|job| text::of(&ranks::ask(job), &mut symbols));
    output::print(Vec::from_iter(texts).join("\n"))
}
