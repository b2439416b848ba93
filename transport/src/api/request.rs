//! Operations that own their buffers.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use super::buffer::Loan;
use super::driver::{Driver, closed};
use super::outcome::result_of;
use super::slot::{HasWorker, Owner, Reference, TAKEN};
use super::tether::Tether;
use super::{Error, Outcome, Sink, Source, Status, callbacks, reactor};
use crate::datatype::BlockMut;
use crate::types::completion::{self as raw, Token};
use crate::types::endpoint;
use crate::worker;

/// Where the engine keeps an operation that can be cancelled.
#[derive(Clone, Copy)]
pub(super) enum Queue {
    Receives,
    Reads(endpoint::Endpoint),
}

impl Queue {
    fn cancel(self, driver: &Driver, token: Token) {
        driver.core.act(|engine| match self {
            Self::Receives => engine.cancel_receive(token),
            Self::Reads(from) => engine.cancel_read(from, token),
        });
        driver.after_call();
    }
}

impl HasWorker for Tether<Driver> {
    fn worker(&self) -> &worker::Worker {
        &self.core
    }
}

enum Stage<B> {
    /// It needs no allocation. Awaiting it takes the buffer.
    Ended(raw::Status, Option<B>),
    Pending(Pending<B>),
}

struct Pending<B> {
    /// Present if it can be cancelled.
    queued: Option<(Queue, Token)>,
    /// Present once such a one has been awaited in vain.
    abandonment: Option<Box<CancelOnDrop>>,
    owner: Owner<B, Tether<Driver>>,
}

impl<B> Pending<B> {
    fn canceller(&self) -> Canceller {
        Canceller(self.queued.map(|(queue, token)| Target {
            driver: Arc::downgrade(&self.owner.driver),
            slot: self.owner.slot().clone(),
            queue,
            token,
        }))
    }
}

struct CancelOnDrop(Canceller);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// An operation that owns its buffer `B` until it ends.
///
/// Dropping or leaking a request does not stop the operation, which keeps the buffer for as long as
/// it needs it. Operations advance only while some thread makes progress on their worker.
///
/// It is also a future, whose output is that of [`wait`](Self::wait). With the feature `tokio`, inside such a
/// runtime, which must have I/O enabled, one task sleeps on the worker's descriptor and makes the progress. Elsewhere the future
/// wakes itself and polls. A receive that is dropped after it has been awaited is [cancelled](Self::cancel), so
/// it takes no later message. One that has just matched takes its message along; to rule that out, await
/// `&mut request` in a `select!` or timeout.
#[must_use = "it tells whether the operation succeeded, and gives the buffer back"]
pub struct Request<B>(Stage<B>);

impl<B: Send + 'static> Request<B> {
    #[inline(always)]
    pub(super) fn ended(status: raw::Status, buffer: B) -> Self {
        Self(Stage::Ended(status, Some(buffer)))
    }

    /// `start` gets the buffer in the place where it stays until the end. It gives the token to an
    /// operation, and returns that one's status if it has ended at once.
    #[inline(always)]
    pub(super) fn start(
        driver: &Arc<Driver>,
        buffer: B,
        queue: Option<Queue>,
        start: impl FnOnce(&mut B, Token) -> Option<raw::Status>,
    ) -> Self {
        if !driver.is_open() {
            return Self::ended(closed(), buffer);
        }
        let (owner, token) = Owner::start(Tether::new(driver), buffer, start);
        driver.after_call();
        Self(Stage::Pending(Pending {
            queued: queue.map(|queue| (queue, token)),
            abandonment: None,
            owner,
        }))
    }

    /// `start` gives the loan to an operation that only reads it, and to nothing else.
    #[inline(always)]
    pub(super) fn start_from(
        driver: &Arc<Driver>,
        source: B,
        start: impl FnOnce(Loan, Token) -> Option<raw::Status>,
    ) -> Self
    where
        B: Source,
    {
        Self::start(driver, source, None, |source, token| {
            // SAFETY: the slot keeps the buffer untouched until the operation has ended.
            start(unsafe { Loan::of_source(source) }, token)
        })
    }

    /// `start` gives the loan to an operation, and to nothing else.
    #[inline(always)]
    pub(super) fn start_into(
        driver: &Arc<Driver>,
        sink: B,
        queue: Option<Queue>,
        start: impl FnOnce(Loan<BlockMut>, Token) -> Option<raw::Status>,
    ) -> Self
    where
        B: Sink,
    {
        Self::start(driver, sink, queue, |sink, token| {
            // SAFETY: the slot keeps the buffer untouched until the operation has ended.
            start(unsafe { Loan::of_sink(sink) }, token)
        })
    }

    /// Makes no progress, and may be called while another thread does.
    pub fn status(&self) -> Status {
        Status::of(match &self.0 {
            Stage::Ended(status, _) => status.clone(),
            Stage::Pending(pending) => pending.owner.slot().status(),
        })
    }

    /// A view of the status that outlasts this handle, and that other threads can have.
    pub fn watch(&self) -> Watch {
        Watch(match &self.0 {
            Stage::Ended(status, _) => Watched::Ended(status.clone()),
            Stage::Pending(pending) => Watched::Slot(pending.owner.slot().clone()),
        })
    }

    /// Makes the next progress end a receive that has no message yet, or a stream's receive. The
    /// latter is done, and not cancelled, if it holds bytes already. Anything else goes on.
    pub fn cancel(&self) {
        self.canceller().cancel();
    }

    /// A way to [cancel](Self::cancel) it that outlasts this handle, and that other threads can have.
    pub fn canceller(&self) -> Canceller {
        match &self.0 {
            Stage::Ended(..) => Canceller(None),
            Stage::Pending(pending) => pending.canceller(),
        }
    }

    /// Makes progress until the operation has ended, and gives the buffer back.
    #[inline(always)]
    pub fn wait(self) -> (Result<Outcome, Error>, B) {
        match self.0 {
            Stage::Ended(status, buffer) => (result_of(status), buffer.expect(TAKEN)),
            Stage::Pending(mut pending) => {
                let owner = &mut pending.owner;
                if !owner.slot().has_ended() {
                    await_end(&owner.driver, owner.slot());
                }
                let (status, buffer) = owner.take().expect("it has ended");
                (result_of(status), buffer)
            }
        }
    }

    /// As [`wait`](Self::wait), for up to about `timeout`. After that it gives the request back, which goes on.
    pub fn wait_timeout(self, timeout: Duration) -> Result<(Result<Outcome, Error>, B), Self> {
        if let Stage::Pending(Pending { owner, .. }) = &self.0 {
            (owner.driver).watch_for(timeout, || owner.slot().has_ended().then_some(()));
        }
        self.try_take()
    }

    /// What [`wait`](Self::wait) gives, if the operation has ended, and otherwise the request. It makes no progress.
    #[inline(always)]
    pub fn try_take(self) -> Result<(Result<Outcome, Error>, B), Self> {
        match &self.0 {
            Stage::Pending(pending) if !pending.owner.slot().has_ended() => Err(self),
            _ => Ok(self.wait()),
        }
    }

    /// As [`on_end`](Self::on_end), for a `take` that calls nothing of the program's.
    pub(super) fn hand_to(self, take: impl FnOnce(Result<Outcome, Error>, B) + Send + 'static) {
        match self.0 {
            Stage::Ended(status, buffer) => take(result_of(status), buffer.expect(TAKEN)),
            Stage::Pending(Pending {
                owner, abandonment, ..
            }) => {
                if let Some(mut abandonment) = abandonment {
                    abandonment.0 = Canceller(None);
                }
                owner.on_end(|status, buffer| take(result_of(status), buffer));
            }
        }
    }

    /// Has `callback` take the result and the buffer: now if the operation has ended, and otherwise
    /// on the thread whose progress ends it.
    ///
    /// A callback may call the worker. Any others that become due on its thread wait until it has
    /// returned. If it panics inside a blocking call that has borrowed a buffer, the process aborts.
    pub fn on_end(self, callback: impl FnOnce(Result<Outcome, Error>, B) + Send + 'static) {
        self.hand_to(|result, buffer| callbacks::run(|| callback(result, buffer)));
    }
}

/// Out of line, so that a request which has ended stays in registers.
#[inline(never)]
fn await_end(driver: &Arc<Driver>, slot: &Reference) {
    driver.wait_until(|| slot.has_ended().then_some(()));
}

/// The buffer is never pinned.
impl<B> Unpin for Request<B> {}

impl<B: Send + 'static> Future for Request<B> {
    type Output = (Result<Outcome, Error>, B);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let pending = match &mut self.0 {
            Stage::Ended(status, buffer) => {
                return Poll::Ready((result_of(status.clone()), buffer.take().expect(TAKEN)));
            }
            Stage::Pending(pending) => pending,
        };
        let owner = &mut pending.owner;
        let found = owner.take().map(Poll::Ready).unwrap_or_else(|| {
            reactor::poll(&Tether::new(&owner.driver), context, |context| {
                owner.take().map(Poll::Ready).unwrap_or_else(|| {
                    owner.wake_on_end(context.waker());
                    Poll::Pending
                })
            })
        });
        if found.is_pending() && pending.queued.is_some() && pending.abandonment.is_none() {
            pending.abandonment = Some(Box::new(CancelOnDrop(pending.canceller())));
        }
        found.map(|(status, buffer)| (result_of(status), buffer))
    }
}

#[derive(Clone)]
struct Target {
    driver: Weak<Driver>,
    slot: Reference,
    queue: Queue,
    token: Token,
}

/// Cancels a [`Request`] that has gone to a callback, a queue or another thread.
#[derive(Clone)]
pub struct Canceller(Option<Target>);

impl Canceller {
    /// As [`Request::cancel`].
    pub fn cancel(&self) {
        if let Some(target) = &self.0
            && !target.slot.has_ended()
            && let Some(driver) = target.driver.upgrade()
        {
            target.queue.cancel(&driver, target.token);
        }
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}

/// The status of a [`Request`], without its buffer.
#[derive(Clone)]
pub struct Watch(Watched);

#[derive(Clone)]
enum Watched {
    Ended(raw::Status),
    Slot(Reference),
}

impl Watch {
    /// As [`Request::status`].
    pub fn status(&self) -> Status {
        Status::of(match &self.0 {
            Watched::Ended(status) => status.clone(),
            Watched::Slot(slot) => slot.status(),
        })
    }
}

impl<B: Send + 'static> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&self.status()).finish()
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.status()).finish()
    }
}
