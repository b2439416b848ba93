//! The state of a request, with its buffer.
//!
//! A slot lives until its operation has ended: by its owner's reference, or once that has been dropped or a listener
//! set, by one of the engine's. So the usual request costs one allocation, and ends with no call.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::Waker;

use crate::types::completion::{Completion, CompletionHandler, Status, Token};
use crate::types::envelope::Message;

const PENDING: u8 = 0;
/// Pending, and whoever ends the operation has the listener and a reference.
const AWAITED: u8 = 1;
const ENDED: u8 = 2;

pub(super) const TAKEN: &str = "the request has been awaited, and has given its buffer back";

/// Who hears of the end.
enum Listener<B> {
    Nobody,
    Taker(Box<dyn FnOnce(Status, B) + Send>),
    Task(Waker),
}

/// The start of every slot, whatever its buffer.
#[repr(C)]
struct Head {
    completion: Completion,
    state: AtomicU8,
    /// The engine's until the state is `ENDED`, and only read after that.
    status: UnsafeCell<Status>,
}

#[repr(C)]
struct Slot<B> {
    head: Head,
    /// The owner's while the state is `PENDING`, and if it has ended from that.
    listener: UnsafeCell<Listener<B>>,
    /// The engine's until the end, and then the owner's or its taker's.
    buffer: UnsafeCell<Option<B>>,
}

// SAFETY: the state gives each cell to one thread at a time, and a status is only read once it is shared.
unsafe impl<B: Send> Sync for Slot<B> {}

/// Ends the requests that nobody listens to, from within a poll.
#[derive(Clone, Copy)]
pub(super) struct Slots;

impl CompletionHandler for Slots {
    #[inline(always)]
    unsafe fn try_complete(self, completion: NonNull<Completion>, message: Message) -> bool {
        let head = completion.cast::<Head>().as_ptr();
        // SAFETY: this worker's handled tokens are all slots', which live until they have ended. No reference to the
        // head as a whole outlives the exchange, after which it may be freed. The status owns nothing yet.
        unsafe {
            (*head).status.get().write(Status::Done(message));
            (*head)
                .state
                .compare_exchange(PENDING, ENDED, AcqRel, Acquire)
                .is_ok()
        }
    }
}

/// The status of an operation, for any thread.
pub(super) trait HasStatus: Send + Sync {
    fn status(&self) -> Status;
}

impl HasStatus for Status {
    fn status(&self) -> Status {
        self.clone()
    }
}

impl<B: Send> HasStatus for Slot<B> {
    #[inline]
    fn status(&self) -> Status {
        match self.has_ended() {
            // SAFETY: it is never written again.
            true => unsafe { (*self.head.status.get()).clone() },
            false => Status::InProgress,
        }
    }
}

impl<B> Slot<B> {
    #[inline(always)]
    fn has_ended(&self) -> bool {
        // Pairs with the exchange that ends it: whoever sees that also sees the status and the bytes.
        self.head.state.load(Acquire) == ENDED
    }

    /// # Safety
    /// `completion` is a slot's whose operation has just ended.
    unsafe fn end(completion: NonNull<Completion>, status: Status) {
        let slot = completion.cast::<Self>().as_ptr();
        // SAFETY: as in `try_complete`. The swap pairs with the exchange in `listen`, which has left this thread the
        // listener and a reference.
        unsafe {
            (*slot).head.status.get().write(status);
            if (*slot).head.state.swap(ENDED, AcqRel) == AWAITED {
                Arc::from_raw(slot).tell_listener();
            }
        }
    }

    /// # Safety
    /// The operation has ended, and the listener is the caller's.
    unsafe fn tell_listener(&self) {
        // SAFETY: as the caller promises, and a taker stands in for the owner.
        unsafe {
            match self.listener.get().replace(Listener::Nobody) {
                Listener::Taker(take) => {
                    let buffer = (*self.buffer.get()).take().expect(TAKEN);
                    take((*self.head.status.get()).clone(), buffer)
                }
                Listener::Task(waker) => waker.wake(),
                Listener::Nobody => {}
            }
        }
    }
}

/// The one handle that may take a slot's buffer. Leaking it leaks the slot.
pub(super) struct Owner<B>(Arc<Slot<B>>);

impl<B: Send + 'static> Owner<B> {
    /// `start` gets the buffer in the place where it stays until the end. It gives the token to an
    /// operation, and returns that one's status if it has ended at once.
    #[inline(always)]
    pub fn start(buffer: B, start: impl FnOnce(&mut B, Token) -> Option<Status>) -> (Self, Token) {
        // Should `start` panic, dropping this leaves the slot to an operation that it may have begun.
        let owner = Self(Arc::new(Slot {
            head: Head {
                completion: Completion::new(Slot::<B>::end),
                state: AtomicU8::new(PENDING),
                status: UnsafeCell::new(Status::InProgress),
            },
            listener: UnsafeCell::new(Listener::Nobody),
            buffer: UnsafeCell::new(Some(buffer)),
        }));
        let completion = NonNull::new(Arc::as_ptr(&owner.0).cast_mut().cast());
        let completion = completion.expect("it is allocated");
        // SAFETY: the completion comes first in the slot, which lives until the end. The library's workers are polled
        // with `Slots` or with no handler. Nobody else has the buffer yet.
        let (token, buffer) =
            unsafe { (Token::for_handler(completion), &mut *owner.0.buffer.get()) };
        if let Some(status) = start(buffer.as_mut().expect("it was just put there"), token) {
            // SAFETY: the engine never completes the token of an operation that has ended at once.
            unsafe { Slot::<B>::end(completion, status) };
        }
        (owner, token)
    }

    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// While it lives, no other operation has this one's token.
    pub fn watch(&self) -> Arc<dyn HasStatus> {
        self.0.clone()
    }

    /// The status and the buffer, once the operation has ended.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(Status, B)> {
        // SAFETY: after the end the status is only read, and the buffer is the owner's, who has set no taker.
        (self.has_ended()).then(|| unsafe {
            let status = match &*self.0.head.status.get() {
                Status::Done(message) => Status::Done(*message),
                other => other.clone(),
            };
            (status, (*self.0.buffer.get()).take().expect(TAKEN))
        })
    }

    /// Has `take` get the status and the buffer: now, or on the thread that ends the operation.
    pub fn on_end(mut self, take: impl FnOnce(Status, B) + Send + 'static) {
        match self.stop_listening() {
            true => self.listen(Listener::Taker(Box::new(take))),
            false => {
                let (status, buffer) = self.take().expect("it has ended");
                take(status, buffer);
            }
        }
    }

    /// Has the end wake that task, and no earlier one.
    pub fn wake_on_end(&mut self, waker: &Waker) {
        match self.stop_listening() {
            true => self.listen(Listener::Task(waker.clone())),
            false => waker.wake_by_ref(),
        }
    }
}

impl<B> Owner<B> {
    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.0.has_ended()
    }

    /// Makes the listener the owner's, unless the operation has ended.
    fn stop_listening(&mut self) -> bool {
        let state = &self.0.head.state;
        if state.load(Acquire) == PENDING {
            return true;
        }
        let is_stopped = state
            .compare_exchange(AWAITED, PENDING, AcqRel, Acquire)
            .is_ok();
        if is_stopped {
            // SAFETY: the reference from `listen` has come back with the listener.
            unsafe { Arc::decrement_strong_count(Arc::as_ptr(&self.0)) };
        }
        is_stopped
    }

    /// The state must be `PENDING`, or have ended from that.
    fn listen(&mut self, listener: Listener<B>) {
        // SAFETY: so the listener is the owner's until the exchange succeeds.
        drop(unsafe { self.0.listener.get().replace(listener) });
        let reference = self.0.clone();
        match self
            .0
            .head
            .state
            .compare_exchange(PENDING, AWAITED, AcqRel, Acquire)
        {
            Ok(_) => std::mem::forget(reference),
            // SAFETY: it has ended from `PENDING`.
            Err(_) => unsafe { self.0.tell_listener() },
        }
    }
}

impl<B> Drop for Owner<B> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.head.state.load(Acquire) == PENDING {
            self.listen(Listener::Nobody);
        }
    }
}
