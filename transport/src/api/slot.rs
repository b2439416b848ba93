//! The state of a request, with its buffer.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::Waker;

use crate::types::completion::{Completion, Status, Token};

const PENDING: u8 = 0;
/// Pending, and `listener` belongs to whoever ends the operation.
const AWAITED: u8 = 1;
const ENDED: u8 = 2;

/// Who hears of the end.
enum Listener<B> {
    Taker(Box<dyn FnOnce(Status, B) + Send>),
    Task(Waker),
}

/// The engine owns one reference to a slot until the operation ends, so no fate of the program's
/// handle frees the buffer early.
#[repr(C)]
struct Slot<B> {
    completion: Completion,
    state: AtomicU8,
    /// Written once, before the state is `ENDED`, and read only after that.
    status: UnsafeCell<Status>,
    /// The owner's while the state is `PENDING`, and if it has ended from that.
    listener: UnsafeCell<Option<Listener<B>>>,
    /// The engine's until the end, and then the owner's or its taker's.
    buffer: UnsafeCell<Option<B>>,
}

// SAFETY: the state gives each cell to one thread at a time, and a status is only read once it is shared.
unsafe impl<B: Send> Sync for Slot<B> {}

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
            true => unsafe { (*self.status.get()).clone() },
            false => Status::InProgress,
        }
    }
}

impl<B> Slot<B> {
    #[inline(always)]
    fn has_ended(&self) -> bool {
        // Pairs with the swap in `end`: whoever sees it also sees the status and the bytes.
        self.state.load(Acquire) == ENDED
    }

    /// # Safety
    /// `completion` is the reference that [`Owner::start`] has made, and is used up.
    unsafe fn end(completion: NonNull<Completion>, status: Status) {
        // SAFETY: as the caller promises. Nobody reads the status before the swap, which pairs with the one in
        // `listen`. After `AWAITED` the listener is this thread's, and a taker's owner has given up the buffer.
        unsafe {
            let slot = Arc::from_raw(completion.cast::<Self>().as_ptr());
            *slot.status.get() = status;
            if slot.state.swap(ENDED, AcqRel) == AWAITED {
                slot.tell_listener();
            }
        }
    }

    /// # Safety
    /// The operation has ended, and the listener is the caller's.
    unsafe fn tell_listener(&self) {
        // SAFETY: as the caller promises, and a taker stands in for the owner.
        unsafe {
            match (*self.listener.get()).take() {
                Some(Listener::Taker(take)) => {
                    let buffer = (*self.buffer.get()).take().expect(TAKEN);
                    take((*self.status.get()).clone(), buffer)
                }
                Some(Listener::Task(waker)) => waker.wake(),
                None => {}
            }
        }
    }
}

pub(super) const TAKEN: &str = "the request has been awaited, and has given its buffer back";

/// The one handle that may take a slot's buffer.
pub(super) struct Owner<B>(Arc<Slot<B>>);

impl<B: Send + 'static> Owner<B> {
    /// `start` gets the buffer in the place where it stays until the end. It gives the token to an
    /// operation, and returns that one's status if it has ended at once.
    #[inline]
    pub fn start(buffer: B, start: impl FnOnce(&mut B, Token) -> Option<Status>) -> (Self, Token) {
        let slot = Arc::new(Slot {
            completion: Completion::new(Slot::<B>::end),
            state: AtomicU8::new(PENDING),
            status: UnsafeCell::new(Status::InProgress),
            listener: UnsafeCell::new(None),
            buffer: UnsafeCell::new(Some(buffer)),
        });
        let completion = NonNull::new(Arc::into_raw(slot.clone()).cast_mut().cast());
        let completion = completion.expect("it is allocated");
        // SAFETY: the completion comes first in the slot, which the new reference keeps until `end`. Nobody else
        // has the buffer yet.
        let (token, buffer) = unsafe { (Token::new(completion), &mut *slot.buffer.get()) };
        if let Some(status) = start(buffer.as_mut().expect("it was just put there"), token) {
            // SAFETY: the engine never completes the token of an operation that has ended at once.
            unsafe { Slot::<B>::end(completion, status) };
        }
        (Self(slot), token)
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.0.has_ended()
    }

    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// While it lives, no other operation has this one's token.
    pub fn watch(&self) -> Arc<dyn HasStatus> {
        self.0.clone()
    }

    /// The status and the buffer, once the operation has ended.
    #[inline]
    pub fn take(&mut self) -> Option<(Status, B)> {
        // SAFETY: after the end the buffer is the owner's, who has set no taker.
        let buffer = self
            .has_ended()
            .then(|| unsafe { (*self.0.buffer.get()).take() })?;
        Some((self.status(), buffer.expect(TAKEN)))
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

    /// Makes the listener the owner's, unless the operation has ended.
    fn stop_listening(&mut self) -> bool {
        let state = &self.0.state;
        state.load(Acquire) == PENDING
            || state
                .compare_exchange(AWAITED, PENDING, AcqRel, Acquire)
                .is_ok()
    }

    /// Follows a `stop_listening` that has succeeded.
    fn listen(&mut self, listener: Listener<B>) {
        // SAFETY: the state is `PENDING`, or has ended from that, so the listener is the owner's until the
        // exchange succeeds.
        unsafe {
            *self.0.listener.get() = Some(listener);
            if (self
                .0
                .state
                .compare_exchange(PENDING, AWAITED, AcqRel, Acquire))
            .is_err()
            {
                self.0.tell_listener();
            }
        }
    }
}
