//! Operations that own their buffers.

use std::fmt;
use std::sync::Arc;

use super::buffer::Loan;
use super::driver::{Driver, closed};
use super::outcome::result_of;
use super::slot::Slot;
use super::{Error, Outcome, Sink, Source, Status, callbacks};
use crate::datatype::BlockMut;
use crate::types::completion::{self as raw, Token};
use crate::types::endpoint;

/// Where the engine keeps an operation that can be cancelled.
#[derive(Clone, Copy)]
pub(super) enum Queue {
    Receives,
    Reads(endpoint::Endpoint),
}

enum Stage<B> {
    /// It ended in the call that started it, and needed no allocation.
    Ended(raw::Status, B),
    Pending {
        slot: Arc<Slot>,
        driver: Arc<Driver>,
        /// Present if it can be cancelled.
        queued: Option<(Queue, Token)>,
    },
}

/// An operation that owns its buffer `B` until it ends.
///
/// Dropping or leaking a request does not stop the operation, which keeps the buffer for as long as
/// it needs it. Operations advance only while some thread makes progress on their worker.
#[must_use = "it tells whether the operation succeeded, and gives the buffer back"]
pub struct Request<B>(Stage<B>);

impl<B: Send + 'static> Request<B> {
    pub(super) fn ended(status: raw::Status, buffer: B) -> Self {
        Self(Stage::Ended(status, buffer))
    }

    /// `start` gets the buffer in the place where it stays until the end. It gives the token to an
    /// operation, and returns that one's status if it has ended at once.
    pub(super) fn start(
        driver: &Arc<Driver>,
        buffer: B,
        queue: Option<Queue>,
        start: impl FnOnce(&mut B, Token) -> Option<raw::Status>,
    ) -> Self {
        if !driver.is_open() {
            return Self::ended(closed(), buffer);
        }
        let (slot, token) = Slot::start(buffer, start);
        driver.after_call();
        Self(Stage::Pending {
            slot,
            driver: driver.clone(),
            queued: queue.map(|queue| (queue, token)),
        })
    }

    /// `start` gives the loan to an operation that only reads it, and to nothing else.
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
        match &self.0 {
            Stage::Ended(status, _) => Status::of(status.clone()),
            Stage::Pending { slot, .. } => Status::of(slot.status()),
        }
    }

    /// A view of the status that outlasts this handle, and that other threads can have.
    pub fn watch(&self) -> Watch {
        Watch(match &self.0 {
            Stage::Ended(status, _) => Slot::new(status.clone(), None),
            Stage::Pending { slot, .. } => slot.clone(),
        })
    }

    /// Makes the next progress end a receive that has no message yet, or a stream's receive. The
    /// latter is done, and not cancelled, if it holds bytes already. Anything else goes on.
    pub fn cancel(&self) {
        if let Stage::Pending {
            driver,
            queued: Some((queue, token)),
            ..
        } = &self.0
        {
            driver.core.act(|engine| match *queue {
                Queue::Receives => engine.cancel_receive(*token),
                Queue::Reads(from) => engine.cancel_read(from, *token),
            });
            driver.after_call();
        }
    }

    /// Makes progress until the operation has ended, and gives the buffer back.
    #[inline]
    pub fn wait(self) -> (Result<Outcome, Error>, B) {
        match self.0 {
            Stage::Ended(status, buffer) => (result_of(status), buffer),
            Stage::Pending { slot, driver, .. } => {
                let (status, buffer) = driver.core.wait_until((), || slot.take());
                (result_of(status), buffer)
            }
        }
    }

    /// Has `callback` take the result and the buffer: now if the operation has ended, and otherwise
    /// on the thread whose progress ends it.
    ///
    /// A callback may call the worker. Any others that become due on its thread wait until it has
    /// returned. If it panics inside a blocking call that has borrowed a buffer, the process aborts.
    pub fn on_end(self, callback: impl FnOnce(Result<Outcome, Error>, B) + Send + 'static) {
        let callback = |status, buffer| callback(result_of(status), buffer);
        match self.0 {
            Stage::Ended(status, buffer) => callbacks::run(|| callback(status, buffer)),
            Stage::Pending { slot, .. } => slot.on_end(callback),
        }
    }
}

/// The status of a [`Request`], without its buffer.
#[derive(Clone)]
pub struct Watch(Arc<Slot>);

impl Watch {
    /// As [`Request::status`].
    pub fn status(&self) -> Status {
        Status::of(self.0.status())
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
