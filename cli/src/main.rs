//! The `rucx` command, which makes the Open MPI on `PATH` find the installed components.

#![forbid(unsafe_code)]

mod child;
mod command_line;
mod compare;
mod completions;
mod default;
mod detect;
mod doctor;
mod env;
mod error;
mod forward;
mod info;
mod install;
mod launch;
mod libraries;
mod manual;
mod open_mpi;
mod output;
mod parameters;
mod perf;
mod preload;
mod ranks;
mod report;
mod run;
mod search_path;
mod series;
mod stall;
mod symbols;
mod translate;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{CommandFactory, Parser, ValueHint, value_parser};

use crate::error::Error;

/// Runs unchanged MPI and OpenSHMEM programs on rucx, inside the Open MPI on PATH.
#[derive(Parser)]
#[command(name = "rucx", version = rucx_version::TEXT)]
enum Command {
    /// Print the shell commands, or a module file, that let Open MPI find rucx.
    Env(env::Options),

    /// Make rucx the default of this user's or this site's jobs, or undo that.
    Default(default::Options),

    /// Start mpirun or oshrun with rucx selected on every host of the job.
    #[command(
        arg_required_else_help = true,
        after_help = "\
Examples:
  rucx run -n 4 --mca pml_rucx_stats 1 ./app
  rucx run --report ~/reports -n 4 ./app
  rucx run mpirun -np 4 --mca pml ucx -x UCX_TLS=sm ./app
  rucx run --shmem -n 4 ./script_that_starts_a_shmem_app

A command line that was written for ucx needs no change: rucx takes the place of ucx, and the parameters
that have no equivalent are named. RUCX_* variables, and the UCX variables that rucx reads, are forwarded
to every rank.

A program that is linked with liboshmem is started by oshrun. Its ranks also get the SHMEM_* and SMA_*
variables, and preload a library that defines two routines which Open MPI lacks."
    )]
    Run {
        /// The job uses OpenSHMEM, though no program on the line shows it (a script, or a plug-in)
        #[arg(long)]
        shmem: bool,

        /// Record where the job's time goes in this directory, for `rucx report`
        #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
        #[arg(value_parser = PathBufValueParser::new().try_map(command_line::directory))]
        report: Option<PathBuf>,

        /// mpirun's options, then the program and its arguments; the launcher itself may come first
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        #[arg(value_hint = ValueHint::AnyPath)]
        args: Vec<OsString>,
    },

    /// Show this host's links, devices and protocols, and the parameters in force.
    #[command(after_help = "\
Examples:
  rucx info
  UCX_TLS=sm rucx info --ranks 64 --json

The parameters come from the environment and from Open MPI's parameter files, as a job's would.")]
    Info {
        /// The number of ranks on this host, on which shared memory's protocols depend
        #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u32).range(1..))]
        ranks: u32,

        /// Trade messages between two cores for a moment, and show the ways of copying that timing chooses
        #[arg(long)]
        timed: bool,

        /// Print JSON
        #[arg(long)]
        json: bool,
    },

    /// Check this installation and host, or several hosts, and say how to fix what is wrong.
    Doctor(doctor::Options),

    /// Time your own job with rucx, ob1 and ucx in turns, and say which is faster.
    Compare(compare::Options),

    /// Show where a job's time went, and what slowed it, from the files of `rucx run --report`.
    Report(report::Options),

    /// Show what a running job's ranks on this host wait for, and name a deadlock.
    Stall(stall::Options),

    /// Time messages, streams, puts, gets and atomics between two processes, with no MPI.
    #[command(after_help = "\
Examples:
  rucx perf
  RUCX_TLS=tcp rucx perf tag stream --sizes 8,64k --plot tcp.svg

  (umask 077; head -c 32 /dev/urandom | base64 >~/.rucx-secret)     # once, and copy it to h2
  RUCX_SECRET_FILE=~/.rucx-secret rucx perf --listen 0.0.0.0:7000   # on h1
  RUCX_SECRET_FILE=~/.rucx-secret rucx perf --connect h1:7000 --csv # on h2

Latency is half a round trip for tag and stream, and the time until one access is complete for the
others. Rate and bandwidth are measured with up to 64 operations under way.")]
    Perf(perf::Options),

    /// Print a script that completes rucx's commands and options.
    #[command(after_help = "\
Example:
  source <(rucx completions bash)

`make install` and the Debian package install all three scripts where the shells look for them.")]
    Completions {
        /// The shell that will run the script
        shell: completions::Shell,
    },

    /// Print the manual page's source, for `make install`.
    #[command(hide = true)]
    Manual,
}

/// The command as users know it. The generators would also offer what is hidden.
fn visible() -> clap::Command {
    let whole = Command::command();
    let shown = whole.get_subcommands().filter(|sub| !sub.is_hide_set());
    clap::Command::new("rucx")
        .version(rucx_version::TEXT)
        .about(whole.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .subcommands(shown.cloned())
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Env(options) => env::run(&options),
        Command::Default(options) => default::run(&options),
        Command::Run {
            shmem,
            report,
            args,
        } => run::exec_launcher(&args, shmem, report).map(|never| match never {}),
        Command::Info { ranks, timed, json } => info::print(ranks as usize, timed, json),
        Command::Doctor(options) => doctor::run(&options),
        Command::Compare(options) => compare::run(&options).map_err(Error::Compare),
        Command::Report(options) => report::run(&options).map_err(Error::Report),
        Command::Stall(options) => stall::run(&options),
        Command::Perf(options) => perf::run(&options).map_err(Error::Perf),
        Command::Completions { shell } => output::print(completions::script(shell, visible())),
        Command::Manual => (manual::page(visible()).map_err(Error::Output)).and_then(output::print),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rucx: {error}");
            error.exit_code()
        }
    }
}
