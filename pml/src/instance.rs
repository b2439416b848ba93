//! The running PML: the parts that sends, receives and waits work with.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use rucx::raw::{Completion, Status, Threading, Worker};
use rucx_ompi::faults::Faults;
use rucx_ompi::pml::PmlCalls;
use rucx_ompi::process;
use rucx_runtime::Attachment;
use rucx_runtime::mpi::buffer::Buffers;

use crate::buffered::BufferedSends;
use crate::communicators::Communicators;
use crate::request::{PmlRequest, Pool};

pub struct Pml {
    /// The runtime's, one load nearer for the short paths.
    pub worker: Arc<Worker>,
    /// Present if the job goes on after a process has failed.
    pub tolerance: Option<Faults>,
    pub buffers: Buffers,
    pub requests: Pool,
    pub buffered: Arc<BufferedSends>,
    pub communicators: Communicators,
    pub runtime: Attachment,
}

static PML: AtomicPtr<Pml> = AtomicPtr::new(std::ptr::null_mut());

/// `None` outside [`start`] and [`stop`], where Open MPI still calls `progress`.
#[inline(always)]
pub fn running() -> Option<&'static Pml> {
    // SAFETY: the value is freed only by `stop`, when no entry point runs. The Acquire pairs with
    // the Release store in `start`.
    unsafe { PML.load(Ordering::Acquire).as_ref() }
}

#[inline(always)]
pub fn pml() -> &'static Pml {
    running().expect("the PML is running")
}

/// # Safety
/// The completion is a request's, whose operation has just ended.
unsafe fn end_request(completion: NonNull<Completion>, status: Status) {
    // SAFETY: as the caller promises.
    unsafe { (pml().requests).end(PmlRequest::of_completion(completion), status) };
}

pub fn start(runtime: Attachment, threading: Threading, calls: &'static PmlCalls) {
    if let Err(error) = runtime.start_progress_thread(false) {
        process::warn(format_args!("{error}; sends move only inside MPI calls"));
    }
    let failures = runtime.failures();
    let pml = Pml {
        worker: runtime.worker().clone(),
        tolerance: failures.tolerance(),
        buffers: runtime.buffers().clone(),
        requests: Pool::new(threading, calls, end_request, failures.clone()),
        buffered: Arc::new(BufferedSends::new(failures.clone())),
        communicators: Communicators::new(&runtime),
        runtime,
    };
    // Pairs with the Acquire load in `running`.
    PML.store(Box::into_raw(Box::new(pml)), Ordering::Release);
}

/// The PML, if it was running.
///
/// # Safety
/// No other thread is in MPI, and no reference from [`running`] is left.
pub unsafe fn stop() -> Option<Box<Pml>> {
    let pml = PML.swap(std::ptr::null_mut(), Ordering::Acquire);
    // SAFETY: as the caller promises, and the pointer came from `start`.
    (!pml.is_null()).then(|| unsafe { Box::from_raw(pml) })
}
