//! Keeps a thread's locks in the program's order, over all windows, since programs avoid deadlock by that order.
//!
//! A lock by frames is only requested when its call returns. So the thread's next lock waits for it first.

use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::ThreadId;

use parking_lot::Mutex;

use crate::epochs::Depth;
use crate::fault::Outcome;
use crate::window::Window;

/// A thread's latest lock, which may not have been granted yet. The unlock removes it, and a window cannot be
/// freed before that.
struct Request {
    /// `None` in a program whose calls do not overlap.
    thread: Option<ThreadId>,
    window: NonNull<Window>,
    rank: usize,
}

// SAFETY: MPI lets any thread use a window.
unsafe impl Send for Request {}

static REQUESTS: Mutex<Vec<Request>> = Mutex::new(Vec::new());
/// Spares a lock on mapped memory the mutex. It changes under that, and a thread needs to see only its own request.
static HAS_REQUESTS: AtomicBool = AtomicBool::new(false);

fn with_requests<R>(change: impl FnOnce(&mut Vec<Request>) -> R) -> R {
    let mut requests = REQUESTS.lock();
    let result = change(&mut requests);
    HAS_REQUESTS.store(!requests.is_empty(), Relaxed);
    result
}

impl Window {
    fn this_thread(&self) -> Option<ThreadId> {
        self.has_threads.then(|| std::thread::current().id())
    }

    pub fn note_request(&self, rank: usize) {
        let (thread, window) = (self.this_thread(), self.into());
        with_requests(|requests| {
            requests.push(Request {
                thread,
                window,
                rank,
            })
        });
    }

    pub fn forget_request(&self, rank: usize) {
        with_requests(|requests| requests.retain(|it| (it.window, it.rank) != (self.into(), rank)));
    }

    /// Waits for this thread's latest lock, in whichever window.
    #[inline(always)]
    pub fn confirm_request(&self) -> Outcome {
        match HAS_REQUESTS.load(Relaxed) {
            true => confirm_request_of(self.this_thread()),
            false => Ok(()),
        }
    }

    /// Precedes the window's end. Another thread may have unlocked what one is still confirming, and that wait is
    /// then about to end.
    pub fn await_confirmations(&self) {
        // Pairs with the Release in `confirm_request_of`.
        while self.confirmations.load(Acquire) > 0 {
            std::thread::yield_now();
        }
    }
}

#[inline(never)]
fn confirm_request_of(thread: Option<ThreadId>) -> Outcome {
    let latest = with_requests(|requests| {
        let index = requests.iter().position(|it| it.thread == thread)?;
        let Request { window, rank, .. } = requests.swap_remove(index);
        // SAFETY: the request has kept the window until now, and the count keeps it from here on.
        let window = unsafe { window.as_ref() };
        window.confirmations.fetch_add(1, Relaxed);
        Some((window, rank))
    });
    latest.map_or(Ok(()), |(window, rank)| {
        let outcome = window.synchronise(&window.peers[rank], Depth::Remote.closing());
        window.confirmations.fetch_sub(1, Release);
        outcome
    })
}
