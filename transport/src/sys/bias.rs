//! Lets the one thread that keeps taking a lock do so by plain stores.
//!
//! Many programs ask for threads and then call from one. An atomic swap would make each of its sends wait
//! for the stores of the last. The favoured thread raises a flag and looks at the bias again, and whoever
//! ends the bias pays for both sides' fences.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

/// A thread that has lost the bias may still raise its flag, so no other ever gets that seat.
const SEATS: usize = 4;
/// Acquisitions in a row that earn the bias. They save many times what ending it costs.
const FIRST_STREAK: u32 = 1 << 12;
/// It doubles whenever another of the program's threads ends the bias.
const LONGEST_STREAK: u32 = 1 << 24;
const NOBODY: usize = 0;

static HAS_BARRIER: AtomicBool = AtomicBool::new(false);

/// Whether the kernel has [`barrier`].
pub(crate) fn is_barrier_possible() -> bool {
    membarrier_query().contains_command(MembarrierCommand::PrivateExpedited)
}

/// Comes before the first barrier, and returns whether there can be one. The first call can take milliseconds.
pub(crate) fn prepare_barrier() -> bool {
    let is_ready = membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
    HAS_BARRIER.fetch_or(is_ready, Release);
    is_ready
}

/// Makes a full fence of every compiler fence in the other threads. False if the kernel refuses.
pub(super) fn barrier() -> bool {
    membarrier(MembarrierCommand::PrivateExpedited).is_ok()
}

/// The address of its control block, which is aligned. A thread-local would cost a library a call.
#[inline(always)]
fn this_thread() -> usize {
    let address;
    // SAFETY: it only reads the thread pointer, which every thread has.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) address, options(nostack, nomem, preserves_flags));
    }
    address
}

/// All but `flags` are written only under the lock's own flag.
#[derive(Default)]
pub(super) struct Bias {
    /// The favoured thread plus its seat.
    favoured: AtomicUsize,
    flags: [AtomicBool; SEATS],
    /// As `favoured` was, until that thread has been seen outside.
    leaving: AtomicUsize,
    last: AtomicUsize,
    handovers: AtomicU32,
    streak: AtomicU32,
    doublings: AtomicU32,
    seated: [AtomicUsize; SEATS],
}

impl Bias {
    /// Takes the lock if this thread is favoured, and returns the flag whose Release store gives it up.
    /// `held` is the lock's own flag.
    #[inline(always)]
    pub fn enter(&self, held: &AtomicBool) -> Option<&AtomicBool> {
        let favoured = self.favoured.load(Relaxed);
        let flag = &self.flags[favoured % SEATS];
        // This thread may hold the lock already.
        if favoured ^ this_thread() >= SEATS || flag.load(Relaxed) || held.load(Relaxed) {
            return None;
        }
        flag.store(true, Relaxed);
        // Pairs with the barrier in `end`: either this sees the end, or that sees the flag.
        compiler_fence(SeqCst);
        if self.favoured.load(Relaxed) == favoured {
            compiler_fence(SeqCst);
            return Some(flag);
        }
        flag.store(false, Release);
        None
    }

    /// For a thread that has raised the lock's own flag. Returns whether no favoured one is inside.
    #[inline(always)]
    pub fn admits(&self, is_visitor: bool) -> bool {
        if self.favoured.load(Relaxed) | self.leaving.load(Relaxed) != NOBODY
            && !self.end(is_visitor)
        {
            return false;
        }
        let thread = this_thread();
        let goes_on = self.last.load(Relaxed) == thread && !is_visitor;
        let streak = u32::from(goes_on) * self.streak.load(Relaxed) + 1;
        if !goes_on {
            self.last.store(thread, Relaxed);
            self.handovers
                .store(self.handovers().wrapping_add(1), Relaxed);
        }
        self.streak.store(streak, Relaxed);
        if streak >= FIRST_STREAK << self.doublings.load(Relaxed) {
            self.favour(thread);
        }
        true
    }

    /// How often the lock has gone from one thread to another, wrapping around.
    #[inline(always)]
    pub fn handovers(&self) -> u32 {
        self.handovers.load(Relaxed)
    }

    /// Returns whether the thread that was favoured is outside.
    #[cold]
    fn end(&self, is_visitor: bool) -> bool {
        let favoured = self.favoured.swap(NOBODY, SeqCst);
        if favoured != NOBODY {
            self.leaving.store(favoured, Relaxed);
            let doublings = self.doublings.load(Relaxed) + u32::from(!is_visitor);
            (self.doublings).store(
                doublings.min((LONGEST_STREAK / FIRST_STREAK).ilog2()),
                Relaxed,
            );
            // The program may have filtered its system calls since. No processor holds a store back so long.
            if !barrier() {
                HAS_BARRIER.store(false, Relaxed);
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        // Pairs with the Release store that gives up the lock.
        let is_outside = !self.flags[self.leaving.load(Relaxed) % SEATS].load(Acquire);
        if is_outside {
            self.leaving.store(NOBODY, Relaxed);
        }
        is_outside
    }

    #[cold]
    fn favour(&self, thread: usize) {
        self.streak.store(0, Relaxed);
        let is_free = |seated: &AtomicUsize| [thread, NOBODY].contains(&seated.load(Relaxed));
        if HAS_BARRIER.load(Acquire)
            && let Some(seat) = self.seated.iter().position(is_free)
        {
            self.seated[seat].store(thread, Relaxed);
            self.favoured.store(thread + seat, Relaxed);
        }
    }
}
