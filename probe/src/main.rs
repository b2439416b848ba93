//! `rucx-probe mpi|shmem LIBDIR`: one of two ranks that exchange data and check it.
//!
//! It loads Open MPI from LIBDIR at run time, so one build tests whichever installation is on `PATH`,
//! as a program that was compiled there would.

mod library;
mod mpi;
mod shmem;

use std::env;
use std::path::Path;
use std::process::ExitCode;

/// One size for the eager protocol, and one for the rendezvous.
const SIZES: [usize; 2] = [8, 1 << 20];

/// The period is a prime, so that a misplaced fragment shows.
fn payload(sender: i32, len: usize) -> Vec<u8> {
    (0..len)
        .map(|at| (at % 251) as u8 + 1 + sender as u8)
        .collect()
}

fn check(received: &[u8], sender: i32) -> Result<(), String> {
    let len = received.len();
    match received == payload(sender, len) {
        true => Ok(()),
        false => Err(format!("{len} bytes from rank {sender} arrived damaged")),
    }
}

fn peer_of(rank: i32, ranks: i32) -> Result<i32, String> {
    match ranks {
        2 => Ok(1 - rank),
        _ => Err(format!("the job's size is {ranks}, and should be 2")),
    }
}

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match &args[..] {
        [api, directory] if api == "mpi" => mpi::exchange(Path::new(directory)),
        [api, directory] if api == "shmem" => shmem::exchange(Path::new(directory)),
        _ => Err("usage: rucx-probe mpi|shmem LIBDIR; `rucx doctor` runs it".into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(reason) => {
            eprintln!("rucx-probe: {reason}");
            ExitCode::FAILURE
        }
    }
}
