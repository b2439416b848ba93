//! References that cost a thread no locked instruction while it has several, as one with many requests does.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use crate::sys::lock::{Guard, ModeLock, Threading};

/// How many tethers a `T` has, and the one reference that stands for them all.
pub(super) struct Tethers<T>(ModeLock<(usize, Option<Arc<T>>)>);

impl<T> Default for Tethers<T> {
    fn default() -> Self {
        Self(ModeLock::new(Threading::CONCURRENT, (0, None)))
    }
}

pub(super) trait Tethered: Sized + Send + Sync {
    /// Always the same ones, which no other value has.
    fn tethers(&self) -> &Tethers<Self>;
}

/// Keeps a `T` alive, as an `Arc` would.
pub(super) struct Tether<T: Tethered>(ManuallyDrop<Arc<T>>);

impl<T: Tethered> Tether<T> {
    #[inline(always)]
    pub fn new(to: &Arc<T>) -> Self {
        let (count, reference) = &mut *to.tethers().0.lock();
        *count += 1;
        reference.get_or_insert_with(|| to.clone());
        // SAFETY: this copy is never dropped, and `reference` stays for as long as the count includes it.
        Self(ManuallyDrop::new(unsafe { Arc::from_raw(Arc::as_ptr(to)) }))
    }
}

impl<T: Tethered> Deref for Tether<T> {
    type Target = Arc<T>;

    #[inline(always)]
    fn deref(&self) -> &Arc<T> {
        &self.0
    }
}

impl<T: Tethered> Drop for Tether<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Giving up the lock is the last access, after which another thread may free it.
        let mut guard = self.0.tethers().0.lock();
        guard.0 -= 1;
        if guard.0 == 0 {
            drop(release(guard));
        }
    }
}

/// Out of line, so that the usual drop is small enough to be inlined.
#[inline(never)]
fn release<T>(mut guard: Guard<'_, (usize, Option<Arc<T>>)>) -> Option<Arc<T>> {
    guard.1.take()
}
