//! Dealings with the launcher before a life of the PML, and between two.

use std::ffi::{CString, c_char};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{address, process, sys};

/// The processes that were launched together with this one, itself included.
pub fn job_size() -> usize {
    // SAFETY: it only reads a variable.
    unsafe { sys::rucx_launcher_job_size() as usize }
}

/// The launcher's name for this job.
pub fn job_name() -> String {
    std::env::var("PMIX_NAMESPACE").unwrap_or_else(|_| (process::name() >> 32).to_string())
}

/// Whether the launcher has put more of those on this host than it has slots.
pub fn is_oversubscribed() -> bool {
    // SAFETY: it only reads a variable.
    unsafe { sys::rucx_launcher_is_oversubscribed() }
}

/// # Safety
/// `text` is null, or a C string from malloc that is the caller's.
unsafe fn take(text: *mut c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    unsafe {
        let copy = sys::string(text);
        libc::free(text.cast());
        copy
    }
}

/// The name of the host of a process of this job, if the launcher has told that. Not every one tells its number.
pub fn host_of(name: u64) -> Option<String> {
    // SAFETY: the result is ours.
    unsafe { take(sys::rucx_launcher_host_of(name)) }
}

/// The NUMA node and the last cache of a process of this job on this host. Each is the first of those that
/// it is bound to.
pub fn caches_of(name: u64) -> Option<[u32; 2]> {
    // SAFETY: the result is ours.
    let locality = unsafe { take(sys::rucx_launcher_locality_of(name)) }?;
    Some(["NM", "L3"].map(|level| first_index(&locality, level).unwrap_or(0)))
}

/// Reads words such as `SK0:L31:L28-9:NM0`.
fn first_index(locality: &str, level: &str) -> Option<u32> {
    let indices = locality
        .split(':')
        .find_map(|word| word.strip_prefix(level))?;
    indices.split([',', '-']).next()?.parse().ok()
}

/// Whether some of those run on another host.
pub fn spans_hosts() -> bool {
    job_size() > process::local_peers() + 1
}

/// Whether `is_true` on any process of the job. A launcher that has no name service leaves each with its own.
///
/// # Safety
/// Only from the component's `init`, on all processes of the job.
pub unsafe fn is_true_anywhere(is_true: bool) -> bool {
    static QUESTIONS: AtomicU32 = AtomicU32::new(0);
    let (job, question) = (process::name_in_job(0), QUESTIONS.fetch_add(1, Relaxed));
    let key = CString::new(format!("rucx.true.{job:x}.{question}")).expect("a number has no NUL");
    // SAFETY: the key is a C string, and Open MPI is connected and has no fence of its own open.
    unsafe {
        if is_true {
            sys::rucx_launcher_publish(key.as_ptr());
        }
        sys::rucx_launcher_barrier();
        is_true || sys::rucx_launcher_is_published(key.as_ptr())
    }
}

/// Keeps this finalization from closing the connection. `shim/quirks/reconnect.c` says why and how.
///
/// # Safety
/// Only from the component's `finalize`.
pub unsafe fn keep() {
    // SAFETY: Open MPI holds its lock for starting and ending, and is still connected.
    unsafe { sys::rucx_launcher_keep() }
}

/// Leaves a kept connection to Open MPI, which has started again.
///
/// # Safety
/// Only from the component's `init`.
pub unsafe fn hand_back() {
    // SAFETY: Open MPI holds its lock for starting and ending.
    unsafe { sys::rucx_launcher_hand_back() }
}

/// Renews what a kept connection remembers of the other processes on this host.
///
/// # Safety
/// Only from the PML's `enable`, when they have all published.
pub unsafe fn refresh() {
    // SAFETY: the key is a C string, and no other thread is in MPI.
    unsafe { sys::rucx_launcher_refresh(address::key_of_this_life().as_ptr()) }
}
