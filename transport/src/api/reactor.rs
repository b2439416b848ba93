//! Progress for futures. Under tokio one task for each worker sleeps on its descriptor.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::driver::Driver;

/// Polls a future that the worker's progress ends. `look` must leave the waker where that end finds it.
pub(super) fn poll<R>(
    driver: &Arc<Driver>,
    context: &mut Context,
    look: impl FnOnce(&mut Context) -> Poll<R>,
) -> Poll<R> {
    driver.progress();
    let found = look(context);
    if found.is_pending() && !has_task(driver) {
        context.waker().wake_by_ref();
    }
    found
}

#[cfg(not(feature = "tokio"))]
fn has_task(_: &Arc<Driver>) -> bool {
    false
}

#[cfg(feature = "tokio")]
use self::on_tokio::has_task;

#[cfg(feature = "tokio")]
mod on_tokio {
    use std::os::fd::{AsFd, OwnedFd};
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::{Arc, Weak};
    use std::time::{Duration, Instant};

    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;
    use tokio::runtime::{Handle, Id};

    use super::Driver;
    use crate::worker::WorkerFd;

    /// About what a sleep and its wake-up cost. An answer that comes sooner is polled for.
    const POLL_FOR: Duration = Duration::from_micros(50);

    /// It keeps no worker alive, and notices its end by the descriptor's alarm.
    struct Task {
        driver: Weak<Driver>,
        runtime: Id,
        descriptor: AsyncFd<OwnedFd>,
        /// Keeps the alarm open.
        _source: Arc<WorkerFd>,
    }

    /// Starts the current runtime's task if need be. Each has its own, since one may stop while another runs.
    pub(super) fn has_task(driver: &Arc<Driver>) -> bool {
        let Ok(handle) = Handle::try_current() else {
            return false;
        };
        let (runtime, mut runtimes) = (handle.id(), driver.runtimes.lock());
        if runtimes.contains(&runtime) {
            return true;
        }
        let descriptor = driver.fd.as_fd().try_clone_to_owned();
        // SAFETY: an owned descriptor stays open, and the same, until it is dropped.
        let register =
            |owned| unsafe { AsyncFd::register_with_interest(owned, Interest::READABLE) }.ok();
        let Some(descriptor) = descriptor.ok().and_then(register) else {
            return false;
        };
        runtimes.push(runtime);
        drop(runtimes);
        let task = Task {
            driver: Arc::downgrade(driver),
            runtime,
            descriptor,
            _source: driver.fd.clone(),
        };
        handle.spawn(task.run());
        true
    }

    impl Task {
        async fn run(self) {
            let mut last_work = Instant::now();
            while let Some(driver) = self.driver.upgrade() {
                // A callback's panic has been printed, and the futures still need this task.
                if catch_unwind(AssertUnwindSafe(|| driver.progress())).unwrap_or(true) {
                    last_work = Instant::now();
                }
                let may_sleep = last_work.elapsed() > POLL_FOR && driver.arm();
                drop(driver);
                if !may_sleep {
                    tokio::task::yield_now().await;
                } else if let Ok(mut readiness) = self.descriptor.readable().await {
                    readiness.clear_ready();
                } else {
                    return;
                }
            }
        }
    }

    impl Drop for Task {
        fn drop(&mut self) {
            if let Some(driver) = self.driver.upgrade() {
                driver
                    .runtimes
                    .lock()
                    .retain(|&other| other != self.runtime);
            }
        }
    }
}
