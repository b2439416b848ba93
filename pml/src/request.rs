//! The PML's requests: their pool, and their life between the program and the engine.
//!
//! Most requests complete quietly, by one change of Open MPI's completion word, and are then the
//! program's alone. The other ways (a callback, a waiter of Open MPI's, an error, a request freed
//! while it runs) meet under the pool's lock.

use std::cell::Cell;
use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rucx::raw::{
    self, Completion, CompletionHandler, Error, Message, ModeLock, Status, Threading, Token, Worker,
};
use rucx_ompi::pml::{Call, ERR_OTHER, Mode, PmlCalls, SUCCESS};
use rucx_ompi::request::{Outcome, RawStatus, Request, RequestBase};
use rucx_ompi::{CommHold, DatatypeHold};
use rucx_runtime::{Failures, Group};

use crate::status::{blank, outcome};

#[derive(Clone, Copy)]
pub enum Kind {
    Send(Mode),
    Receive,
}

type OnEnd = unsafe fn(NonNull<Completion>, Status);

/// What the program may free while its operation runs.
#[derive(Default)]
pub struct Holds {
    _comm: Option<CommHold>,
    _datatype: Option<DatatypeHold>,
}

impl Holds {
    fn new(call: &Call, group: &Group) -> Self {
        Self {
            _comm: group.hold(),
            _datatype: call.datatype.hold(),
        }
    }
}

/// The cells belong to whoever makes or starts the request until the engine has its token, and
/// are then used only under the pool's lock. `kind` no longer changes by then.
#[repr(C, align(64))]
struct Body {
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
    /// Last, since a request that completes quietly never reads it.
    completion: Completion,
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

/// One of the PML's requests. Its memory lasts as long as the pool.
#[derive(Clone, Copy)]
pub struct PmlRequest(NonNull<Body>);

// SAFETY: a body's cells follow the rule stated on it, and the base follows Open MPI's.
unsafe impl Send for PmlRequest {}

impl PmlRequest {
    /// # Safety
    /// The request is one of this PML's.
    #[inline(always)]
    pub unsafe fn from_handle(request: Request) -> Self {
        Self(request.base().cast())
    }

    #[inline(always)]
    pub fn handle(self) -> Request<'static> {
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
        // SAFETY: the field lies within the body. A request has one operation at a time, and stays out
        // of the pool until that has ended; the pool is the only handler that takes a completion.
        unsafe { Token::for_handler(self.0.byte_add(offset_of!(Body, completion)).cast()) }
    }

    /// # Safety
    /// The completion is that of a request's token.
    #[inline(always)]
    pub unsafe fn of_completion(completion: NonNull<Completion>) -> Self {
        // SAFETY: as the caller promises.
        Self(unsafe { completion.byte_sub(offset_of!(Body, completion)) }.cast())
    }

    pub fn note_send(self, send: raw::Request) {
        self.body().send.store(send.to_bits(), Relaxed);
    }

    #[cold]
    fn allocate(calls: &PmlCalls, on_end: OnEnd) -> Self {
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
            completion: Completion::new(on_end),
        })));
        // SAFETY: the box stays in place until the pool is dropped.
        unsafe { Request::construct(body.cast(), calls) };
        Self(body)
    }

    #[inline(never)]
    fn hold(self, call: Call, group: &Group) {
        self.body().is_plain.set(false);
        self.body().holds.set(Holds::new(&call, group));
    }

    /// Needs the pool's lock.
    #[inline(always)]
    fn is_plain_and_complete(self) -> bool {
        self.handle().is_complete() && self.body().is_plain.get()
    }
}

/// Requests that are ready for another call, the latest first.
struct FreeList(Option<PmlRequest>);

impl FreeList {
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
        unsafe { request.handle().retire() };
        request.body().next.set(self.0.replace(request));
    }
}

impl Drop for FreeList {
    fn drop(&mut self) {
        while let Some(request) = self.pop() {
            // SAFETY: nobody uses a request in the pool, and `allocate` made its box.
            unsafe {
                request.handle().destruct();
                drop(Box::from_raw(request.0.as_ptr()));
            }
        }
    }
}

pub struct Pool {
    free: ModeLock<FreeList>,
    calls: &'static PmlCalls,
    on_end: OnEnd,
    failures: Arc<Failures>,
}

/// Completes a request quietly, inside the poll.
impl CompletionHandler for &Pool {
    #[inline(always)]
    unsafe fn try_complete(self, completion: NonNull<Completion>, message: Message) -> bool {
        let (source, tag) = (message.envelope.source as i32, message.envelope.tag);
        // SAFETY: only requests have tokens for a handler, the caller runs the operation, and the
        // threading is Open MPI's.
        unsafe {
            let handle = PmlRequest::of_completion(completion).handle();
            handle.complete_quietly(source, tag, message.len, self.has_threads())
        }
    }
}

impl Pool {
    /// `on_end` is the function of every request's completion, and leads to [`Pool::end`].
    pub fn new(
        threading: Threading,
        calls: &'static PmlCalls,
        on_end: OnEnd,
        failures: Arc<Failures>,
    ) -> Self {
        Self {
            free: ModeLock::new(threading, FreeList(None)),
            calls,
            on_end,
            failures,
        }
    }

    #[inline(always)]
    fn has_threads(&self) -> bool {
        self.free.is_concurrent()
    }

    /// From here on calls may overlap.
    pub fn allow_threads(&self) {
        self.free.make_concurrent();
    }

    /// Only another thread can free a blocking call's handles.
    #[inline(always)]
    pub fn holds_while_blocked(&self, call: &Call, group: &Group) -> Option<Holds> {
        (self.has_threads() && needs_holds(call, group)).then(|| Holds::new(call, group))
    }

    /// An active request for `call`.
    #[inline(always)]
    pub fn active(&self, call: &Call, group: &Group, sends: bool) -> PmlRequest {
        let spare = self.free.lock().pop();
        let request = spare.unwrap_or_else(|| PmlRequest::allocate(self.calls, self.on_end));
        // SAFETY: nobody else has the request yet.
        unsafe { request.handle().prepare(call, sends) };
        if needs_holds(call, group) {
            request.hold(*call, group);
        }
        request
    }

    /// As [`Pool::active`] for a receive with a predefined type, if that needs no call to
    /// anything.
    #[inline(always)]
    pub fn spare_for_receive(&self, call: &Call, group: &Group) -> Option<PmlRequest> {
        if !group.is_permanent() {
            return None;
        }
        let request = self.free.try_lock()?.pop()?;
        // SAFETY: nobody else has the request yet.
        unsafe { request.handle().prepare(call, false) };
        Some(request)
    }

    pub fn persistent(&self, call: &Call, kind: Kind) -> Request<'static> {
        let request = self.active(call, Group::of(call.comm), matches!(kind, Kind::Send(_)));
        request.body().is_plain.set(false);
        request.body().kind.set(kind);
        // SAFETY: nobody else has the request yet.
        unsafe { request.handle().make_persistent(call.buffer) };
        request.handle()
    }

    /// Completes the request with its operation's status.
    ///
    /// # Safety
    /// The caller runs the request's operation, which ends once, and holds no lock.
    pub unsafe fn end(&self, request: PmlRequest, status: Status) {
        // SAFETY: as the caller promises.
        unsafe {
            match status {
                Status::Failed(error) if matches!(*error, Error::Declined { .. }) => {
                    self.complete_declined(request, error)
                }
                status => self.complete(request, outcome(status, &self.failures)),
            }
        }
    }

    /// Completes the request with an outcome.
    ///
    /// # Safety
    /// The caller runs the request's operation, which ends once, and holds no lock.
    #[inline(always)]
    pub unsafe fn complete(&self, request: PmlRequest, outcome: Outcome) {
        let Outcome {
            source, tag, bytes, ..
        } = outcome;
        let (handle, concurrent) = (request.handle(), self.has_threads());
        let is_done = outcome.error == SUCCESS && !outcome.cancelled;
        // SAFETY: the caller runs the operation, and the threading is Open MPI's.
        unsafe {
            if !(is_done && handle.complete_quietly(source, tag, bytes, concurrent)) {
                self.complete_through_open_mpi(request, &outcome);
            }
        }
    }

    /// Ends a send that its receiver has declined. That is no mistake if the program goes on to cancel
    /// it, so the cause is printed when the request is freed, which comes before any error handler.
    ///
    /// # Safety
    /// The caller runs the request's operation, which ends once, and holds no lock.
    unsafe fn complete_declined(&self, request: PmlRequest, error: Box<Error>) {
        // SAFETY: the caller runs the request's operation.
        if unsafe { request.handle().is_persistent() } {
            self.failures.print_once(&error);
        }
        let pool = self.free.lock();
        request.body().refusal.set(Some(error));
        drop(pool);
        // SAFETY: as the caller promises.
        unsafe { self.complete(request, blank(ERR_OTHER, false)) };
    }

    /// A callback may free the request or start it again, so this keeps a reference of its own:
    /// the program's, if the program has let go already.
    ///
    /// # Safety
    /// The caller runs the request's operation, which ends once, and holds no lock.
    #[inline(never)]
    unsafe fn complete_through_open_mpi(&self, request: PmlRequest, outcome: &Outcome) {
        {
            let (_pool, body) = (self.free.lock(), request.body());
            body.is_plain.set(false);
            body.is_running.set(false);
            if !request.handle().adopt() {
                body.references.set(body.references.get() + 1);
            }
        }
        // SAFETY: an operation ends once, no lock is held, a request that is not running cannot
        // be abandoned, and the reference keeps it out of the pool.
        unsafe { request.handle().complete(outcome) };
        self.release(request, false);
    }

    /// Gives up the program's handle. An operation that is still running goes on.
    ///
    /// # Safety
    /// The handle is not used again.
    #[inline(always)]
    pub unsafe fn free(&self, request: PmlRequest) {
        let mut pool = self.free.lock();
        if request.is_plain_and_complete() {
            // SAFETY: the handle was the only reference.
            return unsafe { pool.recycle(request) };
        }
        drop(pool);
        self.release(request, true);
    }

    #[inline(never)]
    fn release(&self, request: PmlRequest, is_handle: bool) {
        let (mut pool, body) = (self.free.lock(), request.body());
        if is_handle && body.is_running.get() && request.handle().abandon(self.has_threads()) {
            return;
        }
        body.references.set(body.references.get() - 1);
        if body.references.get() == 0 {
            let (holds, refusal) = (body.reset(), body.refusal.take());
            // SAFETY: that was the last reference.
            unsafe {
                request.handle().unmake_persistent();
                pool.recycle(request);
            }
            drop(pool);
            refusal.inspect(|error| _ = self.failures.print_once(error));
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
        let mut pool = self.free.lock();
        for (index, place) in requests.iter_mut().enumerate().skip(first) {
            let handle = *place;
            // SAFETY: `ours` is used only if the request is; one that is plain and complete has no
            // reference but this handle; and the caller vouches for the statuses.
            unsafe {
                let ours = PmlRequest::from_handle(handle);
                if handle.is_from(self.calls) && ours.is_plain_and_complete() {
                    handle.copy_status(statuses, index);
                    pool.recycle(ours);
                } else if handle == Request::empty() {
                    handle.copy_status(statuses, index);
                } else {
                    return index;
                }
            }
            *place = Request::null();
        }
        requests.len()
    }

    /// Makes a persistent request active, and returns what starting it does.
    ///
    /// # Safety
    /// The request is not running.
    pub unsafe fn activate(&self, request: PmlRequest) -> (Kind, Call<'static>) {
        let pool = self.free.lock();
        request.body().is_running.set(true);
        request.body().refusal.set(None);
        drop(pool);
        // SAFETY: as the caller promises; the request holds its call's handles.
        unsafe {
            request.handle().activate();
            (request.body().kind.get(), request.handle().call())
        }
    }

    /// Only an operation that has not matched can be cancelled.
    pub fn cancel(&self, worker: &Worker, request: PmlRequest) {
        if request.handle().is_pending() {
            // SAFETY: a pending request has been prepared.
            if unsafe { request.handle().is_send() } {
                let send = request.body().send.load(Relaxed);
                worker.cancel_and_progress(raw::Request::from_bits(send), self);
            } else {
                worker.cancel_receive(request.token());
                worker.progress(self);
            }
            worker.continue_in_background();
        }
        let _pool = self.free.lock();
        if request.handle().is_complete() && request.body().refusal.take().is_some() {
            // SAFETY: it is complete, and the program does not wait for it during this call.
            unsafe { request.handle().mark_cancelled() };
        }
    }
}

#[inline(always)]
fn needs_holds(call: &Call, group: &Group) -> bool {
    !group.is_permanent() || call.datatype.basic_size().is_none()
}
