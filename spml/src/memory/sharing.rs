//! Moving the pages of static data that peers want into the backing file, at the same address.
//!
//! That happens only inside an OpenSHMEM call, while nothing else can touch a page, and only to plain
//! private memory. Whatever stays is reached by frames, which is slower and never wrong.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rucx::raw::Worker;
use rucx_ompi::process;
use rustix::io::Errno;
use rustix::param::page_size;

use super::backing::Backing;
use super::control::Sharing;
use super::executable;
use super::maps::{self, Entry, field};
use super::pages::{overlap, rounded_out, whole_pages};
use super::threads::{BlockedSignals, Threads};

/// A program that calls `shmem_ptr` or uses OpenMP shares up to this much static data at start-up. It
/// then gets pointers and direct access although the owners compute, or have threads at work.
const LARGEST_EARLY_SHARE: usize = 16 << 20;
/// The flags of `smaps` that a page can lose without a change in what the program sees.
const PLAIN_FLAGS: [&str; 14] = [
    "rd", "wr", "mr", "mw", "me", "dw", "ac", "sd", "nr", "hg", "nh", "mg", "sr", "rr",
];
/// Scattered pages could use up `vm.max_map_count`. With each this many mappings in the static data,
/// twice as much moves at a time.
const MAPPINGS_PER_DOUBLING: usize = 256;
/// So much lies in memory twice.
const STEP: usize = 4 << 20;
/// After a move the program runs this many times as long before the next.
const PAUSE_FACTOR: u32 = 4;
/// An obstacle may be gone in a moment. The first wait doubles this often before requests are refused.
const RETRIES: u32 = 8;
const FIRST_RETRY: Duration = Duration::from_millis(1);

/// Fails if the kernel or another process may write to a page by its identity, and not its address.
/// Nothing tells which pages those are.
fn check_nothing_is_pinned() -> Result<(), String> {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    if field(&String::from_utf8_lossy(&status), "VmPin:") != Some("0 kB") {
        return Err("this process may have pinned memory".into());
    }
    if has_pinning_file().unwrap_or(true) {
        return Err("this process uses asynchronous I/O, or a device that pins memory".into());
    }
    match process::has_windows() {
        true => Err("an MPI window exists".into()),
        false => Ok(()),
    }
}

/// Whether the process has opened or mapped a file whose pins `VmPin` may leave out.
fn has_pinning_file() -> std::io::Result<bool> {
    const NAMES: [&str; 4] = ["[io_uring]", "[aio]", "/dev/vfio", "/dev/nvidia"];
    let pins = |path: &str| NAMES.iter().any(|name| path.contains(name));
    let mut is_found = false;
    maps::each_mapping(|mapping| is_found |= pins(mapping.path))?;
    for entry in std::fs::read_dir("/proc/self/fd")? {
        let target = std::fs::read_link(entry?.path());
        is_found |= target.is_ok_and(|path| pins(&path.to_string_lossy()));
    }
    Ok(is_found)
}

fn alternate_stack() -> Range<usize> {
    // SAFETY: all zeros is a valid value, and the call only writes it.
    let stack = unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut stack);
        stack
    };
    whole_pages(&(stack.ss_sp.addr()..stack.ss_sp.addr() + stack.ss_size))
}

/// The plain private pages of static data in ascending order, and how many mappings it consists of.
fn survey(backing: &Backing) -> Result<(Vec<Range<usize>>, usize), Errno> {
    let end = backing.segments().last().map_or(0, |last| last.end);
    let (mut plain, mut count, mut candidate) = (Vec::new(), 0, None);
    let stack = alternate_stack();
    maps::each_line(c"/proc/self/smaps", |line| {
        if let Some(flags) = line.strip_prefix("VmFlags:") {
            let flags = || flags.split_whitespace();
            let is_plain = flags().all(|flag| PLAIN_FLAGS.contains(&flag))
                && flags().filter(|&flag| flag == "rd" || flag == "wr").count() == 2;
            let Some(addresses) = candidate.take() else {
                return ControlFlow::Continue(());
            };
            for (part, _) in backing.static_parts(addresses) {
                count += 1;
                let around = [0..stack.start, stack.end..usize::MAX];
                let sides = around.iter().filter_map(|side| overlap(side, &part));
                plain.extend(sides.filter(|_| is_plain));
            }
        } else if field(line, "ProtectionKey:").is_some_and(|key| key != "0") {
            candidate = None;
        } else if let Some(mapping) = Entry::parse(line) {
            if mapping.range.start >= end {
                return ControlFlow::Break(());
            }
            candidate = Some(mapping.range);
        }
        ControlFlow::Continue(())
    })?;
    Ok((plain, count))
}

/// Moves what it can of the `wanted` addresses. It fails if this is no moment for that.
fn share(backing: &Backing, wanted: &[Range<usize>], worker: &Worker) -> Result<(), String> {
    let _signals = BlockedSignals::new();
    let threads = Threads::look(backing.segments())?;
    check_nothing_is_pinned()?;
    let (plain, mut mappings) =
        survey(backing).map_err(|cause| format!("cannot list the mappings: {cause}"))?;
    let (mut moves, mut done) = (Vec::new(), 0);
    for run in wanted {
        let unit = page_size() << (mappings / MAPPINGS_PER_DOUBLING).min(20);
        let Some(run) = overlap(&rounded_out(run, unit), &(done..usize::MAX)) else {
            continue;
        };
        (done, mappings) = (run.end, mappings + 2);
        let from = plain.partition_point(|pages| pages.end <= run.start);
        for part in plain[from..].iter().map_while(|pages| overlap(pages, &run)) {
            let starts = part.clone().step_by(STEP);
            let steps = starts.map(|start| start..part.end.min(start + STEP));
            moves.extend(steps.flat_map(|step| backing.static_parts(step)));
        }
    }
    if moves.is_empty() {
        return Ok(());
    }
    if Threads::look(backing.segments())? != threads {
        return Err("another thread is at work".into());
    }
    let work = || {
        for (pages, position) in &moves {
            // SAFETY: the survey has found them plain, and nothing has run that could change that.
            let _ = unsafe { backing.move_pages(pages.clone(), *position) };
        }
    };
    let outcome = worker.while_still(|| threads.while_held(work));
    Ok(outcome.ok_or("a message is arriving")??)
}

#[derive(Default)]
struct Pace {
    next_attempt: Option<Instant>,
    /// Since the last success.
    failures: u32,
}

/// Serves the peers' requests for this PE's static data.
pub struct Sharer {
    backing: &'static Backing,
    is_verbose: bool,
    pace: Mutex<Pace>,
}

impl Sharer {
    /// `None` unless the backing has room for static data.
    pub fn start(backing: &'static Backing, worker: &Worker, is_verbose: bool) -> Option<Self> {
        let sharer = (backing.layout().static_len > 0).then(|| Self {
            backing,
            is_verbose,
            pace: Mutex::default(),
        })?;
        let len: usize = backing.segments().iter().map(Range::len).sum();
        if len <= LARGEST_EARLY_SHARE && executable::needs_early_share() {
            sharer.offer(0..usize::MAX, worker);
        }
        Some(sharer)
    }

    /// For a PE whose `has_requests` is set. It may put them off.
    #[cold]
    pub fn serve(&self, worker: &Worker) {
        if let Some(mut pace) = self.pace.try_lock()
            && (pace.next_attempt).is_none_or(|next| next <= Instant::now())
        {
            self.attempt(&mut pace, worker);
        }
    }

    /// Shares these addresses now, or as soon as possible, in case peers come to want them.
    pub fn offer(&self, addresses: Range<usize>, worker: &Worker) {
        let sharing = || self.backing.sharing_of(addresses.clone());
        if !sharing().all(|one| one.is_shared() || one.is_refused()) {
            sharing().for_each(Sharing::want);
            self.attempt(&mut self.pace.lock(), worker);
        }
    }

    fn attempt(&self, pace: &mut Pace, worker: &Worker) {
        let (start, has_requests) = (Instant::now(), &self.backing.control().has_requests);
        // Whoever sets it has marked the granules before.
        has_requests.swap(false, SeqCst);
        let wanted = self.backing.wanted();
        if wanted.is_empty() {
            return;
        }
        let outcome = share(self.backing, &wanted, worker);
        let mut pause = start.elapsed() * PAUSE_FACTOR;
        pace.failures = outcome
            .as_ref()
            .map_or(pace.failures.saturating_add(1), |()| 0);
        if (1..=RETRIES).contains(&pace.failures) {
            pause = pause.max(FIRST_RETRY * (1 << (pace.failures - 1)));
            has_requests.store(true, SeqCst);
        } else {
            for run in wanted {
                (self.backing.sharing_of(run)).for_each(Sharing::refuse_if_wanted);
            }
        }
        pace.next_attempt = Some(Instant::now() + pause);
        if let (Err(reason), true) = (outcome, self.is_verbose && pace.failures == RETRIES + 1) {
            process::warn(format_args!("static data goes by frames for now: {reason}"));
        }
    }
}
