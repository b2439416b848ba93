//! Sockets whose hang-up tells a peer that this process has ended.
//!
//! A forked child would hold them open and hide that, so it closes its copies.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use super::descriptors;

/// A bit for each descriptor, up to the kernel's usual ceiling. Only the words in use take memory.
static OWNED: [AtomicU64; (1 << 20) / 64] = [const { AtomicU64::new(0) }; (1 << 20) / 64];
static WORDS_IN_USE: AtomicUsize = AtomicUsize::new(0);

extern "C" fn close_in_child() {
    for (index, word) in OWNED.iter().enumerate().take(WORDS_IN_USE.load(SeqCst)) {
        let bits = word.swap(0, SeqCst);
        for bit in (0..64).filter(|bit| bits >> bit & 1 != 0) {
            // SAFETY: a forked child may not use the engine, so nothing uses the descriptor again.
            unsafe { libc::close((index * 64 + bit) as i32) };
        }
    }
}

#[derive(Debug)]
pub(crate) struct Socket(OwnedFd);

impl Socket {
    /// See [`descriptors::open`].
    pub fn open(make: impl FnMut() -> rustix::io::Result<OwnedFd>) -> rustix::io::Result<Self> {
        let socket = descriptors::open(make)?;
        static HANDLER: Once = Once::new();
        // SAFETY: the handler is async-signal-safe.
        HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(close_in_child)) });
        let number = socket.as_raw_fd() as usize;
        if let Some(word) = OWNED.get(number / 64) {
            WORDS_IN_USE.fetch_max(number / 64 + 1, SeqCst);
            word.fetch_or(1 << (number % 64), SeqCst);
        }
        Ok(Self(socket))
    }

    pub fn number(&self) -> i32 {
        self.0.as_raw_fd()
    }
}

impl AsFd for Socket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let number = self.number() as usize;
        if let Some(word) = OWNED.get(number / 64) {
            word.fetch_and(!(1 << (number % 64)), SeqCst);
        }
    }
}
