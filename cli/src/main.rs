//! The `rucx` command, which makes the Open MPI on `PATH` find the installed components.

#![forbid(unsafe_code)]

mod command_line;
mod detect;
mod env;
mod error;
mod forward;
mod install;
mod libraries;
mod open_mpi;
mod preload;
mod run;
mod search_path;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// Runs unchanged MPI and OpenSHMEM programs on rucx, inside the Open MPI on PATH.
#[derive(Parser)]
#[command(name = "rucx", version)]
enum Command {
    /// Print the shell commands that let Open MPI find rucx.
    #[command(after_help = "\
Examples:
  eval \"$(rucx env)\"
  mpirun --mca pml rucx -n 4 ./app

  eval \"$(rucx env --preload)\"
  oshrun --mca spml rucx --mca pml rucx -x LD_PRELOAD -n 4 ./shmem_app

Without --preload, jobs that do not ask for rucx run as before. With it, every program of the shell
loads the wrapper, and every OpenSHMEM job uses it. If rucx's path holds a space, the wrapper is found
through LD_LIBRARY_PATH, so other hosts need `-x LD_LIBRARY_PATH` too.")]
    Env {
        /// Also preload the wrapper that corrects faults of Open MPI's OpenSHMEM, and of Open MPI 5's
        /// communicators from groups
        #[arg(long)]
        preload: bool,
    },

    /// Start mpirun or oshrun with rucx selected on every host of the job.
    #[command(
        arg_required_else_help = true,
        after_help = "\
Examples:
  rucx run -n 4 --mca pml_rucx_stats 1 ./app
  rucx run --shmem -n 4 ./script_that_starts_a_shmem_app

RUCX_* variables, and the UCX variables that rucx reads, are forwarded to every rank.
`ompi_info --param pml rucx --level 9` lists the parameters, after `eval \"$(rucx env)\"`.

A program that is linked with liboshmem is started by oshrun. Its ranks also get the SHMEM_* and SMA_*
variables, and preload a wrapper that corrects faults of Open MPI's. On Open MPI 5 every rank preloads it."
    )]
    Run {
        /// The job uses OpenSHMEM, though no program on the line shows it (a script, or a plug-in)
        #[arg(long)]
        shmem: bool,

        /// mpirun's options, then the program and its arguments
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Env { preload } => env::print_exports(preload),
        Command::Run { shmem, args } => run::exec_launcher(args, shmem).map(|never| match never {}),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rucx: {error}");
            ExitCode::FAILURE
        }
    }
}
