//! MPI point-to-point on the rucx engine.
//!
//! `ffi` holds the entry points, which only convert and delegate. Under MPI_THREAD_MULTIPLE any of
//! them may run on any thread; otherwise Open MPI lets one run at a time, and nothing is locked.

mod addresses;
mod allreduce;
mod blocking;
mod buffer;
mod buffered;
mod comm;
mod completion;
mod contexts;
mod convertor;
mod directory;
mod faults;
mod ffi;
mod host_waits;
mod receive;
mod request;
mod scrutiny;
mod send;
mod stall;
mod unreceived;

use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::time::Duration;

use rucx::raw::{ProgressThread, Threading, Worker};
use rucx_ompi::faults::Faults;
use rucx_ompi::pml::Module;
use rucx_ompi::request::WaitCalls;
use rucx_ompi::{Datatype, process};
use rucx_params::Config;

pub use allreduce::COLL_CALLS;

struct Pml {
    worker: Arc<Worker>,
    _helper: Option<ProgressThread>,
    addresses: addresses::Addresses,
    use_plans: bool,
    scrutiny: scrutiny::Scrutiny,
    contexts: contexts::Contexts,
    /// How many buffered sends have ended after their calls.
    freed_copies: AtomicUsize,
    requests: request::Pool,
    failures: completion::Failures,
    /// Present if the job goes on after a process has failed.
    tolerance: Option<Faults>,
    turns: blocking::Turns,
    /// `None` if stalls are not reported.
    stall_timeout: Option<Duration>,
    host_waits: host_waits::HostWaits,
    directory: directory::Directory,
    /// `None` unless they are summed up.
    dropped: Option<unreceived::Dropped>,
}

static PML: AtomicPtr<Pml> = AtomicPtr::new(std::ptr::null_mut());

/// `None` outside [`start`] and [`stop`], where Open MPI still calls `progress`.
#[inline(always)]
fn running() -> Option<&'static Pml> {
    // SAFETY: the value is freed only by `stop`, when no entry point runs. The Acquire pairs with
    // the Release store in `start`.
    unsafe { PML.load(Ordering::Acquire).as_ref() }
}

#[inline(always)]
fn pml() -> &'static Pml {
    running().expect("the PML is running")
}

/// Starts the PML on `worker`, and returns the module for Open MPI.
///
/// # Safety
/// Only from the component's `init`, with the threading that Open MPI has announced.
pub unsafe fn start(worker: Arc<Worker>, config: &Config, threading: Threading) -> *mut Module {
    let tolerance = Faults::of_job();
    // After a failure that the job survives, some are to be expected.
    let tells_of_dropped = (config.verbose > 0 || config.stats) && tolerance.is_none();
    let do_without =
        |error: &_| process::warn(format_args!("{error}; sends move only inside MPI calls"));
    let pml = Pml {
        _helper: worker.start_helper_on_call().inspect_err(do_without).ok(),
        worker,
        addresses: addresses::Addresses::new(config.peer_timeout),
        use_plans: config.datatype_plans,
        scrutiny: scrutiny::Scrutiny::of_process(),
        contexts: contexts::Contexts::default(),
        freed_copies: AtomicUsize::new(0),
        requests: request::Pool::new(threading),
        failures: completion::Failures::default(),
        tolerance,
        turns: blocking::Turns::default(),
        stall_timeout: Some(config.stall_timeout).filter(|timeout| !timeout.is_zero()),
        host_waits: host_waits::HostWaits::default(),
        directory: directory::Directory::default(),
        dropped: tells_of_dropped.then(unreceived::Dropped::default),
    };
    // Pairs with the Acquire load in `running`.
    PML.store(Box::into_raw(Box::new(pml)), Ordering::Release);
    // SAFETY: this is the component's `init`.
    unsafe { ffi::CALLS.module(threading.is_concurrent()) }
}

/// Lets go of the worker.
///
/// # Safety
/// Only from the component's `finalize`.
pub unsafe fn stop() {
    let pml = PML.swap(std::ptr::null_mut(), Ordering::Acquire);
    if !pml.is_null() {
        // SAFETY: no other thread is in MPI, and the pointer came from `start`.
        unsafe {
            WaitCalls::restore();
            Datatype::finalize();
            drop(Box::from_raw(pml));
        }
    }
}
