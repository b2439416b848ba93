//! The functions that replace Open MPI's tests, under the same contract as the PML's own.
//!
//! A test is the wait of its kind if that would return at once, before or after one poll.

use std::ffi::c_int;

use rucx_ompi::pml::{SUCCESS, UNDEFINED};
use rucx_ompi::request::{self, RawStatus, Request, TestCalls};

use super::waits::{listed, wait_any, wait_some};
use crate::instance::pml;
use crate::wait;

/// Open MPI's own run its whole progress loop, which costs several polls of the engine.
pub static TESTS: TestCalls = TestCalls {
    test,
    test_any,
    test_all,
    test_some,
};

/// It tries a glance, which needs few registers, and otherwise only jumps.
unsafe extern "C" fn test(
    request: *mut Request,
    is_complete: *mut c_int,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let tested = request.read();
        if tested.is_pending() && tested.is_pml() && pml().worker.glance() {
            is_complete.write(0);
            return SUCCESS;
        }
        poll_and_test(request, is_complete, status)
    }
}

#[inline(never)]
unsafe extern "C" fn poll_and_test(
    request: *mut Request,
    is_complete: *mut c_int,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let tested = request.read();
        let is_over = wait::is_over_after_a_poll(pml(), &[tested], wait::needs_of_all);
        is_complete.write(is_over.into());
        match is_over {
            true if tested.is_active() => request::finish_wait(request, status),
            // The status is then the empty one, its error included.
            true => request::finish_listed(request, status, 0, false),
            false => SUCCESS,
        }
    }
}

unsafe extern "C" fn test_any(
    count: usize,
    requests: *mut Request,
    index: *mut c_int,
    is_complete: *mut c_int,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let listed = listed(count, requests);
        let is_over = wait::is_over_after_a_poll(pml(), listed, wait::needs_of_any);
        is_complete.write(is_over.into());
        if is_over {
            return wait_any(count, requests, index, status);
        }
        index.write(UNDEFINED);
        SUCCESS
    }
}

unsafe extern "C" fn test_some(
    count: usize,
    requests: *mut Request,
    done: *mut c_int,
    indices: *mut c_int,
    statuses: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let listed = listed(count, requests);
        if wait::is_over_after_a_poll(pml(), listed, wait::needs_of_any) {
            return wait_some(count, requests, done, indices, statuses);
        }
        done.write(0);
        SUCCESS
    }
}

unsafe extern "C" fn test_all(
    count: usize,
    requests: *mut Request,
    is_complete: *mut c_int,
    statuses: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let (pml, listed) = (pml(), listed(count, requests));
        let is_over = wait::is_over_after_a_poll(pml, listed, wait::needs_of_all);
        is_complete.write(is_over.into());
        match is_over {
            true => wait::for_all(pml, listed, statuses),
            false => SUCCESS,
        }
    }
}
