//! Keeps rucx's threads off pages that are moving. They take no signal that could hold them, and an
//! allocator that is linked into the executable has its state in static data.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The standard library's, since `parking_lot` allocates when a thread first waits.
static LOCK: Mutex<()> = Mutex::new(());

/// Held while pages move, and by a thread of rucx's that may allocate without the engine's lock.
/// Whoever needs both takes the engine's first.
pub(crate) fn lock() -> MutexGuard<'static, ()> {
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}
