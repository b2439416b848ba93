//! A communicator's ranks, as the engine's collectives ask about them.

use std::ffi::c_int;

use rucx::raw::collective::{Cause, Failure, Members, Routine};
use rucx::raw::{Endpoint, Error};
use rucx_ompi::pml::{ERR_OTHER, ERR_ROOT, ERR_TRUNCATE};
use rucx_runtime::{Group, Runtime, runtime_of_pml};

/// The reference must not outlive the MPI call in which it is taken.
#[inline(always)]
pub fn runtime<'call>() -> &'call Runtime {
    // SAFETY: this component runs only while the PML does, and only inside MPI's calls.
    unsafe { runtime_of_pml() }.expect("rucx is the PML")
}

pub struct Ranks(&'static Group<'static>);

// SAFETY: a group's endpoints are atomics, and its communicator is used only on threads that are in MPI.
unsafe impl Send for Ranks {}
// SAFETY: as above.
unsafe impl Sync for Ranks {}

impl Ranks {
    /// # Safety
    /// The result is not used once the communicator has been destroyed.
    pub unsafe fn of(group: &Group) -> Self {
        // SAFETY: as the caller promises.
        Self(unsafe { &*std::ptr::from_ref(group).cast() })
    }
}

impl Members for Ranks {
    fn source(&self, rank: usize) -> u32 {
        rank as u32
    }

    fn known_endpoint(&self, rank: usize) -> Option<Endpoint> {
        self.0.known_endpoint(rank)
    }

    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>> {
        self.0.endpoint(runtime(), rank)
    }

    fn worker_name(&self, rank: usize) -> u64 {
        self.0.comm().peer_name(rank)
    }

    fn name(&self) -> String {
        runtime().directory().lock().comm(self.0.context())
    }

    fn name_of_rank(&self, rank: usize) -> String {
        rucx_runtime::mpi::name_of_rank(rank as u32, self.worker_name(rank))
    }

    fn name_of_routine(&self, routine: Routine) -> String {
        let (initial, rest) = routine.name().split_at(1);
        format!("MPI_{}{rest}", initial.to_uppercase())
    }
}

/// Prints the cause of a failed call, and returns MPI's code.
#[cold]
pub fn error_code(failure: &Failure) -> c_int {
    runtime().failures().print_once(&failure.text);
    match failure.cause {
        Cause::Length => ERR_TRUNCATE,
        Cause::Root => ERR_ROOT,
        Cause::Loss | Cause::Routine => ERR_OTHER,
    }
}
