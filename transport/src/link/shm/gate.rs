//! Keeps a peer that has been given up, but still runs, from copying to or from this process.
//!
//! Giving it up fails the requests whose addresses it knows, and their buffers are then the program's
//! again. So each copy passes the gate of the ring that named the address.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crate::link::Denied;

const CLOSED: u32 = 1;
const ONE_COPY: u32 = 2;

#[repr(transparent)]
pub(super) struct Gate(AtomicU32);

impl Gate {
    pub fn pass(&self, copy: impl FnOnce() -> Result<(), Denied>) -> Result<(), Denied> {
        let is_open = self.0.fetch_add(ONE_COPY, Acquire) & CLOSED == 0;
        let copied = if is_open { copy() } else { Err(Denied) };
        // Pairs with the Acquire in `close`, after which the copy is over.
        self.0.fetch_sub(ONE_COPY, Release);
        copied
    }

    /// Waits for a copy that is under way, unless its process has ended.
    pub fn close(&self, has_ended: impl Fn() -> bool) {
        while self.0.fetch_or(CLOSED, Acquire) >= ONE_COPY && !has_ended() {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}
