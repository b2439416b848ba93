//! The requests of nonblocking and persistent collectives.

use std::ffi::c_int;
use std::mem::{MaybeUninit, offset_of};
use std::ptr::NonNull;

use rucx::raw::collective::{Call, Job, Sequence};
use rucx::raw::{Completion, Status, Token};
use rucx_ompi::coll::RequestBase;
use rucx_ompi::pml::{ANY_SOURCE, ANY_TAG, ERR_REQUEST, SUCCESS};
use rucx_ompi::request::{Outcome, Request};
use rucx_ompi::{Comm, CommHold, process};
use rucx_runtime::Group;

use crate::arrays::Staging;
use crate::runtime::error_code;

/// Where a request's job runs.
pub enum Home {
    /// One of the communicator's sequences.
    Shared(NonNull<Sequence>),
    Own(Box<Sequence>),
}

/// Runs after a job's end, and before the request completes. It is for constructors of communicators, which would
/// go on after a failure with an id that nobody has agreed on. So a failure ends the job instead.
pub type Sequel = Box<dyn FnOnce()>;

/// Its fields are dropped in their order, so the communicator goes last.
#[repr(C)]
struct State {
    base: MaybeUninit<RequestBase>,
    completion: Completion,
    /// `None` for a persistent call that moves no bytes.
    work: Option<(Job, Home)>,
    staging: Staging,
    sequel: Option<Sequel>,
    _comm: Option<CommHold>,
}

/// It owns its state until [`CollRequest::free`]. Between a start and the end only the job's sequence uses that.
#[derive(Clone, Copy)]
pub struct CollRequest(NonNull<State>);

// SAFETY: MPI lets any thread that is in one of its calls complete or free a request.
unsafe impl Send for CollRequest {}

impl CollRequest {
    /// A persistent one is inactive. Any other is active, and has yet to be launched.
    #[inline(always)]
    pub fn new(
        comm: Comm,
        work: Option<(Call, Home)>,
        staging: Staging,
        sequel: Option<Sequel>,
        is_persistent: bool,
    ) -> Self {
        let state = NonNull::from(Box::leak(Box::new(State {
            base: MaybeUninit::uninit(),
            completion: Completion::new(on_end),
            work: work.map(|(call, home)| {
                (
                    Job {
                        call,
                        failure: None,
                    },
                    home,
                )
            }),
            staging,
            sequel,
            _comm: Group::of(comm).hold(),
        })));
        // SAFETY: the base comes first, stays in place until `free`, and the hold keeps the communicator as long.
        unsafe {
            RequestBase::construct(state.cast(), comm, is_persistent);
            if !is_persistent {
                Self(state).handle().activate();
            }
        }
        Self(state)
    }

    /// # Safety
    /// It is one of this component's.
    #[inline(always)]
    pub unsafe fn of(request: Request) -> Self {
        Self(request.base().cast())
    }

    #[inline(always)]
    pub fn handle<'a>(self) -> Request<'a> {
        // SAFETY: `new` has constructed it, and a freed request is not used.
        unsafe { RequestBase::request(self.0.cast()) }
    }

    /// Starts its job. If that ends at once, this returns MPI's code and leaves the request incomplete.
    ///
    /// # Safety
    /// It is active and not running. The program keeps MPI's rules for the call's buffers and for the order of calls.
    #[inline(always)]
    pub unsafe fn launch(self) -> Option<c_int> {
        let state = self.0.as_ptr();
        // SAFETY: as the caller promises. An active request is not freed, and it keeps its sequence.
        unsafe {
            let Some((job, home)) = &mut (*state).work else {
                return Some(SUCCESS);
            };
            let sequence = match home {
                Home::Shared(sequence) => *sequence,
                Home::Own(sequence) => NonNull::from(&**sequence),
            };
            (*state).staging.load();
            let token = Token::new(self.0.byte_add(offset_of!(State, completion)).cast());
            sequence
                .as_ref()
                .start(job.into(), token)
                .then(|| self.finish())
        }
    }

    /// # Safety
    /// Its job has just ended.
    #[inline(always)]
    unsafe fn finish(self) -> c_int {
        let state = self.0.as_ptr();
        // SAFETY: as the caller promises, so nobody else is using these fields.
        unsafe {
            let failure = (*state)
                .work
                .as_mut()
                .and_then(|(job, _)| job.failure.take());
            if failure.is_none() {
                (*state).staging.store();
            }
            match ((*state).sequel.take(), &failure) {
                (Some(sequel), None) => sequel(),
                (Some(_), Some(failure)) => {
                    process::abort_job(format_args!("cannot make a communicator: {}", failure.text))
                }
                (None, _) => {}
            }
            failure.map_or(SUCCESS, |failure| error_code(&failure))
        }
    }

    /// # Safety
    /// It is active, and its job has ended. It may be freed before this returns.
    #[inline(always)]
    pub unsafe fn complete(self, error: c_int) {
        let (source, tag, bytes, cancelled) = (ANY_SOURCE, ANY_TAG, 0, false);
        // SAFETY: as the caller promises.
        unsafe {
            self.handle().complete(&Outcome {
                source,
                tag,
                error,
                bytes,
                cancelled,
            })
        }
    }

    /// Launches it, and completes it if it ends at once.
    ///
    /// # Safety
    /// As for [`CollRequest::launch`].
    pub unsafe fn run(self) {
        // SAFETY: as the caller promises.
        unsafe {
            self.launch()
                .into_iter()
                .for_each(|code| self.complete(code))
        }
    }

    /// # Safety
    /// It is not running, and is not used again.
    #[inline(always)]
    pub unsafe fn destroy(self) {
        // SAFETY: as the caller promises, and `new` made the box.
        unsafe {
            RequestBase::destruct(self.0.cast());
            drop(Box::from_raw(self.0.as_ptr()));
        }
    }

    /// # Safety
    /// As for `MPI_Request_free`.
    #[inline(always)]
    pub unsafe fn free(self) -> c_int {
        if !self.handle().is_complete() {
            return ERR_REQUEST;
        }
        // SAFETY: as the caller promises, and it has ended.
        unsafe { self.destroy() };
        SUCCESS
    }
}

/// # Safety
/// The completion is a request's, whose job has just ended.
unsafe fn on_end(completion: NonNull<Completion>, _: Status) {
    // SAFETY: as the caller promises.
    unsafe {
        let request = CollRequest(completion.byte_sub(offset_of!(State, completion)).cast());
        request.complete(request.finish());
    }
}
