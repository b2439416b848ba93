//! Requests and statuses, and the host's table of wait functions.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::ffi;
use crate::pml::{Call, PmlCalls};

pub use crate::ffi::{
    rucx_finish_wait as finish_wait, rucx_finish_wait_all as finish_wait_all,
    rucx_finish_wait_any as finish_wait_any, rucx_finish_wait_some as finish_wait_some,
};

/// An `MPI_Status`.
#[repr(transparent)]
pub struct RawStatus(c_void);

/// How an operation ended, in MPI's terms.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Outcome {
    pub bytes: usize,
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    pub cancelled: bool,
}

impl Outcome {
    /// Fills a status, all but its error field, and returns the error.
    ///
    /// # Safety
    /// `status` is null or points to a writable status.
    #[inline]
    pub unsafe fn report(&self, status: *mut RawStatus) -> c_int {
        if !status.is_null() {
            // SAFETY: as the caller promises.
            unsafe { ffi::rucx_status_fill(status, self) };
        }
        self.error
    }
}

/// Room for the part of a PML's request that Open MPI reads and writes. It must not move.
#[repr(C, align(16))]
pub struct RequestBase(UnsafeCell<MaybeUninit<[u8; 512]>>);

impl RequestBase {
    pub const fn unconstructed() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }
}

/// An `MPI_Request` of any component. It is live until it is freed; whoever keeps a copy longer
/// must not use it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Request(NonNull<RequestBase>);

impl Request {
    pub fn null() -> Self {
        ffi::rucx_request_null()
    }

    /// The shared request that is always complete.
    #[inline]
    pub fn empty() -> Self {
        ffi::rucx_request_empty()
    }

    /// # Safety
    /// `base` is writable and stays in place until [`Request::destruct`].
    pub unsafe fn construct(base: NonNull<RequestBase>, calls: &PmlCalls) -> Self {
        // SAFETY: as the caller promises; the shim has checked the size.
        unsafe { ffi::rucx_request_construct(base.as_ptr(), calls) };
        Self(base)
    }

    /// # Safety
    /// `base` has been through [`Request::construct`].
    #[inline]
    pub unsafe fn from_base(base: NonNull<RequestBase>) -> Self {
        Self(base)
    }

    #[inline]
    pub fn base(self) -> NonNull<RequestBase> {
        self.0
    }

    /// # Safety
    /// It came from [`Request::construct`], is not in use, and is not used again.
    pub unsafe fn destruct(self) {
        // SAFETY: as the caller promises.
        unsafe { ffi::rucx_request_destruct(self) }
    }

    /// Sets it up for one call. Unless it is persistent, it is then active.
    ///
    /// # Safety
    /// It came from [`Request::construct`] and is not in use.
    #[inline]
    pub unsafe fn prepare(self, call: &Call, sends: bool, persistent: bool) {
        // SAFETY: as the caller promises.
        unsafe { ffi::rucx_request_prepare(self, call, sends, persistent) }
    }

    /// # Safety
    /// It has been through [`Request::prepare`], and that call's handles are still live.
    pub unsafe fn call(self) -> Call {
        let mut call = MaybeUninit::uninit();
        // SAFETY: the shim writes every field, from what `prepare` stored.
        unsafe {
            ffi::rucx_request_call(self, call.as_mut_ptr());
            call.assume_init()
        }
    }

    /// Makes a persistent request active.
    pub fn activate(self) {
        ffi::rucx_request_activate(self);
    }

    /// Wakes whoever waits, or runs the request's callback, which may call the PML.
    ///
    /// # Safety
    /// Once for each activation, with no lock held, while the request cannot be recycled.
    #[inline]
    pub unsafe fn complete(self, outcome: &Outcome) {
        // SAFETY: as the caller promises.
        unsafe { ffi::rucx_request_complete(self, outcome) }
    }

    /// Gives back its Fortran handle, before it is used for another call.
    #[inline]
    pub fn retire(self) {
        ffi::rucx_request_retire(self);
    }

    #[inline]
    pub fn is_pml(self) -> bool {
        ffi::rucx_request_is_pml(self)
    }

    #[inline]
    pub fn is_pending(self) -> bool {
        ffi::rucx_request_is_pending(self)
    }
}

/// How many requests at the front have ended without an error, or are inactive.
#[inline]
pub fn count_succeeded(requests: &[Request]) -> usize {
    // SAFETY: the pointer and count are a slice's.
    unsafe { ffi::rucx_requests_succeeded(requests.as_ptr(), requests.len()) }
}

pub fn any_failed(requests: &[Request]) -> bool {
    // SAFETY: the pointer and count are a slice's.
    unsafe { ffi::rucx_requests_any_failed(requests.as_ptr(), requests.len()) }
}

/// Whether some are active, and none of those has ended.
pub fn all_pending(requests: &[Request]) -> bool {
    // SAFETY: the pointer and count are a slice's.
    unsafe { ffi::rucx_requests_all_pending(requests.as_ptr(), requests.len()) }
}

/// Replacements for the host's wait functions. Each blocks in its own way, then passes its
/// arguments to the `finish_` function of the same name.
#[repr(C)]
pub struct WaitCalls {
    pub wait: unsafe extern "C" fn(*mut Request, *mut RawStatus) -> c_int,
    pub wait_any: unsafe extern "C" fn(usize, *mut Request, *mut c_int, *mut RawStatus) -> c_int,
    pub wait_all: unsafe extern "C" fn(usize, *mut Request, *mut RawStatus) -> c_int,
    pub wait_some:
        unsafe extern "C" fn(usize, *mut Request, *mut c_int, *mut c_int, *mut RawStatus) -> c_int,
}

impl WaitCalls {
    /// # Safety
    /// No other thread is in MPI, and no replacements are installed.
    pub unsafe fn install(&self) {
        // SAFETY: as the caller promises.
        unsafe { ffi::rucx_waits_install(self) }
    }

    /// Puts the host's functions back, if they were replaced.
    ///
    /// # Safety
    /// No other thread is in MPI.
    pub unsafe fn restore() {
        // SAFETY: as the caller promises.
        unsafe { ffi::rucx_waits_restore() }
    }
}
