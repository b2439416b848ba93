//! The functions that Open MPI calls.
//!
//! They share one safety condition, "Open MPI's contract": the arguments are what the PML
//! interface promises, and the program keeps MPI's rules for its buffers and handles. A panic
//! aborts the process before it can reach C.

pub mod component;
mod module;
mod polls;
mod timed;
mod waits;
