//! Failed calls and lost peers: what the user is told, and what the components are.

use std::collections::HashSet;
use std::ffi::c_int;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use rucx::raw::{Error, Worker};
use rucx_ompi::faults::{ERR_PROC_FAILED, Faults};
use rucx_ompi::pml::ERR_OTHER;
use rucx_ompi::{Comm, process};
use rucx_record::report::EventKind;

use crate::recorder;

pub(crate) type LossListener = fn(u64, &Error);

pub struct Failures {
    worker: Arc<Worker>,
    tolerance: Option<Faults>,
    printed: Mutex<HashSet<String>>,
    listeners: Mutex<Vec<LossListener>>,
}

impl Failures {
    pub(crate) fn new(worker: Arc<Worker>) -> Self {
        Self {
            worker,
            tolerance: Faults::of_job(),
            printed: Mutex::default(),
            listeners: Mutex::default(),
        }
    }

    /// Present if the job goes on after a process has failed (ULFM).
    #[inline(always)]
    pub fn tolerance(&self) -> Option<Faults> {
        self.tolerance
    }

    pub(crate) fn set_listeners(&self, listeners: Vec<LossListener>) {
        *self.listeners.lock() = listeners;
    }

    /// Tells every component of the peers that the engine has lost since the last call.
    pub fn announce_losses(&self) {
        while let Some((name, error)) = self.worker.next_failed_peer() {
            // A listener may call back.
            let listeners = self.listeners.lock().clone();
            listeners.iter().for_each(|listener| listener(name, &error));
        }
    }

    /// MPI has only a code for an error, so the cause is printed: once, however many calls it ends. Returns whether
    /// it was.
    pub fn print_once(&self, error: impl Display) -> bool {
        let is_new = self.printed.lock().insert(error.to_string());
        if is_new {
            process::warn(error);
        }
        is_new
    }

    /// Prints the cause of a failed call unless the program has brought it about, and returns MPI's code.
    #[cold]
    pub fn error_code(&self, error: &Error) -> c_int {
        if let Error::Revoked { code } = *error {
            return code;
        }
        if self.print_once(error)
            && let Error::PeerLost { peer, .. } | Error::Unreachable { peer, .. } = error
            && let Some(recorder) = recorder::running()
        {
            let rank = (self.worker.name_with_label(peer)).and_then(recorder::rank_in_job);
            recorder.note(EventKind::Loss, error.to_string(), rank, None);
        }
        match error {
            Error::PeerLost { .. }
            | Error::HolderLost { .. }
            | Error::Unreachable { .. }
            | Error::Protocol { .. }
                if self.tolerance.is_some() =>
            {
                // The program may ask at once who has failed.
                self.announce_losses();
                ERR_PROC_FAILED
            }
            _ => ERR_OTHER,
        }
    }

    /// The cause to give, if Open MPI knows that the rank has failed.
    pub(crate) fn known_failure(&self, comm: Comm, rank: usize) -> Option<&'static str> {
        (self.tolerance?.has_failed(comm, rank)).then_some("Open MPI has found that it has failed")
    }

    /// Fails the engine's dealings with a rank that Open MPI knows to have failed.
    pub fn give_up_if_failed(&self, comm: Comm, rank: usize) {
        if let Some(cause) = self.known_failure(comm, rank) {
            self.worker.give_up(comm.peer_name(rank), cause);
        }
    }
}
