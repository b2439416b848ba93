//! This process within its job.

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use crate::sys;

/// How long the other ranks leave the first on their host to report a mistake that all share.
const REFUSAL_DELAY: Duration = Duration::from_secs(3);
/// Open MPI 4.1's `mpirun` can hang if it must end a rank that is just connecting to it. This lets
/// the ranks that started with this one get past that.
const START_UP_GRACE: Duration = Duration::from_millis(400);

fn this() -> sys::Process {
    // SAFETY: it only reads variables.
    unsafe { sys::rucx_this_process() }
}

/// The job's number in the upper half and the rank in the lower: unique among all that may meet.
pub fn name() -> u64 {
    this().name
}

/// The rank in its own job of the process called `name`.
pub fn rank_of(name: u64) -> u32 {
    name as u32
}

/// The name of the process with that rank in this one's job.
pub fn name_in_job(rank: u32) -> u64 {
    name() >> 32 << 32 | u64::from(rank)
}

/// Whether the process called `other` was launched together with this one.
pub fn shares_job(other: u64) -> bool {
    other >> 32 == name() >> 32
}

/// For a process of this job.
pub fn is_on_this_host(name: u64) -> bool {
    // SAFETY: it only looks into a table.
    unsafe { sys::rucx_is_on_this_host(name) }
}

pub fn host_name() -> String {
    // SAFETY: Open MPI keeps this string until it is finalized.
    unsafe { sys::string(this().host_name) }.unwrap_or_else(|| "an unnamed host".to_owned())
}

/// The other processes of this job on this host.
pub fn local_peers() -> usize {
    this().local_peers.max(0) as usize
}

/// Whether several threads may be in MPI at once. A later session can turn that on.
pub fn has_threads() -> bool {
    this().has_threads
}

/// Gives every component's progress function a turn, the PML's included.
#[inline]
pub fn progress() {
    // SAFETY: any thread that is in MPI may call it.
    unsafe { sys::rucx_progress() }
}

/// Has [`progress`] call `poll`, until this is dropped.
pub struct ProgressHook(extern "C" fn() -> i32);

impl ProgressHook {
    pub fn new(poll: extern "C" fn() -> i32) -> Self {
        // SAFETY: the function is safe to call, and this library stays loaded.
        unsafe { sys::rucx_progress_register(poll) };
        Self(poll)
    }
}

impl Drop for ProgressHook {
    fn drop(&mut self) {
        // SAFETY: it only removes the function from a list.
        unsafe { sys::rucx_progress_unregister(self.0) }
    }
}

/// Whether another component's window exists. Its traffic may need this process to call [`progress`].
#[inline]
pub fn has_foreign_windows() -> bool {
    // SAFETY: it only reads variables.
    unsafe { sys::rucx_has_foreign_windows() }
}

/// Whether any MPI window exists.
#[inline]
pub fn has_windows() -> bool {
    // SAFETY: it only reads variables.
    unsafe { sys::rucx_has_windows() }
}

/// Writes `rucx[RANK]` and `text` to standard error, in one piece so that ranks' lines never mix.
pub fn print(text: impl Display) {
    let line = format!("rucx[{}]{text}\n", rank_of(name()));
    // There is nowhere else to report a failure.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Tells the user of something that went wrong.
pub fn warn(message: impl Display) {
    print(format_args!(": {message}"));
}

/// Tells the user of something that went wrong, in several lines that stay together.
pub fn warn_in_lines(lines: &[String]) {
    warn(lines.join(&format!("\nrucx[{}]: ", rank_of(name()))));
}

/// Ends the whole job.
pub fn abort_job(reason: impl Display) -> ! {
    warn(reason);
    // SAFETY: the launcher takes this request at any time.
    unsafe { sys::rucx_abort_job() };
    std::process::abort()
}

/// Ends the job for a reason that other ranks probably have too, with one message a host.
pub fn refuse(reason: impl Display) -> ! {
    std::thread::sleep(match this().local_rank {
        0 => START_UP_GRACE,
        _ => REFUSAL_DELAY,
    });
    abort_job(reason)
}
