//! Makes a command line that was written for ucx mean the same for rucx, and any line fit rucx's peers.

mod files;
mod monitoring;
mod parameters;
pub mod peers;
mod selection;
mod settings;
mod windows;

use std::process::Command;

use crate::command_line::CommandLine;
use crate::open_mpi::OpenMpi;

pub use self::selection::{names_spml, overrule};
pub use self::settings::given;

/// Selects rucx, and says on standard error what the line asks for that rucx will not do.
pub fn for_rucx(ompi: &OpenMpi, line: &mut CommandLine, launcher: &mut Command, shmem: bool) {
    let pmls = match monitoring::is_wanted(ompi, line) {
        true => selection::MONITORED,
        false => selection::OURS,
    };
    let has_pml = selection::select(line, "pml", pmls);
    let has_spml = shmem && selection::select(line, "spml", selection::OURS);
    if has_pml {
        windows::select(ompi, line);
    }
    if has_spml {
        selection::select_companions(line, launcher);
    }
    if has_pml || has_spml {
        parameters::carry_over(line);
    }
}
