//! `rucx report`: where a job's time went, from the files that its ranks have written.

mod charts;
mod directory;
mod error;
mod files;
mod findings;
mod fold;
mod groups;
mod html;
mod job;
mod json;
mod matrix;
mod places;
mod problems;
mod sites;
mod spent;
mod summary;
mod tables;
mod text;
mod units;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::ValueHint;

pub use error::Error;
use summary::Summary;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rucx run --report out -n 64 ./app
  rucx report out
  rucx report out --html out.html

Each job has a directory of its own below DIR. The latest job that no other has spawned is shown,
unless DIR names one of those directories or a file in it.")]
pub struct Options {
    /// The directory that the job was given, one job's directory in it, or a rank's file
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    directory: PathBuf,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Also write a self-contained page with charts to FILE, which must not exist
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let summary = Summary::read(&options.directory)?;
    if let Some(path) = &options.html {
        html::write(&summary, path)?;
    }
    let shown = match options.json {
        true => json::render(&summary),
        false => text::render(&summary),
    };
    match io::stdout().write_all(shown.as_bytes()) {
        // A reader that has seen enough, such as `head`, is no error.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::Output(error)),
        _ => Ok(()),
    }
}
