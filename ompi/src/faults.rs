//! User-level failure mitigation (ULFM): what Open MPI knows of failed processes and revoked
//! communicators.

use std::ffi::c_int;

use crate::sys::{self, Comm, FaultCalls, Proc, Request};
pub use crate::sys::{ERR_PROC_FAILED, ERR_PROC_FAILED_PENDING, ERR_REVOKED};

/// Open MPI's fault tolerance. Several methods call the PML, so no lock may be held.
#[derive(Clone, Copy)]
pub struct Faults(&'static FaultCalls);

impl Faults {
    /// `None` unless the job runs with fault tolerance.
    pub fn of_job() -> Option<Self> {
        // SAFETY: the shim returns null or a constant.
        unsafe { sys::rucx_faults().as_ref() }.map(Self)
    }

    /// Connects Open MPI's own transports, over which it revokes and agrees.
    ///
    /// # Safety
    /// The arguments are those of the PML's `add_procs`.
    pub unsafe fn add_procs(self, procs: *mut *mut Proc, count: usize) -> c_int {
        // SAFETY: as the caller promises.
        unsafe { (self.0.add_procs)(procs, count) }
    }

    /// Tells every communicator, and the other processes, that the process called `name` has failed.
    pub fn report_failure(self, name: u64) {
        // SAFETY: any name will do.
        unsafe { (self.0.report_failure)(name) }
    }

    /// Marks the communicator, or only its collectives. Returns an intercommunicator's local one.
    pub fn revoke(self, comm: Comm<'_>, collectives_only: bool) -> Option<Comm<'_>> {
        let mut local = comm;
        // SAFETY: the communicator is live, and holds its local one.
        unsafe { (self.0.revoke)(comm, collectives_only, &mut local) }.then_some(local)
    }

    pub fn is_revoked(self, comm: Comm) -> bool {
        // SAFETY: the communicator is live.
        unsafe { (self.0.is_revoked)(comm) }
    }

    pub fn has_failed(self, comm: Comm, rank: usize) -> bool {
        assert!(rank < comm.peer_count());
        // SAFETY: the rank is in the remote group.
        unsafe { (self.0.has_failed)(comm, rank as c_int) }
    }

    /// The error that the communicator's state gives a receive with this source and tag, or success.
    pub fn verdict(self, comm: Comm, source: c_int, tag: c_int) -> c_int {
        // SAFETY: the communicator is live.
        unsafe { (self.0.verdict)(comm, source, tag) }
    }

    /// Gives a doomed request its error, and cancels it. True if that has completed it, or if it
    /// waits for any source and a failure is not yet acknowledged.
    #[inline]
    pub fn is_interrupted(self, request: Request) -> bool {
        // SAFETY: the request is live.
        unsafe { (self.0.is_interrupted)(request) }
    }
}

/// False for the tags with which Open MPI recovers, and in a job without fault tolerance.
pub extern "C" fn is_revocable(tag: c_int) -> bool {
    // SAFETY: it only compares the tag.
    Faults::of_job().is_some_and(|faults| unsafe { (faults.0.is_revocable)(tag) })
}

/// Whether the failure of any member ends the messages with this tag.
pub extern "C" fn is_collective(tag: c_int) -> bool {
    // SAFETY: it only compares the tag.
    Faults::of_job().is_some_and(|faults| unsafe { (faults.0.is_collective)(tag) })
}
