//! The types that stand for some of the shim's typedefs, each of which is a pointer or points to bytes.
//! In an entry point's signature a handle's lifetime is that of the call.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::NonNull;

/// What C's `void *` points to in a buffer.
pub type Byte = u8;

/// A `shmem_team_t`, which is a number here. 0 is `SHMEM_TEAM_INVALID`.
pub type TeamHandle = usize;

macro_rules! handles {
    ($($(#[$doc:meta])+ $name:ident;)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name<'call>(pub(crate) NonNull<c_void>, PhantomData<&'call ()>);

        impl $name<'_> {
            /// # Safety
            /// The object must be live whenever the handle is used.
            #[inline(always)]
            #[allow(dead_code, reason = "some handles come only from Open MPI")]
            pub(crate) unsafe fn from_raw(object: NonNull<c_void>) -> Self {
                Self(object, PhantomData)
            }
        }
    )+};
}

handles! {
    /// A communicator that is live for `'call`. A hold keeps it for longer.
    Comm;
    /// A datatype that is live for `'call`. A hold keeps it for longer.
    Datatype;
    /// An `MPI_Op` that is live for `'call`. A hold keeps it for longer.
    Op;
    /// An `MPI_Request` of any component, which is live for `'call` unless an unsafe function frees it.
    Request;
    /// An `MPI_Win` that is live for `'call`.
    Win;
    /// An `MPI_Group` that is live for `'call`.
    Processes;
}
