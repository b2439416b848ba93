//! The PML's requests: their pool, and their life between the program and the engine.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rucx::raw::{self, ModeLock, Started, Threading, Token};
use rucx_host::pml::{Call, Mode};
use rucx_host::request::{Outcome, Request, RequestBase};
use rucx_host::{CommHold, DatatypeHold};

use crate::comm::CommState;
use crate::completion::Waiter;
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
    #[inline(always)]
    fn new(call: &Call, state: &CommState) -> Self {
        Self {
            _comm: state.hold(),
            _datatype: call.datatype.hold(),
        }
    }
}

#[repr(C, align(64))]
pub struct Body {
    base: RequestBase,
    /// One for the program's handle, and one while an operation runs.
    references: AtomicU32,
    /// The engine's request, for cancelling; it may have ended.
    operation: AtomicU64,
    /// Written only while the request has a single user.
    kind: UnsafeCell<Kind>,
    holds: UnsafeCell<Holds>,
}

const _: () = assert!(size_of::<Body>() == 576);

/// One of the PML's requests. Whoever uses it must have one of its references.
#[derive(Clone, Copy)]
pub struct PmlRequest(pub NonNull<Body>);

// SAFETY: what two threads may touch at once is atomic, or Open MPI's and guarded by its rules.
unsafe impl Send for PmlRequest {}

impl PmlRequest {
    /// # Safety
    /// The request is one of this PML's.
    #[inline(always)]
    pub unsafe fn from_host(request: Request) -> Self {
        Self(request.base().cast())
    }

    #[inline(always)]
    pub fn host(self) -> Request {
        // SAFETY: the base comes first in the body, and `allocate` has constructed it.
        unsafe { Request::from_base(self.0.cast()) }
    }

    #[inline(always)]
    fn body(&self) -> &Body {
        // SAFETY: bodies are freed only with the pool, and mutable fields are cells.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub fn token(self) -> Token {
        Waiter::Request(self).token()
    }

    #[cold]
    fn allocate() -> Self {
        let body = NonNull::from(Box::leak(Box::new(Body {
            base: RequestBase::unconstructed(),
            references: AtomicU32::new(0),
            operation: AtomicU64::new(0),
            kind: UnsafeCell::new(Kind::Receive),
            holds: UnsafeCell::default(),
        })));
        // SAFETY: the box stays in place until the pool is dropped.
        unsafe { Request::construct(body.cast(), &ffi::CALLS) };
        Self(body)
    }
}

/// Requests that are ready for another call.
pub struct Pool(ModeLock<Vec<PmlRequest>>);

impl Pool {
    pub fn new(threading: Threading) -> Self {
        Self(ModeLock::new(threading, Vec::new()))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for request in self.0.lock().drain(..) {
            // SAFETY: nobody uses a request in the pool, and `allocate` made its box.
            unsafe {
                request.host().destruct();
                drop(Box::from_raw(request.0.as_ptr()));
            }
        }
    }
}

impl Pml {
    /// Only another thread can free a blocking call's handles.
    #[inline(always)]
    pub fn holds_while_blocked(&self, call: &Call, state: &CommState) -> Holds {
        if self.threading.is_concurrent() {
            Holds::new(call, state)
        } else {
            Holds::default()
        }
    }

    /// A request for `call`. Unless it is persistent it is active, and must be given to
    /// [`Pml::track`].
    #[inline(always)]
    pub fn new_request(
        &self,
        call: &Call,
        state: &CommState,
        kind: Kind,
        persistent: bool,
    ) -> PmlRequest {
        let spare = self.requests.0.lock().pop();
        let request = spare.unwrap_or_else(PmlRequest::allocate);
        let body = request.body();
        body.references
            .store(if persistent { 1 } else { 2 }, Relaxed);
        body.operation.store(0, Relaxed);
        let holds = Holds::new(call, state);
        // SAFETY: nobody else has the request yet, and its old holds were taken out.
        unsafe {
            body.kind.get().write(kind);
            body.holds.get().write(holds);
            request
                .host()
                .prepare(call, matches!(kind, Kind::Send(_)), persistent);
        }
        request
    }

    /// Follows the operation that was started with the request's token.
    #[inline(always)]
    pub fn track(&self, request: PmlRequest, started: Started) {
        match started {
            Started::Pending(operation) => {
                request.body().operation.store(operation.to_bits(), Relaxed)
            }
            Started::Finished(status) => self.complete(request, &self.outcome(status)),
        }
    }

    /// Ends the request's operation, and gives up the operation's reference.
    #[inline(always)]
    pub fn complete(&self, request: PmlRequest, outcome: &Outcome) {
        // SAFETY: an operation ends once, no caller holds a lock, and the reference is still ours.
        unsafe { request.host().complete(outcome) };
        if outcome.error != 0 {
            self.failures.count_request();
        }
        self.release(request);
    }

    #[inline(always)]
    pub fn release(&self, request: PmlRequest) {
        let references = &request.body().references;
        // Both orderings pair with the `fetch_sub` of the other reference's holder. The last
        // holder needs no locked instruction, since only a holder can add a reference.
        let before = references.load(Acquire);
        if before > 1 {
            if !self.threading.is_concurrent() {
                return references.store(before - 1, Relaxed);
            }
            if references.fetch_sub(1, AcqRel) > 1 {
                return;
            }
        }
        request.host().retire();
        // SAFETY: that was the last reference, so nobody else has the request.
        drop(unsafe { request.body().holds.get().replace(Holds::default()) });
        self.requests.0.lock().push(request);
    }

    /// Starts a persistent request. A failure is in its status too, since `MPI_Startall` ignores
    /// the result.
    ///
    /// # Safety
    /// The program must keep MPI's rules for the request's buffer until the operation ends.
    pub unsafe fn start(&self, request: PmlRequest) -> i32 {
        request.body().references.fetch_add(1, Relaxed);
        request.host().activate();
        // SAFETY: a live request's kind is not written, and it holds its call's handles.
        unsafe {
            let call = request.host().call();
            let state = CommState::of(call.comm);
            match *request.body().kind.get() {
                Kind::Send(mode) => self.restart_send(request, &call, state, mode),
                Kind::Receive => {
                    self.track(request, self.start_receive(&call, state, request.token()));
                    0
                }
            }
        }
    }

    /// Only a receive that has not matched can be cancelled.
    pub fn cancel(&self, request: PmlRequest) {
        let operation = request.body().operation.load(Relaxed);
        self.worker.cancel(raw::Request::from_bits(operation));
        self.progress();
    }
}
