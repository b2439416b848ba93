//! The requests of accesses that are not complete at once.

use std::ffi::c_int;
use std::mem::{MaybeUninit, offset_of};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};

use rucx::raw::{Completion, Status, Token};
use rucx_ompi::coll::RequestBase;
use rucx_ompi::pml::{ANY_SOURCE, ANY_TAG, ERR_OTHER, SUCCESS};
use rucx_ompi::request::{Outcome, Request};

use crate::completion::outcome_of;
use crate::window::Window;

#[repr(C)]
struct State {
    base: MaybeUninit<RequestBase>,
    completion: Completion,
    /// Freeing a window completes its accesses first, or cancels them.
    window: NonNull<Window>,
    /// Set by the first of the access's end and `MPI_Request_free`.
    is_half_done: AtomicBool,
}

/// It owns its state until it has been freed, and its access has ended.
#[derive(Clone, Copy)]
pub struct WindowRequest(NonNull<State>);

impl WindowRequest {
    /// It is active.
    pub fn new(window: &Window) -> Self {
        let state = NonNull::from(Box::leak(Box::new(State {
            base: MaybeUninit::uninit(),
            completion: Completion::new(on_end),
            window: window.into(),
            is_half_done: AtomicBool::new(false),
        })));
        // SAFETY: the base comes first and stays in place, and nobody else has the request yet.
        unsafe {
            window.handle.construct_request(state.cast());
            Self(state).handle().activate();
        }
        Self(state)
    }

    pub fn handle<'a>(self) -> Request<'a> {
        // SAFETY: `new` has constructed it, and a freed request is not used.
        unsafe { RequestBase::request(self.0.cast()) }
    }

    /// # Safety
    /// At most one access takes it, and unless that is pending the request is destroyed.
    pub unsafe fn token(self) -> Token {
        // SAFETY: the completion stays in place until `on_end` has been called.
        unsafe { Token::new(self.0.byte_add(offset_of!(State, completion)).cast()) }
    }

    /// # Safety
    /// No access has it, and it is not used again.
    pub unsafe fn destroy(self) {
        // SAFETY: as the caller promises, and `new` made the box.
        unsafe {
            RequestBase::destruct(self.0.cast());
            drop(Box::from_raw(self.0.as_ptr()));
        }
    }

    /// Returns whether the other of its two ends has come before.
    fn is_second(self) -> bool {
        // SAFETY: the state lives until both have come.
        unsafe { (*self.0.as_ptr()).is_half_done.swap(true, AcqRel) }
    }

    /// # Safety
    /// As for `MPI_Request_free`, on one of this component's.
    pub unsafe fn free(request: Request) -> c_int {
        let this = Self(request.base().cast());
        if this.is_second() {
            // Another thread is just completing it.
            while !request.is_complete() {
                std::thread::yield_now();
            }
            // SAFETY: its access has ended, and the program has given it up.
            unsafe { this.destroy() };
        }
        SUCCESS
    }
}

/// # Safety
/// The completion is a request's, whose access has just ended.
unsafe fn on_end(completion: NonNull<Completion>, status: Status) {
    // SAFETY: as the caller promises. The window is still there unless the access was cancelled.
    unsafe {
        let request = WindowRequest(completion.byte_sub(offset_of!(State, completion)).cast());
        let error = match status {
            Status::Done(_) => SUCCESS,
            Status::Cancelled => ERR_OTHER,
            status => (*request.0.as_ptr())
                .window
                .as_ref()
                .code_of(outcome_of(status)),
        };
        match request.is_second() {
            true => request.destroy(),
            false => request.handle().complete(&Outcome {
                source: ANY_SOURCE,
                tag: ANY_TAG,
                error,
                bytes: 0,
                cancelled: false,
            }),
        }
    }
}
