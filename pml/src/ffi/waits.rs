//! The functions that replace Open MPI's waits, under the same contract as the PML's own.

use std::ffi::c_int;

use rucx_ompi::faults::ERR_PROC_FAILED_PENDING;
use rucx_ompi::pml::{ERR_IN_STATUS, SUCCESS};
use rucx_ompi::request::{self, RawStatus, Request, WaitCalls};

use crate::instance::pml;
use crate::wait;

/// The progress callback cannot tell a wait from a test, so only these can sleep in a wait.
pub static WAITS: WaitCalls = WaitCalls {
    wait,
    wait_any,
    wait_all,
    wait_some,
};

/// The slice must be gone before Open MPI's function changes the array.
pub(super) unsafe fn listed<'a>(count: usize, requests: *mut Request<'a>) -> &'a mut [Request<'a>] {
    if count == 0 {
        return &mut [];
    }
    // SAFETY: Open MPI's contract. Only an empty array may be null.
    unsafe { std::slice::from_raw_parts_mut(requests, count) }
}

/// It only jumps, so that a request which has ended pays for none of the wait loop's registers.
unsafe extern "C" fn wait(request: *mut Request, status: *mut RawStatus) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match request.read().is_pending() {
            true => wait_for_pending(request, status),
            false => finish(request, status),
        }
    }
}

/// What a wait does with a request that has ended. A status is left to Open MPI, since a wait for one
/// request must not set its error.
#[inline(always)]
unsafe fn finish(request: *mut Request, status: *mut RawStatus) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match status.is_null() && pml().requests.reap(listed(1, request), status, 0) == 1 {
            true => SUCCESS,
            false => request::finish_wait(request, status),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn wait_for_pending(request: *mut Request, status: *mut RawStatus) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        wait::for_pending(pml(), &*request);
        finish(request, status)
    }
}

/// Open MPI's own waits for several requests get no list with an active one. They would leave the address
/// of their stack in an interrupted request, and read without an Acquire one that has only just ended.
fn has_ended(request: &Request) -> bool {
    request.is_active() && request.is_complete()
}

pub(super) unsafe extern "C" fn wait_any(
    count: usize,
    requests: *mut Request,
    index: *mut c_int,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let listed = listed(count, requests);
        if let Some(interrupted) = wait::for_any(pml(), listed) {
            index.write(interrupted as c_int);
            return ERR_PROC_FAILED_PENDING;
        }
        match listed.iter().position(has_ended) {
            Some(ended) => {
                index.write(ended as c_int);
                request::finish_wait(&mut listed[ended], status)
            }
            None => request::finish_wait_any(count, requests, index, status),
        }
    }
}

pub(super) unsafe extern "C" fn wait_some(
    count: usize,
    requests: *mut Request,
    done: *mut c_int,
    indices: *mut c_int,
    statuses: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let listed = listed(count, requests);
        if let Some(interrupted) = wait::for_any(pml(), listed) {
            done.write(1);
            indices.write(interrupted as c_int);
            request::set_error(statuses, ERR_PROC_FAILED_PENDING);
            return ERR_IN_STATUS;
        }
        let (mut found, mut result) = (0, SUCCESS);
        for (index, request) in listed.iter_mut().enumerate() {
            if has_ended(request) {
                indices.add(found).write(index as c_int);
                if request::finish_listed(request, statuses, found, false) != SUCCESS {
                    result = ERR_IN_STATUS;
                }
                found += 1;
            }
        }
        if found == 0 {
            return request::finish_wait_some(count, requests, done, indices, statuses);
        }
        done.write(found as c_int);
        result
    }
}

unsafe extern "C" fn wait_all(
    count: usize,
    requests: *mut Request,
    statuses: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { wait::for_all(pml(), listed(count, requests), statuses) }
}
