//! The entry points of the coll component, and Open MPI's reductions.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use crate::pml::{Call, Mode, SUCCESS};
use crate::request::Request;
use crate::{Comm, sys};

// SAFETY: the declarations match those of `shim/coll.h`.
unsafe extern "C" {
    pub(crate) fn rucx_coll_fill(
        component: *mut c_void,
        calls: &'static CollCalls,
        version: *const c_int,
    );
    fn rucx_reduction_combine(reduction: &Reduction, left: *const u8, right: *mut u8);
}

/// `struct rucx_coll_calls`.
#[repr(C)]
pub struct CollCalls {
    /// False in a job with another PML.
    pub is_wanted: extern "C" fn() -> bool,
    pub serves: extern "C" fn(Comm) -> bool,
    /// Gives MPI's code, or returns false to leave the call to Open MPI.
    pub allreduce: unsafe extern "C" fn(&Reduction, *mut c_int) -> bool,
}

/// What a program passed to an allreduce with a predefined operation.
#[repr(C)]
pub struct Reduction<'call> {
    /// The buffer of the result, with this rank as the peer and the collective's tag.
    pub result: Call<'call>,
    pub source: *const u8,
    op: NonNull<c_void>,
}

impl Reduction<'_> {
    /// Replaces `right` by the operation's result for the two.
    ///
    /// # Safety
    /// Each must be an aligned buffer for the call's elements, and they must not overlap.
    pub unsafe fn combine(&self, left: *const u8, right: *mut u8) {
        // SAFETY: as the caller promises; Open MPI's operation and type are live during the call.
        unsafe { rucx_reduction_combine(self, left, right) }
    }
}

/// Whether another PML, such as pml/monitoring, stands in front of ours and must see each send.
#[inline]
pub fn is_wrapped() -> bool {
    // SAFETY: it only reads variables.
    unsafe { sys::rucx_is_wrapped() }
}

/// Starts a standard send through that one. The error is Open MPI's code.
///
/// # Safety
/// As for `MPI_Isend`.
pub unsafe fn isend_by_host(call: &Call) -> Result<Request<'static>, c_int> {
    let mut request = Request::null();
    // SAFETY: as the caller promises.
    match unsafe {
        sys::rucx_wrapper_isend(
            call.buffer,
            call.count,
            call.datatype,
            call.peer,
            call.tag,
            Mode::STANDARD,
            call.comm,
            &mut request,
        )
    } {
        SUCCESS => Ok(request),
        code => Err(code),
    }
}
