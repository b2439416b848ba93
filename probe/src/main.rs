//! `rucx-probe mpi|shmem LIBDIR`: one of two ranks that exchange data and check it.
//! `rucx-probe host LIBDIR`: a rank that describes its host.
//! `rucx-probe pair LIBDIR`: one of two ranks that time the way between them.
//!
//! It loads Open MPI from LIBDIR at run time, so one build tests whichever installation is on `PATH`,
//! as a program that was compiled there would.

mod host;
mod library;
mod mpi;
mod pair;
mod payload;
mod shmem;
mod world;

use std::env;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match &args[..] {
        [api, directory] if api == "mpi" => mpi::exchange(Path::new(directory)),
        [api, directory] if api == "shmem" => shmem::exchange(Path::new(directory)),
        [task, directory] if task == "host" => host::describe(Path::new(directory)),
        [task, directory] if task == "pair" => pair::measure(Path::new(directory)),
        _ => Err("usage: rucx-probe mpi|shmem|host|pair LIBDIR; `rucx doctor` runs it".into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(reason) => {
            eprintln!("rucx-probe: {reason}");
            ExitCode::FAILURE
        }
    }
}
