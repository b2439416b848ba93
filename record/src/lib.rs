//! What ranks write for the `rucx` command to read. It knows nothing of the engine or of Open MPI.

pub mod report;
mod site;
pub mod stall;

pub use site::{Place, Site};
