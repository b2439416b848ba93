//! Holding up other threads' writes to pages that are read-only for a moment.
//!
//! A write faults, and a handler of SIGSEGV sends the thread back to try again.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

const SIGSEGV_BIT: u64 = 1 << (libc::SIGSEGV - 1);
/// The C library blocks all signals for a moment, as when it starts a thread.
const BLOCKED_FOR_GOOD: Duration = Duration::from_millis(20);
/// A thread that has run this long is past any fault that it had begun.
const FAULT_TIME: Duration = Duration::from_micros(500);
const GIVE_UP: Duration = Duration::from_secs(5);

static RANGE: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

struct Disposition(UnsafeCell<MaybeUninit<libc::sigaction>>);

// SAFETY: it is written only before the handler that reads it is installed.
unsafe impl Sync for Disposition {}

static PREVIOUS: Disposition = Disposition(UnsafeCell::new(MaybeUninit::zeroed()));

fn restore() {
    // SAFETY: `Pause::begin` has stored the program's own disposition there.
    unsafe { libc::sigaction(libc::SIGSEGV, PREVIOUS.0.get().cast(), std::ptr::null_mut()) };
}

/// Any other fault is the program's own, and is handled as it would have been.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the kernel passes the fault's description, and `Pause::begin` has filled `PREVIOUS`.
    // A handler that takes one argument ignores the others.
    unsafe {
        if (RANGE[0].load(SeqCst)..RANGE[1].load(SeqCst)).contains(&(*info).si_addr().addr()) {
            return rustix::thread::sched_yield();
        }
        match (*PREVIOUS.0.get()).assume_init_ref().sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => restore(),
            handler => std::mem::transmute::<usize, Handler>(handler)(signal, info, context),
        }
    }
}

/// Another thread of this process. What cannot be read belongs to one that has ended.
struct Thread(i32);

impl Thread {
    fn others() -> std::io::Result<Vec<Self>> {
        let own = rustix::thread::gettid().as_raw_nonzero().get();
        let ids = std::fs::read_dir("/proc/self/task")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(ids.filter(|&id| id != own).map(Self).collect())
    }

    fn status(&self) -> String {
        std::fs::read_to_string(format!("/proc/self/task/{}/status", self.0)).unwrap_or_default()
    }

    fn processor_time(&self) -> Option<Duration> {
        const OF_THREAD_BY_SCHEDULER: i32 = 6;
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: `time` is writable. That is how Linux numbers a thread's clock.
        let found =
            unsafe { libc::clock_gettime(!self.0 << 3 | OF_THREAD_BY_SCHEDULER, &mut time) } == 0;
        found.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status
        .lines()
        .find_map(|line| line.strip_prefix(name))
        .unwrap_or_default()
        .trim()
}

fn has_sigsegv(status: &str, set: &str) -> bool {
    u64::from_str_radix(field(status, set), 16).is_ok_and(|bits| bits & SIGSEGV_BIT != 0)
}

fn holds_within(time: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > time {
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    true
}

/// While it lives, a write to a read-only page of the range waits. One exists at a time.
pub struct Pause {
    /// This thread's signal mask before.
    mask: libc::sigset_t,
}

impl Pause {
    /// Fails if a thread has blocked the signal, since its write would end the process.
    pub fn begin(range: Range<usize>) -> Result<Self, String> {
        for thread in
            Thread::others().map_err(|cause| format!("cannot list the threads: {cause}"))?
        {
            if !holds_within(BLOCKED_FOR_GOOD, || {
                !has_sigsegv(&thread.status(), "SigBlk:")
            }) {
                return Err(format!(
                    "the thread {:?} blocks SIGSEGV",
                    field(&thread.status(), "Name:")
                ));
            }
        }
        RANGE[0].store(range.start, SeqCst);
        RANGE[1].store(range.end, SeqCst);
        // SAFETY: all zeros is a valid action with an empty mask, and the handler is
        // async-signal-safe. The old action is stored before the handler can need it.
        unsafe {
            // A handler that wrote a global on this thread would wait for itself.
            let (mut all, mut mask) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut mask);
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_fault as *const () as usize;
            // Not on the alternate stack, which may itself be static data.
            action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER;
            libc::sigaction(libc::SIGSEGV, std::ptr::null(), PREVIOUS.0.get().cast());
            libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
            Ok(Self { mask })
        }
    }
}

impl Drop for Pause {
    /// The pages are writable again, but a thread may have lost its core between its fault and the
    /// signal. It must still find the handler.
    fn drop(&mut self) {
        let threads = Thread::others().unwrap_or_default();
        let starts: Vec<_> = threads.iter().map(Thread::processor_time).collect();
        for (thread, start) in threads.iter().zip(starts) {
            holds_within(GIVE_UP, || {
                let status = thread.status();
                let rests = !field(&status, "State:").starts_with(['R', 'D']);
                let has_run = thread
                    .processor_time()
                    .zip(start)
                    .is_none_or(|(now, start)| now >= start + FAULT_TIME);
                (rests || has_run) && !has_sigsegv(&status, "SigPnd:")
            });
        }
        restore();
        // SAFETY: the set is one that the same call has filled.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, std::ptr::null_mut()) };
    }
}
