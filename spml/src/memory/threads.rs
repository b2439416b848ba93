//! Finding a moment at which no other code of this process can touch its memory.
//!
//! A signal would make a system call of the program fail, unless that is a wait for a futex with no
//! timeout. So each of the program's other threads must be in such a wait, which only a thread that runs
//! can end. Open MPI's threads repeat any call, and so do OpenMP's between parallel regions. All are then
//! held in a signal handler, since they could otherwise run the program's handlers, or its allocator.
//! rucx's threads take no signals, and the caller keeps them still.

use std::ffi::c_int;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rucx_ompi::imports::{self, Routine};
use rustix::mm::MprotectFlags;
use rustix::thread::futex::{self, Flags, Timespec};

use super::maps::{self, field};

/// Ignored by default, so that one which comes late does no harm, and debuggers let it pass.
const SIGNAL: c_int = libc::SIGURG;
/// How long a thread gets to reach the handler.
const PATIENCE: Duration = Duration::from_secs(1);
/// The files in which Open MPI's threads start.
const OMPI_LIBRARIES: [&str; 3] = ["/libopen-pal", "/libpmix", "/mca_pmix"];
const OPENMP_LIBRARIES: [&str; 3] = ["/libgomp", "/libomp", "/libiomp"];

/// While it lives, this thread takes no signal.
pub struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    pub fn new() -> Self {
        // SAFETY: all zeros is a valid set.
        unsafe {
            let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            Self(before)
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is one that the same call has filled.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// What the process has mapped, as far as that tells about its threads.
struct AddressSpace {
    ompi_code: Vec<Range<usize>>,
    openmp_code: Vec<Range<usize>>,
    /// Memory in which another process could end a wait.
    shared: Vec<Range<usize>>,
    /// A thread may end while its descriptor is read, and this gives an error where a load would fault.
    memory: File,
}

fn holds(ranges: &[Range<usize>], address: usize) -> bool {
    ranges.iter().any(|range| range.contains(&address))
}

impl AddressSpace {
    fn read() -> std::io::Result<Self> {
        let (mut ompi_code, mut openmp_code, mut shared) = (Vec::new(), Vec::new(), Vec::new());
        maps::each_mapping(|mapping| {
            let is_code_of = |libraries: &[&str]| {
                mapping.protection.contains(MprotectFlags::EXEC)
                    && libraries.iter().any(|name| mapping.path.contains(name))
            };
            if is_code_of(&OMPI_LIBRARIES) {
                ompi_code.push(mapping.range);
            } else if is_code_of(&OPENMP_LIBRARIES) {
                openmp_code.push(mapping.range);
            } else if mapping.is_shared {
                shared.push(mapping.range);
            }
        })?;
        let memory = File::open("/proc/self/mem")?;
        Ok(Self {
            ompi_code,
            openmp_code,
            shared,
            memory,
        })
    }

    /// Whether the function in which the thread has started lies in `code`.
    ///
    /// The C library's descriptor of a thread holds that function's address, some way after the list of
    /// robust futexes, whose place the kernel knows. It holds no other address of a library's code.
    fn has_started_in(&self, code: &[Range<usize>], thread: c_int) -> bool {
        let (mut list, mut len, mut after) = (0usize, 0usize, [0; 1024]);
        // SAFETY: the call writes one word to each.
        unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &mut list, &mut len) };
        self.memory.read_at(&mut after, list as u64).is_ok()
            && (after.as_chunks().0.iter()).any(|&word| holds(code, usize::from_ne_bytes(word)))
    }

    /// Whether that is a worker of an OpenMP runtime in which this thread is in no parallel region.
    /// Unless another thread is in one, it then runs none of the program's code, though it may spin.
    fn is_spare_worker(&self, thread: c_int) -> bool {
        if !self.has_started_in(&self.openmp_code, thread) {
            return false;
        }
        let routine = imports::definition(c"omp_get_level");
        let runtime = (self.openmp_code.iter()).find(|code| code.contains(&routine.addr()));
        runtime.is_some_and(|code| self.has_started_in(std::slice::from_ref(code), thread))
            // SAFETY: that is the routine's type, and it has no conditions.
            && unsafe { std::mem::transmute::<Routine, extern "C" fn() -> c_int>(routine)() == 0 }
    }

    /// From a line of `/proc/PID/syscall`. A wait that is not private, as in `pthread_join`, is known by
    /// the identity of its page, which must be neither one that may move nor another process's too.
    fn waits_for_a_thread(&self, call: &[usize], segments: &[Range<usize>]) -> bool {
        let [number, word, operation, _, 0, ..] = *call else {
            return false;
        };
        let (operation, private) = (operation as c_int, libc::FUTEX_PRIVATE_FLAG);
        number == libc::SYS_futex as usize
            && [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET]
                .contains(&(operation & !(private | libc::FUTEX_CLOCK_REALTIME)))
            && (operation & private != 0 || !holds(segments, word) && !holds(&self.shared, word))
    }
}

/// A thread that has to be held.
#[derive(PartialEq)]
struct Thread {
    id: c_int,
    /// For one of the program's: its call, and how often it has gone to sleep.
    rest: Option<(String, String)>,
}

/// The other threads of this process, as one look has found them.
#[derive(PartialEq)]
pub struct Threads(Vec<Thread>);

impl Threads {
    /// Fails with the reason unless all can be held, and none has its stack in `segments`. If two looks
    /// are equal, none of the program's has run between them.
    pub fn look(segments: &[Range<usize>]) -> Result<Self, String> {
        let unknown = |cause| format!("cannot look at the threads: {cause}");
        let check_stack = |address: usize| match holds(segments, address) {
            true => Err("a thread has its stack there"),
            false => Ok(()),
        };
        check_stack((&raw const unknown).addr())?;
        let space = AddressSpace::read().map_err(unknown)?;
        let own = rustix::thread::gettid().as_raw_nonzero().get();
        let (mut threads, mut has_spare_worker, mut has_other_master) = (Vec::new(), false, false);
        for entry in fs::read_dir("/proc/self/task").map_err(unknown)? {
            let directory = entry.map_err(unknown)?.path();
            let read = |name| {
                let text = fs::read(directory.join(name)).map_err(unknown)?;
                Ok::<_, String>(String::from_utf8_lossy(&text).into_owned())
            };
            let status = read("status")?;
            let field = |name| field(&status, name).unwrap_or_default();
            // The directory has its name from the namespace in which `/proc` was mounted.
            let id = field("NSpid:")
                .rsplit('\t')
                .next()
                .and_then(|id| id.parse().ok());
            let (id, name) = (id.ok_or("a thread has no id")?, field("Name:"));
            let blocked = u64::from_str_radix(field("SigBlk:"), 16).unwrap_or(u64::MAX);
            let blocks_signal = blocked >> (SIGNAL - 1) & 1 != 0;
            if id == own || blocks_signal && name.starts_with("rucx-") {
                continue;
            }
            if blocks_signal {
                return Err(format!("the thread {name:?} blocks signals"));
            }
            if space.has_started_in(&space.ompi_code, id) {
                threads.push(Thread { id, rest: None });
                continue;
            }
            let call = read("syscall")?;
            let number = |text: &str| match text.strip_prefix("0x") {
                Some(digits) => usize::from_str_radix(digits, 16).ok(),
                None => text.parse().ok(),
            };
            let numbers: Vec<_> = call.split_whitespace().map_while(number).collect();
            match numbers[..] {
                [.., stack, _] if space.waits_for_a_thread(&numbers, segments) => {
                    check_stack(stack)?
                }
                _ if space.is_spare_worker(id) => {
                    has_spare_worker = true;
                    threads.push(Thread { id, rest: None });
                    continue;
                }
                _ => return Err(format!("the program's thread {name:?} is not idle")),
            }
            has_other_master |= !space.has_started_in(&space.openmp_code, id);
            let rest = Some((call, field("voluntary_ctxt_switches:").to_owned()));
            threads.push(Thread { id, rest });
        }
        match has_spare_worker && has_other_master {
            true => Err("an OpenMP thread is not idle".into()),
            false => Ok(Self(threads)),
        }
    }

    /// Runs `work` while all are held. A thread may be held within the allocator, so `work` must not use
    /// that. One call at a time.
    pub fn while_held(&self, work: impl FnOnce()) -> Result<(), &'static str> {
        // SAFETY: all zeros is a valid action, and the handler is async-signal-safe.
        let before = unsafe {
            let (mut ours, mut before): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            libc::sigaction(SIGNAL, std::ptr::null(), &mut before);
            if ![libc::SIG_DFL, libc::SIG_IGN].contains(&before.sa_sigaction) {
                return Err("the program handles SIGURG");
            }
            ours.sa_sigaction = hold as extern "C" fn(c_int) as usize;
            ours.sa_flags = libc::SA_RESTART;
            libc::sigfillset(&mut ours.sa_mask);
            libc::sigaction(SIGNAL, &ours, std::ptr::null_mut());
            before
        };
        let closed = GATE.fetch_add(ROUND, SeqCst).wrapping_add(ROUND);
        for thread in &self.0 {
            // SAFETY: the signal has the handler above.
            unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread.id, SIGNAL) };
        }
        let are_held = await_gate(closed + self.0.len() as u32);
        if are_held {
            work();
        }
        GATE.store(closed.wrapping_add(ROUND), SeqCst);
        let _ = futex::wake(&GATE, Flags::PRIVATE, i32::MAX as u32);
        // SAFETY: that is the program's own action, which also discards a signal that is still pending.
        unsafe { libc::sigaction(SIGNAL, &before, std::ptr::null_mut()) };
        are_held.then_some(()).ok_or("a thread does not respond")
    }
}

/// The round, which is odd while the gate is closed, and in the bits below it the threads that are held.
static GATE: AtomicU32 = AtomicU32::new(0);
const ROUND: u32 = 1 << 20;

extern "C" fn hold(_: c_int) {
    let enter = |gate: u32| (gate & ROUND != 0).then_some(gate + 1);
    let Ok(entered) = GATE.fetch_update(SeqCst, SeqCst, enter) else {
        return;
    };
    let _ = futex::wake(&GATE, Flags::PRIVATE, i32::MAX as u32);
    while let gate = GATE.load(SeqCst)
        && gate / ROUND == entered / ROUND
    {
        let _ = futex::wait(&GATE, Flags::PRIVATE, gate, None);
    }
}

fn await_gate(wanted: u32) -> bool {
    let start = Instant::now();
    loop {
        let gate = GATE.load(SeqCst);
        let left = PATIENCE.checked_sub(start.elapsed());
        match left.and_then(|left| Timespec::try_from(left).ok()) {
            Some(left) if gate != wanted => {
                _ = futex::wait(&GATE, Flags::PRIVATE, gate, Some(&left))
            }
            _ => return gate == wanted,
        }
    }
}
