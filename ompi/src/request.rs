//! Requests and statuses, and Open MPI's table of wait and test functions.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::pml::Call;
use crate::sys::{self, Comm, Datatype, PmlCalls, fields};
pub use crate::sys::{
    Outcome, RawStatus, Request, TestCalls, WaitCalls, rucx_finish_listed as finish_listed,
    rucx_finish_wait as finish_wait, rucx_finish_wait_any as finish_wait_any,
    rucx_finish_wait_some as finish_wait_some, rucx_status_set_error as set_error,
};

/// Whether collectives may run on a library that has transports of its own.
pub fn collectives_bypass_pml() -> bool {
    // SAFETY: it only reads parameters.
    unsafe { sys::rucx_collectives_bypass_pml() }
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
            unsafe {
                sys::rucx_status_fill(status, self.source, self.tag, self.bytes, self.cancelled)
            };
        }
        self.error
    }
}

/// Room for the part of a PML's request that Open MPI reads and writes. It must not move.
#[repr(C, align(8))]
pub struct RequestBase(UnsafeCell<MaybeUninit<[u8; fields::REQUEST_BYTES]>>);

impl RequestBase {
    pub const fn unconstructed() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }
}

/// In the completion word, beside Open MPI's values and its waiters' addresses: the program has
/// freed the request while its operation runs.
const ABANDONED: usize = 2;

impl<'call> Request<'call> {
    #[inline(always)]
    pub fn null() -> Self {
        // SAFETY: a static is not at null, and lives for ever.
        unsafe { Self::from_raw(NonNull::new_unchecked(&raw mut sys::ompi_request_null).cast()) }
    }

    /// The shared request that is always complete.
    #[inline(always)]
    pub fn empty() -> Self {
        // SAFETY: a static is not at null, and lives for ever.
        unsafe { Self::from_raw(NonNull::new_unchecked(&raw mut sys::ompi_request_empty).cast()) }
    }

    /// # Safety
    /// `base` is writable and stays in place until [`Request::destruct`].
    pub unsafe fn construct(base: NonNull<RequestBase>, calls: &PmlCalls) -> Self {
        // SAFETY: as the caller promises; the shim has checked the size.
        unsafe {
            let request = Self::from_base(base);
            sys::rucx_request_construct(request, calls);
            request
        }
    }

    /// # Safety
    /// `base` has been through [`Request::construct`], and the result is not used once it is freed.
    #[inline]
    pub unsafe fn from_base(base: NonNull<RequestBase>) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Self::from_raw(base.cast()) }
    }

    #[inline]
    pub fn base(self) -> NonNull<RequestBase> {
        self.0.cast()
    }

    /// # Safety
    /// It came from [`Request::construct`], is not in use, and is not used again.
    pub unsafe fn destruct(self) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_request_destruct(self) }
    }

    /// Sets it up, active, for one call. Other components read these fields unchecked.
    ///
    /// # Safety
    /// It came from [`Request::construct`] and is not in use.
    #[inline(always)]
    pub unsafe fn prepare(self, call: &Call, sends: bool) {
        // SAFETY: the request is the caller's alone.
        unsafe {
            *fields::CALLBACK.of(self.0) = 0;
            *fields::ERROR_COMM.of(self.0) = call.comm.0;
            *fields::DIRECTION.of(self.0) = if sends {
                fields::DIRECTION_SEND
            } else {
                fields::DIRECTION_RECEIVE
            };
            *fields::COMM.of(self.0) = call.comm.0;
            *fields::DATATYPE.of(self.0) = call.datatype.0;
            *fields::COUNT.of(self.0) = call.count;
            *fields::PEER.of(self.0) = call.peer;
            *fields::TAG.of(self.0) = call.tag;
            self.activate();
        }
    }

    /// Turns a request that was just prepared into an inactive persistent one.
    ///
    /// # Safety
    /// Nobody else has it yet.
    pub unsafe fn make_persistent(self, buffer: *mut u8) {
        // SAFETY: the request is the caller's alone.
        unsafe {
            *fields::BUFFER.of(self.0) = buffer;
            *fields::PERSISTENT.of(self.0) = true;
            *fields::STATE.of(self.0) = fields::STATE_INACTIVE;
        }
        self.completion().store(fields::COMPLETED, Relaxed);
    }

    /// # Safety
    /// Nobody else has it any more.
    pub unsafe fn unmake_persistent(self) {
        // SAFETY: the request is the caller's alone.
        unsafe { *fields::PERSISTENT.of(self.0) = false };
    }

    /// # Safety
    /// It has been through [`Request::prepare`].
    pub unsafe fn is_send(self) -> bool {
        // SAFETY: the field has been written, and only the request's owner writes it.
        unsafe { *fields::DIRECTION.of(self.0) == fields::DIRECTION_SEND }
    }

    /// # Safety
    /// Nobody is making it persistent or undoing that.
    pub unsafe fn is_persistent(self) -> bool {
        // SAFETY: as the caller promises.
        unsafe { *fields::PERSISTENT.of(self.0) }
    }

    /// Turns its failure into a cancellation.
    ///
    /// # Safety
    /// It is complete, and nobody is reading its status.
    pub unsafe fn mark_cancelled(self) {
        // SAFETY: as the caller promises.
        unsafe {
            *fields::STATUS_ERROR.of(self.0) = 0;
            *fields::STATUS_CANCELLED.of(self.0) = 1;
        }
    }

    /// The buffer is that of a persistent request only.
    ///
    /// # Safety
    /// It has been through [`Request::prepare`], and that call's handles are still live.
    pub unsafe fn call(self) -> Call<'call> {
        // SAFETY: the fields have been written, and only the request's owner writes them.
        unsafe {
            Call {
                buffer: *fields::BUFFER.of(self.0),
                count: *fields::COUNT.of(self.0),
                datatype: Datatype::from_raw(*fields::DATATYPE.of(self.0)),
                comm: Comm::from_raw(*fields::COMM.of(self.0)),
                peer: *fields::PEER.of(self.0),
                tag: *fields::TAG.of(self.0),
            }
        }
    }

    /// The callback stays, since callers set it before they start a persistent request.
    ///
    /// # Safety
    /// No operation of the request is running, and no other thread is using it.
    #[inline(always)]
    pub unsafe fn activate(self) {
        // SAFETY: the request is the caller's alone.
        unsafe {
            *fields::STATUS_ERROR.of(self.0) = 0;
            *fields::STATUS_CANCELLED.of(self.0) = 0;
            *fields::STATE.of(self.0) = fields::STATE_ACTIVE;
        }
        self.completion().store(fields::PENDING, Relaxed);
    }

    #[inline(always)]
    fn completion(&self) -> &AtomicUsize {
        // SAFETY: the request is live, and Open MPI too changes this word atomically wherever
        // threads may meet.
        unsafe { AtomicUsize::from_ptr(fields::COMPLETION.of(self.0)) }
    }

    /// Replaces a completion word that says "pending".
    #[inline(always)]
    fn leave_pending(self, word: usize, concurrent: bool) -> bool {
        // The Release pairs with the Acquire load in `is_complete`.
        if concurrent {
            return self
                .completion()
                .compare_exchange(fields::PENDING, word, AcqRel, Acquire)
                .is_ok();
        }
        let is_pending = self.completion().load(Relaxed) == fields::PENDING;
        if is_pending {
            self.completion().store(word, Release);
        }
        is_pending
    }

    /// Completes it successfully if that involves nobody else: no callback, none of Open MPI's
    /// waiters, and no [`Request::abandon`]. It calls nothing, so a lock may be held. On success
    /// the request may be freed at once.
    ///
    /// # Safety
    /// The caller runs the request's operation. `concurrent` is true under MPI_THREAD_MULTIPLE.
    #[inline(always)]
    pub unsafe fn complete_quietly(
        self,
        source: c_int,
        tag: c_int,
        bytes: usize,
        concurrent: bool,
    ) -> bool {
        // SAFETY: the status is the operation's until the request is complete.
        unsafe {
            *fields::STATUS_SOURCE.of(self.0) = source;
            *fields::STATUS_TAG.of(self.0) = tag;
            *fields::STATUS_BYTES.of(self.0) = bytes;
            // A wait that a failure interrupted has left its code there.
            *fields::STATUS_ERROR.of(self.0) = 0;
            *fields::CALLBACK.of(self.0) == 0 && self.leave_pending(fields::COMPLETED, concurrent)
        }
    }

    /// Wakes whoever waits, or runs the request's callback, which may call the PML.
    ///
    /// # Safety
    /// Once for each activation, with no lock held, while the request is not abandoned and can be
    /// neither abandoned nor recycled.
    pub unsafe fn complete(self, outcome: &Outcome) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_request_complete(self, outcome) }
    }

    /// Makes [`Request::complete_quietly`] fail from now on. False if that has already succeeded.
    pub fn abandon(self, concurrent: bool) -> bool {
        self.leave_pending(ABANDONED, concurrent)
    }

    /// Undoes [`Request::abandon`], and returns whether there was one.
    pub fn adopt(self) -> bool {
        self.completion()
            .compare_exchange(ABANDONED, fields::PENDING, Relaxed, Relaxed)
            .is_ok()
    }

    /// Gives back its Fortran handle, before it is used for another call.
    ///
    /// # Safety
    /// Nobody else has it any more.
    #[inline(always)]
    pub unsafe fn retire(self) {
        // SAFETY: the request is the caller's alone.
        unsafe {
            match *fields::FORTRAN_HANDLE.of(self.0) {
                fields::NO_FORTRAN_HANDLE => *fields::STATE.of(self.0) = fields::STATE_INVALID,
                _ => sys::rucx_request_retire(self),
            }
        }
    }

    #[inline(always)]
    pub fn is_pml(self) -> bool {
        // SAFETY: the request is live, and its type never changes.
        unsafe { *fields::TYPE.of(self.0) == fields::TYPE_PML }
    }

    /// Whether it is one of rucx's collectives.
    #[inline(always)]
    pub fn is_collective(self) -> bool {
        // SAFETY: the request is live, and its functions never change.
        unsafe { *fields::CANCEL.of(self.0) == sys::rucx_coll_request_cancel as *const () as usize }
    }

    /// Whether it is an access to one of rucx's windows.
    #[inline(always)]
    pub fn is_access(self) -> bool {
        // SAFETY: the request is live, and its functions never change.
        unsafe {
            *fields::CANCEL.of(self.0) == sys::rucx_window_request_cancel as *const () as usize
        }
    }

    /// Whether the engine's polls end it, with no help from Open MPI's other components.
    #[inline(always)]
    pub fn is_rucx(self) -> bool {
        self.is_pml() || self.is_collective() || self.is_access()
    }

    /// Whether something other than the PML's messages ends it: a file, a window or the program.
    pub fn bypasses_pml(self) -> bool {
        // SAFETY: the request is live.
        unsafe { sys::rucx_request_bypasses_pml(self) }
    }

    /// As [`Request::is_pml`] for the PML that has `calls`, from a cache line that is needed anyway.
    #[inline(always)]
    pub fn is_from(self, calls: &PmlCalls) -> bool {
        // SAFETY: the request is live, and its functions never change.
        unsafe { *fields::FREE.of(self.0) == calls.request_free as usize }
    }

    #[inline(always)]
    pub fn is_active(self) -> bool {
        // SAFETY: the request is live, and only the thread that waits for it changes its state.
        unsafe { *fields::STATE.of(self.0) != fields::STATE_INACTIVE }
    }

    #[inline(always)]
    pub fn is_complete(self) -> bool {
        // Pairs with the Release in `leave_pending`, and with the shim's fence.
        self.completion().load(Acquire) == fields::COMPLETED
    }

    #[inline(always)]
    pub fn is_pending(self) -> bool {
        !self.is_complete() && self.is_active()
    }

    /// The error code, once it is complete.
    #[inline(always)]
    pub fn error(self) -> Option<c_int> {
        // SAFETY: the status of a complete request no longer changes.
        self.is_complete()
            .then(|| unsafe { *fields::STATUS_ERROR.of(self.0) })
    }

    /// # Safety
    /// It is complete, and `statuses` is null or an array with a writable element `index`.
    #[inline(always)]
    pub unsafe fn copy_status(self, statuses: *mut RawStatus, index: usize) {
        if !statuses.is_null() {
            // SAFETY: as the caller promises.
            unsafe { sys::rucx_request_copy_status(self, statuses, index) }
        }
    }
}

impl WaitCalls {
    /// With no `tests`, Open MPI's own stay.
    ///
    /// # Safety
    /// No other thread is in MPI, and no replacements are installed.
    pub unsafe fn install(&self, tests: Option<&TestCalls>) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_waits_install(self, tests.map_or(std::ptr::null(), |tests| tests)) }
    }

    /// Puts Open MPI's functions back, if they were replaced.
    ///
    /// # Safety
    /// No other thread is in MPI.
    pub unsafe fn restore() {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_waits_restore() }
    }
}
