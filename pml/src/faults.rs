//! A job that goes on after a process has failed (ULFM).
//!
//! Open MPI and the engine each find failures, and each tells the other. A receive ends by Open MPI's
//! verdict, which its waiter asks for. A send ends when its receiver declines it or is lost.

use std::ffi::c_int;

use rucx::raw::{Error, Revocation};
use rucx_ompi::faults::{self, ERR_PROC_FAILED, ERR_PROC_FAILED_PENDING, ERR_REVOKED, Faults};
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::request::Request;
use rucx_ompi::{Comm, process};
use rucx_runtime::{Group, Runtime};

use crate::instance::{Pml, running};

/// Tells Open MPI of a peer that the engine has lost.
pub fn on_peer_lost(name: u64, error: &Error) {
    if let Some(pml) = running()
        && let Some(tolerance) = pml.tolerance
    {
        // A process of another job may simply have finished.
        if process::shares_job(name) {
            pml.runtime.failures().print_once(error);
        }
        tolerance.report_failure(name);
    }
}

/// With `collectives_only`, one of the communicator's processes has failed.
pub fn revoke(runtime: &Runtime, comm: Comm, collectives_only: bool) {
    let Some(tolerance) = Faults::of_job() else {
        return;
    };
    if let Some(local) = tolerance.revoke(comm, collectives_only) {
        revoke(runtime, local, collectives_only);
    }
    if let Some(group) = Group::attached_to(comm) {
        let revocation = match tolerance.is_revoked(comm) {
            true => Revocation::new(faults::is_revocable, ERR_REVOKED),
            false => Revocation::new(faults::is_collective, ERR_PROC_FAILED),
        };
        runtime
            .worker()
            .set_revocation(group.context(), Some(revocation));
    }
    (0..comm.peer_count()).for_each(|rank| runtime.failures().give_up_if_failed(comm, rank));
}

/// The error for a receive or probe that has found no message, if it must not wait for one.
#[inline(always)]
pub fn verdict(pml: &Pml, comm: Comm, source: c_int, tag: c_int) -> Option<c_int> {
    match pml.tolerance?.verdict(comm, source, tag) {
        SUCCESS => None,
        // The call leaves no request that could stay pending.
        ERR_PROC_FAILED_PENDING => Some(ERR_PROC_FAILED),
        code => Some(code),
    }
}

/// Whether a wait for this request must end although it is still pending. The question itself
/// ends a receive that can never succeed.
#[inline(always)]
pub fn is_interrupted(pml: &Pml, request: Request) -> bool {
    pml.tolerance.is_some_and(|tolerance| {
        request.is_pending() && tolerance.is_interrupted(request) && request.is_pending()
    })
}
