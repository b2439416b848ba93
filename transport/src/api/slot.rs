//! The state of a request, with its buffer.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;

use super::callbacks;
use crate::types::completion::{Completion, Status, Token};

type Callback = Box<dyn FnOnce(Status, Box<dyn Any + Send>) + Send>;

struct Contents {
    status: Status,
    /// Nobody touches it while the status is `InProgress`.
    buffer: Option<Box<dyn Any + Send>>,
    callback: Option<Callback>,
}

/// The engine owns one reference to a slot until the operation ends, so no fate of the program's
/// handle frees the buffer early.
#[repr(C)]
pub(super) struct Slot {
    completion: Completion,
    has_ended: AtomicBool,
    contents: Mutex<Contents>,
}

fn unpack<B: 'static>(buffer: Box<dyn Any + Send>) -> B {
    *buffer.downcast().expect("a request has its buffer's type")
}

impl Slot {
    pub fn new(status: Status, buffer: Option<Box<dyn Any + Send>>) -> Arc<Self> {
        Arc::new(Self {
            completion: Completion::new(Self::end),
            has_ended: AtomicBool::new(status != Status::InProgress),
            contents: Mutex::new(Contents {
                status,
                buffer,
                callback: None,
            }),
        })
    }

    /// `start` gets the buffer in the place where it stays until the end. It gives the token to an
    /// operation, and returns that one's status if it has ended at once.
    pub fn start<B: Send + 'static>(
        buffer: B,
        start: impl FnOnce(&mut B, Token) -> Option<Status>,
    ) -> (Arc<Self>, Token) {
        let slot = Self::new(Status::InProgress, Some(Box::new(buffer)));
        let completion = NonNull::new(Arc::into_raw(slot.clone()).cast_mut().cast());
        let completion = completion.expect("it is allocated");
        // SAFETY: the completion comes first in the slot, which the new reference keeps until `end`.
        let token = unsafe { Token::new(completion) };
        let mut contents = slot.contents.lock();
        let buffer = contents.buffer.as_mut().and_then(|any| any.downcast_mut());
        let at_once = start(buffer.expect("it was just put there"), token);
        drop(contents);
        if let Some(status) = at_once {
            // SAFETY: the engine never completes the token of an operation that has ended at once.
            unsafe { Self::end(completion, status) };
        }
        (slot, token)
    }

    /// # Safety
    /// `completion` is the reference that [`Slot::start`] has made, and is used up.
    unsafe fn end(completion: NonNull<Completion>, status: Status) {
        // SAFETY: as the caller promises.
        let slot = unsafe { Arc::from_raw(completion.cast::<Self>().as_ptr()) };
        let mut contents = slot.contents.lock();
        contents.status = status;
        slot.has_ended.store(true, Release);
        if let Some(callback) = contents.callback.take() {
            let buffer = contents.buffer.take().expect("only one taker is left");
            let status = contents.status.clone();
            drop(contents);
            callbacks::run(|| callback(status, buffer));
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Acquire)
    }

    pub fn status(&self) -> Status {
        match self.has_ended() {
            true => self.contents.lock().status.clone(),
            false => Status::InProgress,
        }
    }

    /// The status and the buffer, once the operation has ended.
    pub fn take<B: 'static>(&self) -> Option<(Status, B)> {
        let mut contents = self.has_ended().then(|| self.contents.lock())?;
        let buffer = contents.buffer.take().expect("this is the only taker");
        Some((contents.status.clone(), unpack(buffer)))
    }

    /// Has `callback` take the status and the buffer: now, or when the operation ends.
    pub fn on_end<B: 'static>(&self, callback: impl FnOnce(Status, B) + Send + 'static) {
        let mut contents = self.contents.lock();
        if contents.status == Status::InProgress {
            contents.callback = Some(Box::new(|status, buffer| callback(status, unpack(buffer))));
            return;
        }
        drop(contents);
        let (status, buffer) = self.take().expect("the operation has ended");
        callbacks::run(|| callback(status, buffer));
    }
}
