//! The entry points of the coll component, and what they need of Open MPI.

use std::ffi::c_int;

use crate::pml::SUCCESS;
use crate::sys::{self, Comm, Datatype, Request};
pub use crate::sys::{CollCalls, DECLINED, Op};

impl Op<'_> {
    #[inline]
    pub fn is_predefined(self) -> bool {
        // SAFETY: it only compares addresses.
        unsafe { sys::rucx_op_is_predefined(self) }
    }

    /// Replaces each element of `into` by the result for its counterpart in `from` and itself.
    ///
    /// # Safety
    /// Each must be an aligned buffer of `count` elements, to which the operation applies.
    #[inline]
    pub unsafe fn reduce(self, from: &[u8], into: &mut [u8], count: usize, datatype: Datatype) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_op_reduce(self, from.as_ptr(), into.as_mut_ptr(), count, datatype) }
    }
}

/// Whether another PML, such as pml/monitoring, stands in front of ours and must see each send.
#[inline]
pub fn is_wrapped() -> bool {
    // SAFETY: it only reads variables.
    unsafe { sys::rucx_is_wrapped() }
}

/// A standard send through that PML, from a copy of the bytes. Only [`WrappedSend::finish`] frees the copy.
pub struct WrappedSend {
    request: Result<Request<'static>, c_int>,
    bytes: *mut [u8],
}

impl WrappedSend {
    pub fn start(comm: Comm, to: usize, tag: c_int, bytes: &[u8]) -> Self {
        assert!(to < comm.peer_count());
        let (bytes, mut request) = (Box::<[u8]>::into_raw(bytes.into()), Request::null());
        // SAFETY: the rank is in the group, and the copy lives until the send has ended.
        let code = unsafe {
            sys::rucx_wrapper_isend(
                bytes.cast(),
                bytes.len(),
                to as c_int,
                tag,
                comm,
                &mut request,
            )
        };
        let request = if code == SUCCESS {
            Ok(request)
        } else {
            Err(code)
        };
        Self { request, bytes }
    }

    /// Waits for its end, and returns MPI's code.
    pub fn finish(self) -> c_int {
        // SAFETY: nobody else has the request, and nothing reads the copy after the wait.
        unsafe {
            let code = match self.request {
                Ok(mut request) => sys::rucx_wrapper_wait(&mut request),
                Err(code) => code,
            };
            drop(Box::from_raw(self.bytes));
            code
        }
    }
}
