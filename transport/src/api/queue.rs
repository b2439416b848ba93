//! Waiting for whichever of many requests ends first.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use super::driver::Driver;
use super::{Error, Outcome, Request, Worker, reactor};

/// A request's key, its result and its buffer.
pub type Completed<K, B> = (K, Result<Outcome, Error>, B);

struct Contents<K, B> {
    ended: VecDeque<Completed<K, B>>,
    tasks: Vec<Waker>,
}

struct Shared<K, B> {
    contents: Mutex<Contents<K, B>>,
    /// Spares an empty queue the lock, under which it is written.
    has_any: AtomicBool,
}

/// Requests of one worker, each with a key of the program's, which come out in the order in which they end.
/// Any thread may push and pop. Dropping the queue stops none of them.
pub struct CompletionQueue<K, B> {
    driver: Arc<Driver>,
    shared: Arc<Shared<K, B>>,
}

impl<K: Send + 'static, B: Send + 'static> CompletionQueue<K, B> {
    /// An empty queue, whose waits make progress on `worker`.
    pub fn new(worker: &Worker) -> Self {
        let (ended, tasks) = Default::default();
        let shared = Arc::new(Shared {
            contents: Mutex::new(Contents { ended, tasks }),
            has_any: AtomicBool::new(false),
        });
        let driver = worker.0.clone();
        Self { driver, shared }
    }

    /// Adds a request, which may have ended already.
    pub fn push(&self, key: K, request: Request<B>) {
        let shared = self.shared.clone();
        request.hand_to(move |result, buffer| {
            let mut contents = shared.contents.lock();
            contents.ended.push_back((key, result, buffer));
            shared.has_any.store(true, Relaxed);
            let tasks = std::mem::take(&mut contents.tasks);
            drop(contents);
            tasks.into_iter().for_each(Waker::wake);
        });
        self.driver.core.wake_waiters();
    }

    fn take(&self, contents: &mut Contents<K, B>) -> Option<Completed<K, B>> {
        (self.shared.has_any).store(contents.ended.len() > 1, Relaxed);
        contents.ended.pop_front()
    }

    /// The request that has ended first, if any. It makes no progress.
    #[inline]
    pub fn try_pop(&self) -> Option<Completed<K, B>> {
        (self.shared.has_any.load(Relaxed)).then(|| self.take(&mut self.shared.contents.lock()))?
    }

    /// Makes progress until a request has ended, for up to about `timeout`.
    pub fn pop_timeout(&self, timeout: Duration) -> Option<Completed<K, B>> {
        self.driver.watch_for(timeout, || self.try_pop())
    }

    /// Waits as a [`Request`] does when it is awaited. Dropping the future loses nothing.
    pub async fn pop(&self) -> Completed<K, B> {
        std::future::poll_fn(|context| {
            self.try_pop().map(Poll::Ready).unwrap_or_else(|| {
                reactor::poll(&self.driver, context, |context| {
                    let mut contents = self.shared.contents.lock();
                    let (first, waker) = (self.take(&mut contents), context.waker());
                    if first.is_none() && !contents.tasks.iter().any(|task| task.will_wake(waker)) {
                        contents.tasks.push(waker.clone());
                    }
                    first.map_or(Poll::Pending, Poll::Ready)
                })
            })
        })
        .await
    }
}

impl<K, B> fmt::Debug for CompletionQueue<K, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionQueue").finish_non_exhaustive()
    }
}
