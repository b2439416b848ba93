//! Turning the engine's reports into MPI's completions and error codes.

use std::cell::UnsafeCell;
use std::collections::HashSet;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, PoisonError};

use rucx::raw::{CompletionHandler, Error, Message, Started, Status, Token};
use rucx_ompi::pml::{ANY_SOURCE, ANY_TAG, AttachedBlock, ERR_TRUNCATE, SUCCESS};
use rucx_ompi::request::Outcome;
use rucx_ompi::{CommHold, process};

use crate::Pml;
use crate::request::PmlRequest;

/// Where a blocking call, which has no request, learns how its operation ended.
pub struct Mailbox {
    filled: AtomicBool,
    outcome: UnsafeCell<MaybeUninit<Outcome>>,
}

impl Mailbox {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            filled: AtomicBool::new(false),
            outcome: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// The mailbox must stay in place until it is filled.
    #[inline(always)]
    pub fn token(&self) -> Token {
        Waiter::Mailbox(NonNull::from(self)).token()
    }

    /// # Safety
    /// Once, by whoever runs the operation. The mailbox may be gone as soon as this returns.
    #[inline(always)]
    unsafe fn fill(mailbox: NonNull<Self>, outcome: Outcome) {
        // SAFETY: the owner reads the outcome, and leaves, only once the flag is set. No reference
        // to the mailbox as a whole outlives that store.
        unsafe {
            (*mailbox.as_ptr())
                .outcome
                .get()
                .write(MaybeUninit::new(outcome));
            // Pairs with the Acquire load in `Mailbox::outcome`.
            (*mailbox.as_ptr()).filled.store(true, Release);
        }
    }

    #[inline(always)]
    pub fn outcome(&self) -> Option<Outcome> {
        // SAFETY: the outcome is written once, before the flag. The Acquire pairs with the Release
        // store in `Mailbox::fill`.
        self.filled
            .load(Acquire)
            .then(|| unsafe { (*self.outcome.get()).assume_init() })
    }
}

/// A buffered send's copy. It outlives the request, which may be started again meanwhile.
pub struct BufferedCopy {
    pub _block: Option<AttachedBlock>,
    pub _comm: Option<CommHold>,
}

/// Who is told when an operation ends. As a token it is a pointer with the kind in its low bits.
pub enum Waiter {
    Request(PmlRequest),
    /// It must stay in place until it is filled.
    Mailbox(NonNull<Mailbox>),
    /// It is boxed, and freed when the send ends.
    Buffered(NonNull<BufferedCopy>),
}

const MAILBOX: usize = 1;
const BUFFERED: usize = 2;
const KIND_BITS: usize = 3;
const _: () = assert!(align_of::<Mailbox>() > KIND_BITS && align_of::<BufferedCopy>() > KIND_BITS);

impl Waiter {
    #[inline(always)]
    pub fn token(self) -> Token {
        let bits = match self {
            Self::Request(request) => request.0.as_ptr().expose_provenance(),
            Self::Mailbox(mailbox) => mailbox.as_ptr().expose_provenance() | MAILBOX,
            Self::Buffered(copy) => copy.as_ptr().expose_provenance() | BUFFERED,
        };
        Token::new(bits as u64).expect("the address is not null")
    }

    pub fn is_buffered(token: Token) -> bool {
        token.get() as usize & KIND_BITS == BUFFERED
    }

    /// # Safety
    /// `token` came from [`Waiter::token`].
    #[inline(always)]
    unsafe fn from_token(token: Token) -> Self {
        let (address, kind) = (
            token.get() as usize & !KIND_BITS,
            token.get() as usize & KIND_BITS,
        );
        // SAFETY: as the caller promises, the address is a live one of the kind's type.
        unsafe {
            let pointer =
                NonNull::<u8>::new_unchecked(std::ptr::with_exposed_provenance_mut(address));
            match kind {
                MAILBOX => Self::Mailbox(pointer.cast()),
                BUFFERED => Self::Buffered(pointer.cast()),
                _ => Self::Request(PmlRequest(pointer.cast())),
            }
        }
    }
}

#[derive(Default)]
pub struct Failures {
    /// MPI has only a code for each, so the cause is printed: once, however many calls it ends.
    printed: Mutex<HashSet<String>>,
}

impl Failures {
    pub fn print_once(&self, error: &Error) {
        let mut printed = self.printed.lock().unwrap_or_else(PoisonError::into_inner);
        if printed.insert(error.to_string()) {
            process::warn(error);
        }
    }
}

/// The status of a message that was sent, received or probed.
#[inline(always)]
pub fn described(message: Message, error: c_int) -> Outcome {
    Outcome {
        bytes: message.len,
        source: message.envelope.source as c_int,
        tag: message.envelope.tag,
        error,
        cancelled: false,
    }
}

/// The status of an operation that moved nothing.
pub fn blank(error: c_int, cancelled: bool) -> Outcome {
    Outcome {
        bytes: 0,
        source: ANY_SOURCE,
        tag: ANY_TAG,
        error,
        cancelled,
    }
}

/// Tells waiters how their operations ended. Only the worker gets one, and every token that the
/// worker has is a waiter's, which it reports until that is taken once.
#[derive(Clone, Copy)]
struct Courier<'a>(&'a Pml);

impl CompletionHandler for Courier<'_> {
    #[inline(always)]
    fn try_report(self, token: Token, message: Message) -> bool {
        // SAFETY: the courier's rule.
        unsafe {
            match Waiter::from_token(token) {
                Waiter::Request(request) => return self.0.complete_quietly(request, message),
                Waiter::Mailbox(mailbox) => Mailbox::fill(mailbox, described(message, SUCCESS)),
                Waiter::Buffered(_) => return false,
            }
        }
        true
    }

    fn report(self, token: Token, status: Status) {
        // SAFETY: the courier's rule.
        unsafe {
            match (Waiter::from_token(token), status) {
                (Waiter::Request(request), Status::Failed(error))
                    if matches!(*error, Error::Declined { .. }) =>
                {
                    self.0.complete_declined(request, error)
                }
                (Waiter::Request(request), status) => {
                    self.0.complete(request, self.0.outcome(status))
                }
                (Waiter::Mailbox(mailbox), status) => {
                    Mailbox::fill(mailbox, self.0.outcome(status))
                }
                (Waiter::Buffered(copy), status) => {
                    // That prints the cause of a failure.
                    self.0.outcome(status);
                    drop(Box::from_raw(copy.as_ptr()));
                    self.0.freed_copies.fetch_add(1, Relaxed);
                }
            }
        }
    }
}

impl Pml {
    #[inline(always)]
    pub fn outcome(&self, status: Status) -> Outcome {
        match status {
            Status::Done(message) => described(message, SUCCESS),
            Status::Truncated(message) => described(message, ERR_TRUNCATE),
            Status::Cancelled => blank(SUCCESS, true),
            Status::Failed(error) => blank(self.explain(&error), false),
            Status::InProgress => unreachable!("only ended operations are reported"),
        }
    }

    #[inline(always)]
    pub fn outcome_if_ended(&self, started: Started) -> Option<Outcome> {
        match started {
            Started::Finished(status) => Some(self.outcome(status)),
            Started::Pending(_) => None,
        }
    }

    /// Polls the engine once, and returns how much happened.
    #[inline(always)]
    pub fn progress(&self) -> usize {
        self.worker.progress(Courier(self))
    }

    /// As [`Pml::progress`], for Open MPI's progress loop.
    pub fn poll(&self) -> usize {
        let events = self.worker.poll(Courier(self));
        if events > 0 {
            self.turns.polled_events.store(true, Relaxed);
        }
        self.count_host_poll(events);
        if let Some(tolerance) = self.tolerance {
            self.report_failures(tolerance);
        }
        events
    }
}
