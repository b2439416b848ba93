//! The state of a request, with its buffer.
//!
//! A slot lives until its operation has ended: by its owner's reference, or once that has been dropped or a listener
//! set, by one of the engine's. So the usual request costs no call and no locked instruction.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::task::Waker;

use super::spare;
use crate::types::completion::{Completion, CompletionHandler, Status, Token};
use crate::types::envelope::Message;
use crate::worker::Worker;

const PENDING: u8 = 0;
/// Pending, and whoever ends the operation has the listener and a reference. It follows `PENDING` only between polls.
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
    references: AtomicUsize,
    free: unsafe fn(NonNull<Head>),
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

/// Ends the requests that nobody listens to, from within a poll.
#[derive(Clone, Copy)]
pub(super) struct Slots;

impl CompletionHandler for Slots {
    #[inline(always)]
    unsafe fn try_complete(self, completion: NonNull<Completion>, message: Message) -> bool {
        let head = completion.cast::<Head>().as_ptr();
        // SAFETY: this worker's handled tokens are all slots', which live until they have ended, and no longer. The
        // poll keeps the state `PENDING` meanwhile. The status owns nothing yet.
        unsafe {
            let is_unheard = (*head).state.load(Acquire) == PENDING;
            if is_unheard {
                (*head).status.get().write(Status::Done(message));
                (*head).state.store(ENDED, Release);
            }
            is_unheard
        }
    }
}

/// A counted reference to a slot. While it lives, no other operation has this one's token.
pub(super) struct Reference(NonNull<Head>);

// SAFETY: every slot's buffer is `Send`, and a status is only read once it is shared.
unsafe impl Send for Reference {}
// SAFETY: likewise.
unsafe impl Sync for Reference {}

impl Reference {
    #[inline(always)]
    fn head(&self) -> &Head {
        // SAFETY: the count includes this reference.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        // Pairs with the store that ends it: whoever sees that also sees the status and the bytes.
        self.head().state.load(Acquire) == ENDED
    }

    #[inline(always)]
    pub fn status(&self) -> Status {
        if !self.has_ended() {
            return Status::InProgress;
        }
        // SAFETY: after the end it is never written again.
        match unsafe { &*self.head().status.get() } {
            &Status::Done(message) => Status::Done(message),
            other => other.clone(),
        }
    }

    /// # Safety
    /// It is a slot with such a buffer, whose operation has ended, and whose listener is the caller's.
    unsafe fn tell_listener<B>(&self) {
        // SAFETY: as the caller promises, and a taker stands in for the owner.
        unsafe {
            let slot = self.0.cast::<Slot<B>>().as_ref();
            match slot.listener.get().replace(Listener::Nobody) {
                Listener::Taker(take) => {
                    take(self.status(), (*slot.buffer.get()).take().expect(TAKEN))
                }
                Listener::Task(waker) => waker.wake(),
                Listener::Nobody => {}
            }
        }
    }
}

impl Clone for Reference {
    fn clone(&self) -> Self {
        self.head().references.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

impl Drop for Reference {
    #[inline(always)]
    fn drop(&mut self) {
        let references = &self.head().references;
        // The only reference has nobody to race with.
        if references.load(Acquire) == 1 || references.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: it was the last.
            unsafe { (self.head().free)(self.0) }
        }
    }
}

/// # Safety
/// `completion` is that of a slot with such a buffer, whose operation has just ended.
unsafe fn end<B>(completion: NonNull<Completion>, status: Status) {
    let head = completion.cast::<Head>();
    // SAFETY: as in `try_complete`. The swap pairs with the exchange in `listen`, which has left this thread the
    // listener and a reference.
    unsafe {
        (*head.as_ptr()).status.get().write(status);
        if (*head.as_ptr()).state.swap(ENDED, AcqRel) == AWAITED {
            Reference(head).tell_listener::<B>();
        }
    }
}

/// # Safety
/// `head` is that of a slot with such a buffer, to which nothing refers.
unsafe fn free<B>(head: NonNull<Head>) {
    // SAFETY: as the caller promises, and `Owner::start` has allocated it.
    unsafe { spare::free(head.cast::<Slot<B>>()) };
}

/// Gives the worker whose polls end the operation, always the same.
pub(super) trait HasWorker {
    fn worker(&self) -> &Worker;
}

/// The one handle that may take a slot's buffer. Leaking it leaks the slot.
pub(super) struct Owner<B, W: HasWorker> {
    slot: Reference,
    pub driver: W,
    /// A shared owner gives no access to it.
    _buffer: PhantomData<parking_lot::Mutex<B>>,
}

impl<B: Send + 'static, W: HasWorker> Owner<B, W> {
    /// `start` gets the buffer in the place where it stays until the end. It gives the token to an
    /// operation of that worker's, and returns that one's status if it has ended at once.
    #[inline(always)]
    pub fn start(
        driver: W,
        buffer: B,
        start: impl FnOnce(&mut B, Token) -> Option<Status>,
    ) -> (Self, Token) {
        let slot = spare::allocate(Slot {
            head: Head {
                completion: Completion::new(end::<B>),
                state: AtomicU8::new(PENDING),
                references: AtomicUsize::new(1),
                free: free::<B>,
                status: UnsafeCell::new(Status::InProgress),
            },
            listener: UnsafeCell::new(Listener::<B>::Nobody),
            buffer: UnsafeCell::new(Some(buffer)),
        });
        // Should `start` panic, dropping this leaves the slot to an operation that it may have begun.
        let owner = Self {
            slot: Reference(slot.cast()),
            driver,
            _buffer: PhantomData,
        };
        // SAFETY: the completion comes first in the slot, which lives until the end. The library's workers are polled
        // with `Slots` or with no handler. Nobody else has the buffer yet.
        let (token, buffer) = unsafe {
            (
                Token::for_handler(slot.cast()),
                &mut *owner.parts().buffer.get(),
            )
        };
        if let Some(status) = start(buffer.as_mut().expect("it was just put there"), token) {
            // SAFETY: the engine never completes the token of an operation that has ended at once, so nobody else
            // has the slot.
            unsafe { owner.slot.head().status.get().write(status) };
            owner.slot.head().state.store(ENDED, Relaxed);
        }
        (owner, token)
    }

    /// The status and the buffer, once the operation has ended.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(Status, B)> {
        // SAFETY: after the end the buffer is the owner's, who has set no taker.
        let buffer =
            (self.slot.has_ended()).then(|| unsafe { (*self.parts().buffer.get()).take() })?;
        Some((self.slot.status(), buffer.expect(TAKEN)))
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
        let waker = waker.clone();
        match self.stop_listening() {
            true => self.listen(Listener::Task(waker)),
            false => waker.wake(),
        }
    }
}

impl<B, W: HasWorker> Owner<B, W> {
    #[inline(always)]
    pub fn slot(&self) -> &Reference {
        &self.slot
    }

    #[inline(always)]
    fn parts(&self) -> &Slot<B> {
        // SAFETY: `start` has made it with such a buffer.
        unsafe { self.slot.0.cast().as_ref() }
    }

    /// Makes the listener the owner's, unless the operation has ended.
    fn stop_listening(&mut self) -> bool {
        let state = &self.slot.head().state;
        if state.load(Acquire) == PENDING {
            return true;
        }
        let is_stopped = state
            .compare_exchange(AWAITED, PENDING, AcqRel, Acquire)
            .is_ok();
        if is_stopped {
            // The one from `listen` has come back with the listener.
            drop(Reference(self.slot.0));
        }
        is_stopped
    }

    /// The state must be `PENDING`, or have ended from that.
    fn listen(&mut self, listener: Listener<B>) {
        // SAFETY: so the listener is the owner's until the exchange succeeds.
        let _earlier = unsafe { self.parts().listener.get().replace(listener) };
        let (reference, state) = (self.slot.clone(), &self.slot.head().state);
        match (self.driver.worker())
            .between_polls(|| state.compare_exchange(PENDING, AWAITED, AcqRel, Acquire))
        {
            Ok(_) => std::mem::forget(reference),
            // SAFETY: it has ended from `PENDING`.
            Err(_) => unsafe { self.slot.tell_listener::<B>() },
        }
    }
}

impl<B, W: HasWorker> Drop for Owner<B, W> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.slot.head().state.load(Acquire) == PENDING {
            self.listen(Listener::Nobody);
        }
    }
}
