//! Keeps a peer that has been given up, but still runs, from copying to or from this process.
//!
//! Giving it up fails the requests whose addresses it knows, and their buffers are then the program's
//! again. So each copy passes the gate of the ring that named the address.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use std::time::Duration;

use crate::link::Denied;

const CLOSED: u32 = 1;
const ONE_COPY: u32 = 2;

#[repr(transparent)]
pub(super) struct Gate(AtomicU32);

impl Gate {
    /// For a copy from the gate's owner, who does not wait for it. One that the closing has overtaken fails.
    pub fn pass_reading(&self, copy: impl FnOnce() -> Result<(), Denied>) -> Result<(), Denied> {
        let check = || {
            (self.0.load(Relaxed) & CLOSED == 0)
                .then_some(())
                .ok_or(Denied)
        };
        check()?;
        copy()?;
        // Pairs with the fence in `close`: a copy that has seen a later write to the buffer sees the flag.
        fence(SeqCst);
        check()
    }

    /// For a copy to the gate's owner.
    pub fn pass(&self, copy: impl FnOnce() -> Result<(), Denied>) -> Result<(), Denied> {
        let is_open = self.0.fetch_add(ONE_COPY, Acquire) & CLOSED == 0;
        let copied = if is_open { copy() } else { Err(Denied) };
        // Pairs with the Acquire in `close`, after which the copy is over.
        self.0.fetch_sub(ONE_COPY, Release);
        copied
    }

    /// Waits for a copy to this process that is under way, unless its process has ended.
    pub fn close(&self, has_ended: impl Fn() -> bool) {
        while self.0.fetch_or(CLOSED, Acquire) >= ONE_COPY && !has_ended() {
            std::thread::sleep(Duration::from_micros(50));
        }
        fence(SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closing_waits_for_no_reader_and_fails_its_copy() {
        let gate = Gate(AtomicU32::new(0));
        assert_eq!(gate.pass_reading(|| Ok(())), Ok(()));
        let overtaken = gate.pass_reading(|| {
            gate.close(|| unreachable!("it waits"));
            Ok(())
        });
        assert_eq!(overtaken, Err(Denied));
    }
}
