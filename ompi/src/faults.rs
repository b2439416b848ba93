//! User-level failure mitigation (ULFM): what the host knows of failed processes and revoked
//! communicators.

use std::ffi::c_int;

use crate::pml::Proc;
use crate::request::Request;
use crate::{Comm, ffi};

// The shim asserts these values.
pub const ERR_PROC_FAILED: c_int = 75;
pub const ERR_PROC_FAILED_PENDING: c_int = 76;
pub const ERR_REVOKED: c_int = 77;

/// `struct rucx_fault_calls`. Several of them call the PML, so no lock may be held.
#[repr(C)]
pub struct FaultCalls {
    /// Connects the host's own transports, over which it revokes and agrees.
    pub add_procs: unsafe extern "C" fn(*mut *mut Proc, usize) -> c_int,
    /// Tells every communicator, and the other processes, that the process with this name has failed.
    pub report_failure: extern "C" fn(u64),
    /// Marks the communicator, or only its collectives. Returns an intercommunicator's local one.
    pub revoke: extern "C" fn(Comm, bool) -> Option<Comm>,
    pub is_revoked: extern "C" fn(Comm) -> bool,
    /// The rank must be in the remote group.
    pub has_failed: unsafe extern "C" fn(Comm, c_int) -> bool,
    /// The error that the communicator's state gives a receive with this source and tag, or success.
    pub verdict: extern "C" fn(Comm, c_int, c_int) -> c_int,
    /// Gives a doomed request its error, and cancels it. True if that has completed it, or if it
    /// waits for any source and a failure is not yet acknowledged.
    pub is_interrupted: extern "C" fn(Request) -> bool,
    /// False for the tags with which the host recovers.
    pub is_revocable: extern "C" fn(c_int) -> bool,
    pub is_collective: extern "C" fn(c_int) -> bool,
}

impl FaultCalls {
    /// `None` unless the job runs with fault tolerance.
    pub fn of_job() -> Option<&'static Self> {
        ffi::rucx_fault_calls()
    }
}
