//! How the end of an operation reaches whoever waits for it.
//!
//! An operation's token is the address of a [`Slot`] or, with its lowest bit set, of a [`Mailbox`].

use std::any::Any;
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::callbacks;
use crate::types::completion::{CompletionHandler, Status, Token};
use crate::types::envelope::Message;

const IS_MAILBOX: u64 = 1;

fn token_of<T>(place: *const T, mark: u64) -> Token {
    Token::new(place.expose_provenance() as u64 | mark).expect("no address is zero")
}

/// Where a blocking call waits, on its own stack.
pub(super) struct Mailbox {
    is_filled: AtomicBool,
    status: UnsafeCell<Status>,
}

impl Mailbox {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            is_filled: AtomicBool::new(false),
            status: UnsafeCell::new(Status::InProgress),
        }
    }

    /// # Safety
    /// If an operation takes the token, the mailbox must stay in place until it is filled.
    #[inline(always)]
    pub unsafe fn token(&self) -> Token {
        token_of(self, IS_MAILBOX)
    }

    #[inline(always)]
    pub fn is_filled(&self) -> bool {
        // Pairs with the Release store in `fill`: whoever sees it also sees the status and the bytes.
        self.is_filled.load(Acquire)
    }

    #[inline(always)]
    pub fn into_status(self) -> Status {
        self.status.into_inner()
    }

    /// # Safety
    /// `token` must be a mailbox's, and is used up.
    #[inline(always)]
    unsafe fn fill(token: Token, status: Status) {
        let mailbox =
            std::ptr::with_exposed_provenance::<Self>((token.get() - IS_MAILBOX) as usize);
        // SAFETY: the mailbox is in place until the store, and its owner reads the status only after it.
        unsafe {
            (*mailbox).status.get().write(status);
            (*mailbox).is_filled.store(true, Release);
        }
    }
}

pub(super) type Held = Box<dyn Any + Send>;

pub(super) struct Contents {
    pub status: Status,
    /// Nobody touches it while the status is `InProgress`.
    pub buffer: Option<Held>,
    pub callback: Option<Box<dyn FnOnce(Status, Held) + Send>>,
}

/// The state of a request, with its buffer. The engine owns one reference to it until it reports
/// the end, so no fate of the program's handle frees the buffer early.
pub(super) struct Slot {
    has_ended: AtomicBool,
    contents: Mutex<Contents>,
}

impl Slot {
    pub fn new(status: Status, buffer: Option<Held>) -> Arc<Self> {
        Arc::new(Self {
            has_ended: AtomicBool::new(status != Status::InProgress),
            contents: Mutex::new(Contents {
                status,
                buffer,
                callback: None,
            }),
        })
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Acquire)
    }

    /// Names the slot to the engine, and holds no reference.
    pub fn token(self: &Arc<Self>) -> Token {
        token_of(Arc::as_ptr(self), 0)
    }

    /// The same, with a reference that a report gives up.
    pub fn owning_token(self: &Arc<Self>) -> Token {
        token_of(Arc::into_raw(self.clone()), 0)
    }

    /// # Safety
    /// `token` must come from [`Slot::owning_token`], and is used up.
    pub unsafe fn end(token: Token, status: Status) {
        // SAFETY: as the caller promises.
        let slot = unsafe {
            Arc::from_raw(std::ptr::with_exposed_provenance::<Self>(
                token.get() as usize
            ))
        };
        let mut contents = slot.contents();
        contents.status = status;
        slot.has_ended.store(true, Release);
        if let Some(callback) = contents.callback.take() {
            let buffer = contents.buffer.take().expect("only one taker is left");
            let status = contents.status.clone();
            drop(contents);
            callbacks::run(|| callback(status, buffer));
        }
    }
}

/// Serves a worker all of whose tokens come from this module.
#[derive(Clone, Copy)]
pub(super) struct Reports;

impl CompletionHandler for Reports {
    #[inline(always)]
    fn try_report(self, token: Token, message: Message) -> bool {
        let is_mailbox = token.get() & IS_MAILBOX != 0;
        if is_mailbox {
            // SAFETY: the engine reports each token once.
            unsafe { Mailbox::fill(token, Status::Done(message)) };
        }
        is_mailbox
    }

    fn report(self, token: Token, status: Status) {
        // SAFETY: the engine reports each token once, and the lowest bit tells its kind.
        unsafe {
            match token.get() & IS_MAILBOX {
                0 => Slot::end(token, status),
                _ => Mailbox::fill(token, status),
            }
        }
    }
}
