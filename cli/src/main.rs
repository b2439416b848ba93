//! The `rucx` command, which makes the Open MPI on `PATH` find the installed components.

#![forbid(unsafe_code)]

mod command_line;
mod env;
mod error;
mod install;
mod open_mpi;
mod run;
mod search_path;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// Runs unchanged MPI programs on rucx, inside the Open MPI on PATH.
#[derive(Parser)]
#[command(name = "rucx", version)]
enum Command {
    /// Print the shell command that lets Open MPI find rucx.
    #[command(after_help = "\
Example:
  eval \"$(rucx env)\"
  mpirun --mca pml rucx -n 4 ./app

Jobs that do not ask for rucx run as before.")]
    Env,

    /// Start mpirun with rucx selected on every host of the job.
    #[command(
        arg_required_else_help = true,
        after_help = "\
Example:
  rucx run -n 4 --mca pml_rucx_stats 1 ./app

RUCX_* variables, and the UCX variables that rucx reads, are forwarded to every rank.
`ompi_info --param pml rucx --level 9` lists the parameters, after `eval \"$(rucx env)\"`."
    )]
    Run {
        /// mpirun's options, then the program and its arguments
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Env => env::print_exports(),
        Command::Run { args } => run::exec_mpirun(args).map(|never| match never {}),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rucx: {error}");
            ExitCode::FAILURE
        }
    }
}
