//! MPI's collectives on the engine's schedules.
//!
//! This file decides which communicators rucx serves. Each routine has a file that decides on its
//! calls and picks a schedule, and `channel` runs that. `docs/extending.md` tells how to add one.

mod allreduce;
mod channel;

use rucx_ompi::coll::CollCalls;
use rucx_ompi::{Comm, component, launcher, process};
use rucx_runtime::runtime_of_pml;

/// The messages of a direct allreduce grow with the square.
const MOST_RANKS: usize = 16;

pub static CALLS: CollCalls = CollCalls {
    // Above coll/tuned, and below the components that wrap others or that a site adds for its hardware.
    priority: 40,
    is_wanted,
    serves,
    allreduce: allreduce::allreduce,
};

/// Only where rucx is the PML. Recovery from a failure relies on Open MPI's own collectives.
extern "C" fn is_wanted() -> bool {
    // SAFETY: the reference ends with this call.
    unsafe { runtime_of_pml() }.is_some_and(|runtime| runtime.failures().tolerance().is_none())
}

/// Where ranks take turns on the cores, the time goes into context switches, and a rank may have to
/// wait for its turn in each round of Open MPI's algorithms. Two ranks have one round anyway, and are
/// spared Open MPI's allocation and requests.
///
/// Every member must answer alike, and the launcher gives one verdict for a job's ranks on a host.
extern "C" fn serves(comm: Comm) -> bool {
    let size = comm.peer_count();
    let pays = size == 2 || (2..=MOST_RANKS).contains(&size) && launcher::is_oversubscribed();
    pays && !comm.is_inter()
        && comm.members().all(process::shares_job)
        && !comm.spans_hosts()
        // SAFETY: that variable is a boolean.
        && !unsafe { component::ompi_flag("coll_tuned_use_dynamic_rules") }
}
