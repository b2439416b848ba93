//! The PML's requests: their pool, and their life between the program and the engine.
//!
//! Most requests complete quietly, by one change of the host's completion word, and are then the
//! program's alone. The other ways (a callback, a waiter of the host's, an error, a request freed
//! while it runs) meet under the pool's lock.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rucx::raw::{self, Error, Message, ModeLock, Threading, Token};
use rucx_ompi::pml::{Call, ERR_OTHER, Mode, SUCCESS};
use rucx_ompi::request::{Outcome, RawStatus, Request, RequestBase};
use rucx_ompi::{CommHold, DatatypeHold, process};

use crate::comm::CommState;
use crate::completion::{Waiter, blank};
use crate::{Pml, ffi};

#[derive(Clone, Copy)]
pub enum Kind {
    Send(Mode),
    Receive,
}

/// What the program may free while its operation runs.
#[derive(Default)]
pub struct Holds {
    _comm: Option<CommHold>,
    _datatype: Option<DatatypeHold>,
}

impl Holds {
    fn new(call: &Call, state: &CommState) -> Self {
        Self {
            _comm: state.hold(),
            _datatype: call.datatype.hold(),
        }
    }
}

/// The cells belong to whoever makes or starts the request until the engine has its token, and
/// are then used only under the pool's lock. `kind` no longer changes by then.
#[repr(C, align(64))]
pub struct Body {
    base: RequestBase,
    /// The next in the pool.
    next: Cell<Option<PmlRequest>>,
    /// Whether the fields below are as in [`Body::reset`], and the request is not persistent: then,
    /// once complete, it has succeeded and can go straight back to the pool.
    is_plain: Cell<bool>,
    /// Whether freeing must wait for an operation, should the request not be complete.
    is_running: Cell<bool>,
    /// One for the program's handle, and one for each completion under way that is not quiet.
    references: Cell<u32>,
    /// What starting it does, if it is persistent.
    kind: Cell<Kind>,
    holds: Cell<Holds>,
    /// The engine's handle to its last send that did not end at once. An old one names nothing.
    send: AtomicU64,
    /// Why that has failed, if only because its receiver has declined it. It may yet be cancelled.
    refusal: Cell<Option<Box<Error>>>,
}

impl Body {
    /// Brings the fields to the state in which the pool keeps them, and returns the holds.
    fn reset(&self) -> Holds {
        self.is_plain.set(true);
        self.is_running.set(true);
        self.references.set(1);
        self.holds.take()
    }
}

const _: () = assert!(size_of::<Body>() <= (size_of::<RequestBase>() + 64).next_multiple_of(64));

/// One of the PML's requests, which must be live.
#[derive(Clone, Copy)]
pub struct PmlRequest(pub NonNull<Body>);

// SAFETY: a body's cells follow the rule stated on it, and the base follows Open MPI's.
unsafe impl Send for PmlRequest {}

impl PmlRequest {
    /// # Safety
    /// The request is one of this PML's.
    #[inline(always)]
    pub unsafe fn from_host(request: Request) -> Self {
        Self(request.base().cast())
    }

    #[inline(always)]
    pub fn host(self) -> Request<'static> {
        // SAFETY: the base comes first in the body, and `allocate` has constructed it.
        unsafe { Request::from_base(self.0.cast()) }
    }

    #[inline(always)]
    fn body(&self) -> &Body {
        // SAFETY: bodies are freed only with the pool, and all their fields are cells or atomic.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub fn token(self) -> Token {
        Waiter::Request(self).token()
    }

    pub fn note_send(self, send: raw::Request) {
        self.body().send.store(send.to_bits(), Relaxed);
    }

    #[cold]
    fn allocate() -> Self {
        let body = NonNull::from(Box::leak(Box::new(Body {
            base: RequestBase::unconstructed(),
            next: Cell::new(None),
            is_plain: Cell::new(true),
            is_running: Cell::new(true),
            references: Cell::new(1),
            kind: Cell::new(Kind::Receive),
            holds: Cell::default(),
            send: AtomicU64::new(0),
            refusal: Cell::default(),
        })));
        // SAFETY: the box stays in place until the pool is dropped.
        unsafe { Request::construct(body.cast(), &ffi::CALLS) };
        Self(body)
    }

    #[inline(never)]
    fn hold(self, call: Call, state: &CommState) {
        self.body().is_plain.set(false);
        self.body().holds.set(Holds::new(&call, state));
    }

    /// Needs the pool's lock.
    #[inline(always)]
    fn is_plain_and_complete(self) -> bool {
        self.host().is_complete() && self.body().is_plain.get()
    }
}

/// Requests that are ready for another call, the latest first.
struct Spares(Option<PmlRequest>);

impl Spares {
    #[inline(always)]
    fn pop(&mut self) -> Option<PmlRequest> {
        let request = self.0?;
        self.0 = request.body().next.get();
        Some(request)
    }

    /// # Safety
    /// The request is plain, and nobody has it any more.
    #[inline(always)]
    unsafe fn recycle(&mut self, request: PmlRequest) {
        // SAFETY: as the caller promises.
        unsafe { request.host().retire() };
        request.body().next.set(self.0.replace(request));
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        while let Some(request) = self.pop() {
            // SAFETY: nobody uses a request in the pool, and `allocate` made its box.
            unsafe {
                request.host().destruct();
                drop(Box::from_raw(request.0.as_ptr()));
            }
        }
    }
}

pub struct Pool(ModeLock<Spares>);

impl Pool {
    pub fn new(threading: Threading) -> Self {
        Self(ModeLock::new(threading, Spares(None)))
    }
}

impl Pml {
    #[inline(always)]
    pub fn has_threads(&self) -> bool {
        self.requests.0.is_concurrent()
    }

    /// A session may ask for threads after the PML has started without. Each of its threads makes a
    /// communicator, or is handed one, before any other call.
    pub fn follow_thread_level(&self) {
        if process::has_threads() {
            self.worker.allow_threads();
            self.requests.0.make_concurrent();
        }
    }

    /// Only another thread can free a blocking call's handles.
    #[inline(always)]
    pub fn holds_while_blocked(&self, call: &Call, state: &CommState) -> Option<Holds> {
        (self.has_threads() && needs_holds(call, state)).then(|| Holds::new(call, state))
    }

    /// An active request for `call`.
    #[inline(always)]
    pub fn new_request(&self, call: &Call, state: &CommState, sends: bool) -> PmlRequest {
        let spare = self.requests.0.lock().pop();
        let request = spare.unwrap_or_else(PmlRequest::allocate);
        // SAFETY: nobody else has the request yet.
        unsafe { request.host().prepare(call, sends) };
        if needs_holds(call, state) {
            request.hold(*call, state);
        }
        request
    }

    /// As [`Pml::new_request`] for a receive with a predefined type, if that needs no call to
    /// anything.
    #[inline(always)]
    pub fn spare_request(&self, call: &Call, state: &CommState) -> Option<PmlRequest> {
        if !state.is_permanent {
            return None;
        }
        let request = self.requests.0.try_lock()?.pop()?;
        // SAFETY: nobody else has the request yet.
        unsafe { request.host().prepare(call, false) };
        Some(request)
    }

    pub fn new_persistent_request(&self, call: &Call, kind: Kind) -> Request<'static> {
        let request = self.new_request(
            call,
            CommState::of(call.comm),
            matches!(kind, Kind::Send(_)),
        );
        request.body().is_plain.set(false);
        request.body().kind.set(kind);
        // SAFETY: nobody else has the request yet.
        unsafe { request.host().make_persistent(call.buffer) };
        request.host()
    }

    /// Ends the request's operation successfully, if that calls nothing. A lock may be held.
    #[inline(always)]
    pub fn complete_quietly(&self, request: PmlRequest, message: Message) -> bool {
        let (source, tag) = (message.envelope.source as i32, message.envelope.tag);
        let concurrent = self.has_threads();
        // SAFETY: the caller runs the operation, and the threading is the host's.
        unsafe {
            request
                .host()
                .complete_quietly(source, tag, message.len, concurrent)
        }
    }

    /// Ends the request's operation. No lock may be held.
    #[inline(always)]
    pub fn complete(&self, request: PmlRequest, outcome: Outcome) {
        let Outcome {
            source, tag, bytes, ..
        } = outcome;
        let (host, concurrent) = (request.host(), self.has_threads());
        let is_done = outcome.error == SUCCESS && !outcome.cancelled;
        // SAFETY: the caller runs the operation, and the threading is the host's.
        if !(is_done && unsafe { host.complete_quietly(source, tag, bytes, concurrent) }) {
            self.complete_through_host(request, &outcome);
        }
    }

    /// Ends a send that its receiver has declined. That is no mistake if the program goes on to cancel
    /// it, so the cause is printed when the request is freed, which comes before any error handler.
    pub fn complete_declined(&self, request: PmlRequest, error: Box<Error>) {
        // SAFETY: the caller runs the request's operation.
        if unsafe { request.host().is_persistent() } {
            self.failures.print_once(&error);
        }
        let pool = self.requests.0.lock();
        request.body().refusal.set(Some(error));
        drop(pool);
        self.complete(request, blank(ERR_OTHER, false));
    }

    /// A callback may free the request or start it again, so this keeps a reference of its own:
    /// the program's, if the program has let go already.
    #[inline(never)]
    fn complete_through_host(&self, request: PmlRequest, outcome: &Outcome) {
        {
            let (_pool, body) = (self.requests.0.lock(), request.body());
            body.is_plain.set(false);
            body.is_running.set(false);
            if !request.host().adopt() {
                body.references.set(body.references.get() + 1);
            }
        }
        // SAFETY: an operation ends once, no lock is held, a request that is not running cannot
        // be abandoned, and the reference keeps it out of the pool.
        unsafe { request.host().complete(outcome) };
        self.release(request, false);
    }

    /// Gives up the program's handle. An operation that is still running goes on.
    #[inline(always)]
    pub fn free(&self, request: PmlRequest) {
        let mut pool = self.requests.0.lock();
        if request.is_plain_and_complete() {
            // SAFETY: the handle was the only reference.
            return unsafe { pool.recycle(request) };
        }
        drop(pool);
        self.release(request, true);
    }

    #[inline(never)]
    fn release(&self, request: PmlRequest, is_handle: bool) {
        let (mut pool, body) = (self.requests.0.lock(), request.body());
        if is_handle && body.is_running.get() && request.host().abandon(self.has_threads()) {
            return;
        }
        body.references.set(body.references.get() - 1);
        if body.references.get() == 0 {
            let (holds, refusal) = (body.reset(), body.refusal.take());
            // SAFETY: that was the last reference.
            unsafe {
                request.host().unmake_persistent();
                pool.recycle(request);
            }
            drop(pool);
            refusal.inspect(|error| self.failures.print_once(error));
            drop(holds);
        }
    }

    /// Does what a wait does with the requests from `first` on, for as long as they have plainly
    /// succeeded. Returns the index of the first that has not.
    ///
    /// # Safety
    /// `statuses` is null or has an element for each request.
    #[inline(always)]
    pub unsafe fn reap(
        &self,
        requests: &mut [Request],
        statuses: *mut RawStatus,
        first: usize,
    ) -> usize {
        let mut pool = self.requests.0.lock();
        for (index, handle) in requests.iter_mut().enumerate().skip(first) {
            let host = *handle;
            // SAFETY: `ours` is used only if the request is; one that is plain and complete has no
            // reference but this handle; and the caller vouches for the statuses.
            unsafe {
                let ours = PmlRequest::from_host(host);
                if host.is_from(&ffi::CALLS) && ours.is_plain_and_complete() {
                    host.copy_status(statuses, index);
                    pool.recycle(ours);
                } else if host == Request::empty() {
                    host.copy_status(statuses, index);
                } else {
                    return index;
                }
            }
            *handle = Request::null();
        }
        requests.len()
    }

    /// Starts a persistent request. A failure is in its status too, since `MPI_Startall` ignores
    /// the result.
    ///
    /// # Safety
    /// The request is not running, and the program keeps MPI's rules for its buffer.
    pub unsafe fn start(&self, request: PmlRequest) -> i32 {
        let pool = self.requests.0.lock();
        request.body().is_running.set(true);
        request.body().refusal.set(None);
        drop(pool);
        // SAFETY: as the caller promises; the request holds its call's handles.
        unsafe {
            request.host().activate();
            let call = request.host().call();
            let state = CommState::of(call.comm);
            match request.body().kind.get() {
                Kind::Send(mode) => self.restart_send(request, &call, state, mode),
                Kind::Receive => {
                    self.restart_receive(request, &call, state);
                    SUCCESS
                }
            }
        }
    }

    /// Only an operation that has not matched can be cancelled.
    pub fn cancel(&self, request: PmlRequest) {
        if request.host().is_pending() {
            // SAFETY: a pending request has been prepared.
            if unsafe { request.host().is_send() } {
                let send = request.body().send.load(Relaxed);
                self.worker.cancel(raw::Request::from_bits(send));
            } else {
                self.worker.cancel_receive(request.token());
            }
            self.progress();
            self.worker.leave();
        }
        let _pool = self.requests.0.lock();
        if request.host().is_complete() && request.body().refusal.take().is_some() {
            // SAFETY: it is complete, and the program does not wait for it during this call.
            unsafe { request.host().mark_cancelled() };
        }
    }
}

#[inline(always)]
fn needs_holds(call: &Call, state: &CommState) -> bool {
    !state.is_permanent || call.datatype.basic_size().is_none()
}
