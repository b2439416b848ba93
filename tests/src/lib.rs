//! Runs MPI and OpenSHMEM programs on rucx under stock Open MPI, and judges what they print.
//!
//! A [`Job`] names one case of a C program in `programs/`. The program checks the data; the
//! harness checks from rucx's statistics that the intended link and protocol carried it.
//!
//! ```text
//! make stage
//! cargo test --workspace --test mpi probe::
//! ```
//!
//! Programs are compiled and started by the Open MPI on `PATH`, which `make stage` must have seen.
//!
//! | Variable | Effect |
//! |---|---|
//! | `MPITEST_TOPOLOGY=tcp` or `hosts` | Runs the jobs over TCP alone, or on two hosts |
//! | `MPITEST_TOPOLOGY=verbs` | Runs them over verbs alone, inside `scripts/rxe-vm` |
//! | `MPITEST_TIMEOUT=SECONDS` | Replaces every job's time limit |
//! | `MPITEST_NO_SKIP=1` | Fails the tests that this machine cannot run, instead of warning |
//! | `MPITEST_MEMCHECK=DIR` | Runs each rank under valgrind, with reports in `DIR`, for `scripts/memcheck` |
//! | `MPITEST_PML=ob1` | Runs the programs on another PML and the ucx SPML, to check the programs |
//!
//! With `MPITEST_PML` one test always fails, so that such a run cannot pass for a real one.

mod emulation;
mod job;
pub mod leftovers;
pub mod machine;
mod memcheck;
mod name_server;
mod open_mpi;
mod outcome;
pub mod programs;
mod route;
mod series;
mod session;
pub mod shape;
pub mod soak;
pub mod stage;
mod topology;
mod traffic;
mod tuning;
mod turn;

pub use job::{Job, Launcher, RunningJob, SAVINGS};
pub use name_server::NameServer;
pub use open_mpi::substitute_pml;
pub use outcome::{Outcome, Stall};
pub use programs::Linking;
pub use route::Route;
pub use series::Series;
pub use topology::{Lab, Topology};
pub use traffic::{Accesses, Calls, Flow, Link, Protocol, Traffic};
pub use tuning::Tuning;
