//! Handles to operations, and how they end.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// An operation that did not finish at once. A handle that outlives its operation names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub(crate) SlabKey);

impl Request {
    /// Never zero, which names nothing.
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(SlabKey::from_bits(bits))
    }
}

/// The header that an operation's owner embeds in its own state, to learn of the operation's end.
#[repr(align(4))]
pub struct Completion {
    on_end: unsafe fn(NonNull<Completion>, Status),
}

impl Completion {
    /// Whichever thread polls the worker calls `on_end`, with no lock held. The progress thread never does.
    pub const fn new(on_end: unsafe fn(NonNull<Completion>, Status)) -> Self {
        Self { on_end }
    }
}

/// Where a blocking call waits for an operation, on its own stack.
pub struct Waiter {
    is_done: AtomicBool,
    status: UnsafeCell<MaybeUninit<Status>>,
}

impl Waiter {
    #[inline(always)]
    #[expect(clippy::new_without_default, reason = "arrays of waiters need `const`")]
    pub const fn new() -> Self {
        Self {
            is_done: AtomicBool::new(false),
            status: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// # Safety
    /// The waiter is not done, and at most one operation takes the token. If that one does not end at
    /// once, the waiter must stay in place until it is done.
    #[inline(always)]
    pub unsafe fn token(&self) -> Token {
        Token::marked(NonNull::from(self).cast(), WAITER)
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        // Pairs with the Release store in `fill`: whoever sees it also sees the status and the bytes.
        self.is_done.load(Acquire)
    }

    /// How the operation has ended, if it has. The waiter is then as new.
    #[inline(always)]
    pub fn take(&self) -> Option<Status> {
        if !self.is_done() {
            return None;
        }
        self.is_done.store(false, Relaxed);
        // SAFETY: the status was written before the flag, and only this thread has the waiter.
        Some(unsafe { (*self.status.get()).assume_init_read() })
    }

    /// # Safety
    /// Once for each token. The waiter may be gone as soon as this returns.
    #[inline(always)]
    unsafe fn fill(waiter: *const Self, status: Status) {
        // SAFETY: the owner reads the status, and leaves, only once the flag is set. No reference to
        // the waiter as a whole outlives that store.
        unsafe {
            (*waiter).status.get().write(MaybeUninit::new(status));
            (*waiter).is_done.store(true, Release);
        }
    }
}

/// Names who learns of an operation's end: a [`Completion`] or a [`Waiter`]. The operation is gone
/// after that. One without a token keeps its status until it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(NonNull<u8>);

// SAFETY: whoever makes a token lets any thread complete it.
unsafe impl Send for Token {}
// SAFETY: a shared one gives only copies, which may be sent.
unsafe impl Sync for Token {}

// A token's low bits tell its kind, so that a short receive ends with no indirect call.
const KIND_BITS: usize = 3;
const HANDLED: usize = 0;
const WAITER: usize = 1;
const CALLED: usize = 2;

impl Token {
    /// # Safety
    /// At most one operation takes the token. If that one does not end at once, the completion must
    /// stay in place until its function is called, and that call must be sound on any thread.
    #[inline(always)]
    pub unsafe fn new(completion: NonNull<Completion>) -> Self {
        Self::marked(completion.cast(), CALLED)
    }

    /// A token that is first offered to the poller's [`CompletionHandler`].
    ///
    /// # Safety
    /// As for [`Token::new`], and each handler that polls the worker either knows this kind of
    /// completion or declines all.
    #[inline(always)]
    pub unsafe fn for_handler(completion: NonNull<Completion>) -> Self {
        Self::marked(completion.cast(), HANDLED)
    }

    #[inline(always)]
    fn marked(place: NonNull<u8>, kind: usize) -> Self {
        Self(place.map_addr(|address| address | kind))
    }

    #[inline(always)]
    fn kind(self) -> usize {
        self.0.addr().get() & KIND_BITS
    }

    /// Whether completing it calls nothing, so that any thread may do that with the worker locked.
    pub(crate) fn is_waiter(self) -> bool {
        self.kind() == WAITER
    }

    /// Completes it with success, if that takes no call. The worker may be locked.
    ///
    /// # Safety
    /// The engine has given up the token, which is used again only if this returns false.
    #[inline(always)]
    pub(crate) unsafe fn try_complete(
        self,
        message: Message,
        handler: impl CompletionHandler,
    ) -> bool {
        // SAFETY: the kind tells what the token's maker has vouched for.
        unsafe {
            match self.kind() {
                HANDLED => return handler.try_complete(self.0.cast(), message),
                WAITER => Waiter::fill(self.0.sub(WAITER).cast().as_ptr(), Status::Done(message)),
                _ => return false,
            }
        }
        true
    }

    /// # Safety
    /// The engine has given up the token, which is not used again, and the worker is not locked unless
    /// the token is a waiter's.
    pub(crate) unsafe fn complete(self, status: Status) {
        // SAFETY: the kind tells what the token's maker has vouched for.
        unsafe {
            let place = self.0.sub(self.kind());
            match self.kind() {
                WAITER => Waiter::fill(place.cast().as_ptr(), status),
                _ => (place.cast::<Completion>().as_ref().on_end)(place.cast(), status),
            }
        }
    }

    /// A token for an engine without a worker, which never completes one.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn numbered(number: usize) -> Self {
        Self(NonNull::new(std::ptr::without_provenance_mut(number + 1)).expect("it is not 0"))
    }

    #[cfg(any(test, fuzzing))]
    pub(crate) fn number(self) -> usize {
        self.0.addr().get() - 1
    }
}

/// A poller's shortcut for its own kind of completion, which is compiled into the poll. `()` has none.
pub trait CompletionHandler: Copy {
    /// Ends an operation that is done, in place of the completion's function, or returns false. The
    /// worker is locked, so this must be quick and must not call it.
    ///
    /// # Safety
    /// The completion is that of a token from [`Token::for_handler`], whose operation has just ended.
    unsafe fn try_complete(self, completion: NonNull<Completion>, message: Message) -> bool;
}

impl CompletionHandler for () {
    #[inline(always)]
    unsafe fn try_complete(self, _: NonNull<Completion>, _: Message) -> bool {
        false
    }
}

/// Where a request stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    InProgress,
    /// A receive's buffer holds the message, or a send's buffer may be reused. Only a
    /// synchronous send says anything about delivery.
    Done(Message),
    /// The receive buffer holds as much of the message as fits.
    Truncated(Message),
    Cancelled,
    Failed(Box<Error>),
}

impl Status {
    #[cold]
    pub(crate) fn failed(error: &Error) -> Self {
        Self::Failed(Box::new(error.clone()))
    }
}

/// What starting an operation gave.
#[derive(Debug)]
pub enum Started {
    /// It ended at once. Its token, if any, is not completed.
    Finished(Status),
    Pending(Request),
}

impl Started {
    pub fn finished(self) -> Option<Status> {
        match self {
            Self::Finished(status) => Some(status),
            Self::Pending(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Done once the buffer may be reused.
    Standard,
    /// Done once a receive has matched the message, too.
    Synchronous,
}

/// A message that a probe took out of matching. Only `Worker::receive_matched` can get it.
#[derive(Debug)]
pub struct Matched(pub(crate) SlabKey);

impl Matched {
    pub fn into_bits(self) -> u64 {
        self.0.to_bits()
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(SlabKey::from_bits(bits))
    }
}
