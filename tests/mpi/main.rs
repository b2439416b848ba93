//! rucx as its users see it: unchanged MPI programs under stock mpirun.

/// Makes a test of each named case of a C program. `$run` gets a job of that case.
macro_rules! cases {
    ($program:literal, $run:expr; $($case:ident),+ $(,)?) => {$(
        #[test]
        fn $case() {
            let run: fn(rucx_tests::Job) = $run;
            run(rucx_tests::Job::new($program, stringify!($case)));
        }
    )+};
}

mod buffered;
mod cancel;
mod collectives;
mod completion;
mod copying;
mod crowding;
mod datatypes;
mod failure;
mod file_io;
mod gpu;
mod groups;
mod isolation;
mod launch;
mod leftovers;
mod lifetimes;
mod limits;
mod matching;
mod memory;
mod neighbours;
mod other_open_mpi;
mod parameter_files;
mod parameters;
mod probe;
mod process;
mod progress;
mod sanitizer;
mod send_modes;
mod shortages;
mod stalls;
mod synchronous;
mod threads;
mod truncation;
mod windows;

use rucx_tests::{Job, Link, Topology, Tuning};

/// The link that jobs of several ranks must use.
fn link() -> Link {
    Topology::chosen().link()
}

fn between_peers(job: Job) {
    job.passes_under(Tuning::PROTOCOLS);
}

/// For a case that has parts for two ranks only.
fn between_two_peers(job: Job) {
    between_peers(job.ranks(2));
}

fn between_peers_and_to_self(job: Job) {
    between_peers(job.clone());
    job.ranks(1).passes_under(&[Tuning::Default]);
}

/// Messages from rank 0 to rank 1, and no other traffic.
fn one_way(messages: u64, bytes: u64) -> Job {
    Job::new("basic", "one_way")
        .ranks(2)
        .arg(messages)
        .arg(bytes)
}

/// Messages of every size between all ranks, and from each to itself.
fn all_to_all() -> Job {
    Job::new("basic", "all_to_all")
}
