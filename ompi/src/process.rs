//! This process within its job.

use std::ffi::CStr;
use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use crate::ffi;

/// How long the other ranks leave the first on their host to report a mistake that all share.
const REFUSAL_DELAY: Duration = Duration::from_secs(3);
/// Open MPI 4.1's `mpirun` can hang if it must end a rank that is just connecting to it. This lets
/// the ranks that started with this one get past that.
const START_UP_GRACE: Duration = Duration::from_millis(400);

/// The job's number in the upper half and the rank in the lower: unique among all that may meet.
pub fn name() -> u64 {
    ffi::rucx_own_name()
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

pub fn host_name() -> String {
    match ffi::rucx_host_name() {
        name if name.is_null() => "an unnamed host".to_owned(),
        // SAFETY: Open MPI keeps this string until it is finalized.
        name => unsafe { CStr::from_ptr(name) }
            .to_string_lossy()
            .into_owned(),
    }
}

/// The other processes of this job on this host.
pub fn local_peers() -> usize {
    ffi::rucx_local_peers().max(0) as usize
}

/// Whether several threads may be in MPI at once. A later session can turn that on.
pub fn has_threads() -> bool {
    ffi::rucx_has_threads()
}

/// Gives every component's progress function a turn, the PML's included.
#[inline]
pub fn progress() {
    ffi::rucx_host_progress();
}

/// Has [`progress`] call `poll`, until this is dropped.
pub struct ProgressHook(extern "C" fn() -> i32);

impl ProgressHook {
    pub fn new(poll: extern "C" fn() -> i32) -> Self {
        ffi::rucx_progress_register(poll);
        Self(poll)
    }
}

impl Drop for ProgressHook {
    fn drop(&mut self) {
        ffi::rucx_progress_unregister(self.0);
    }
}

/// Whether an MPI window exists. Its traffic may need this process to call [`progress`].
#[inline]
pub fn has_windows() -> bool {
    ffi::rucx_has_windows()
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

/// The same in several lines, which stay together.
pub fn warn_in_lines(lines: &[String]) {
    warn(lines.join(&format!("\nrucx[{}]: ", rank_of(name()))));
}

/// Ends the whole job.
pub fn abort_job(reason: impl Display) -> ! {
    warn(reason);
    ffi::rucx_abort_job();
    std::process::abort()
}

/// Ends the job for a reason that other ranks probably have too, with one message a host.
pub fn refuse(reason: impl Display) -> ! {
    std::thread::sleep(match ffi::rucx_local_rank() {
        0 => START_UP_GRACE,
        _ => REFUSAL_DELAY,
    });
    abort_job(reason)
}
