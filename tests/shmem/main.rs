//! rucx as its users see it: unchanged OpenSHMEM programs under stock oshrun.

mod corrections;
mod entry_points;
mod errors;
mod gpu;
mod heap_size;
mod isolation;
mod launch;
mod model;
mod pages;
mod process;
mod progress;
mod stalls;
mod static_data;
mod waking;
mod with_mpi;

use rucx_tests::{Job, Launcher, Route};

/// Both paths, each on its own.
const PLAIN_ROUTES: [Route; 2] = [Route::Direct, Route::Frames];

/// Puts, gets and atomics between neighbours, on the heap and on static data.
fn ring() -> Job {
    Job::shmem("basic", "ring")
}

/// Asks plain `oshrun` for the SPML, and for this PML.
fn beside(pml: &str, job: Job) -> Job {
    let job = job.launcher(Launcher::Oshrun);
    job.mca("spml", "rucx").mca("pml", pml)
}

/// Tells the `heap` program where `shmem_ptr` must give a pointer.
fn expecting_pointers(job: Job, route: Route) -> Job {
    let [heap, data] = job.sharing(route);
    job.arg(heap).arg(data).with_default_heap()
}
