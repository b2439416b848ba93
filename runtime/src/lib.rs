//! What rucx's adapters to Open MPI share: the process's one engine, groups, waits and reports.
//!
//! A component [attaches](Attachment::new) to the [`Runtime`] when it starts, and leaves it when it ends.

mod addresses;
mod attachment;
mod config;
mod context;
mod engine;
mod failures;
mod group;
pub mod mpi;
mod placement;
mod recorder;
mod reduction;
pub mod regions;
pub mod report;
mod site;
mod turns;
mod variables;
mod wait;
mod watch;

pub use addresses::Addresses;
pub use attachment::{Attachment, Client, read_variable, runtime_of_pml};
pub use config::{configure, environment, threading};
pub use context::Context;
pub use engine::Runtime;
pub use failures::Failures;
pub use group::Group;
pub use recorder::{Timer, is_recording};
pub use reduction::kernel;
pub use variables::VARIABLES;
pub use wait::{Announcing, Wait, Weights};
pub use watch::{Explain, Need, Stall};
