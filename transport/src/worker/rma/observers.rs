//! Which thread has heard of which failed accesses.
//!
//! A flush covers the accesses of all threads, so each thread's next flush must fail when one has.

use std::cell::RefCell;

use std::sync::{Arc, Weak};

use crate::proto::Observer;

thread_local! {
    /// This thread's observer of each scope, beside that scope's shared one.
    static OWN: RefCell<Vec<(Weak<Observer>, Arc<Observer>)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Observers {
    /// Serves a program whose calls do not overlap.
    shared: Arc<Observer>,
}

impl Observers {
    /// A new observer starts as one that has heard of so many failures.
    fn with_own<R>(&self, heard: u64, call: impl Fn(&Arc<Observer>) -> R) -> R {
        let find = |own: &RefCell<Vec<(Weak<Observer>, Arc<Observer>)>>| {
            let (own, shared) = (&mut *own.borrow_mut(), Arc::as_ptr(&self.shared));
            if let Some((_, observer)) = own.iter().find(|(of, _)| of.as_ptr() == shared) {
                return call(observer);
            }
            own.retain(|(of, _)| of.strong_count() > 0);
            own.push((Arc::downgrade(&self.shared), Arc::new(Observer::new(heard))));
            call(&own[own.len() - 1].1)
        };
        // A thread's destructors may still flush.
        OWN.try_with(find).unwrap_or_else(|_| call(&self.shared))
    }

    /// Comes before an access. The failures that were `reported` before a thread's first access are
    /// not its own, and it is spared them.
    #[inline(never)]
    pub fn enrol(&self, reported: u64) {
        self.with_own(reported, |_| {});
    }

    /// Gives `flush` the caller's observer. `has_threads` says that the program's calls may overlap.
    pub fn with<R>(&self, has_threads: bool, flush: impl Fn(&Arc<Observer>) -> R) -> R {
        match has_threads {
            true => self.with_own(0, flush),
            false => flush(&self.shared),
        }
    }
}
