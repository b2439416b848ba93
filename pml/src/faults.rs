//! A job that goes on after a process has failed (ULFM).
//!
//! The host and the engine each find failures, and each tells the other. A receive ends by the
//! host's verdict, which its waiter asks for. A send ends when its receiver declines it or is lost.

use std::ffi::c_int;

use rucx::raw::{Error, Revocation};
use rucx_ompi::faults::{self, ERR_PROC_FAILED, ERR_PROC_FAILED_PENDING, ERR_REVOKED, Faults};
use rucx_ompi::pml::{ERR_OTHER, SUCCESS};
use rucx_ompi::request::{Outcome, Request};
use rucx_ompi::{Comm, process};

use crate::Pml;
use crate::blocking::Needs;
use crate::comm::CommState;
use crate::completion::{Mailbox, blank};
use crate::stall::Awaited;

const FOUND_BY_HOST: &str = "Open MPI has found that it has failed";

impl Pml {
    /// Prints the cause of a failed call unless the program has brought it about, and returns MPI's code.
    #[cold]
    pub fn explain(&self, error: &Error) -> c_int {
        if let Error::Revoked { code } = *error {
            return code;
        }
        self.failures.print_once(error);
        match (error, self.tolerance) {
            (
                Error::PeerLost { .. } | Error::Unreachable { .. } | Error::Protocol { .. },
                Some(tolerance),
            ) => {
                // The program may ask at once who has failed.
                self.report_failures(tolerance);
                ERR_PROC_FAILED
            }
            _ => ERR_OTHER,
        }
    }

    pub fn report_failures(&self, tolerance: Faults) {
        while let Some((name, error)) = self.worker.next_failed_peer() {
            // A process of another job may simply have finished.
            if process::shares_job(name) {
                self.failures.print_once(&error);
            }
            tolerance.report_failure(name);
        }
    }

    /// The cause to give, if the host knows that the rank has failed.
    pub fn known_failure(&self, comm: Comm, rank: usize) -> Option<&'static str> {
        self.tolerance?
            .has_failed(comm, rank)
            .then_some(FOUND_BY_HOST)
    }

    /// Fails the engine's dealings with a rank that the host knows to have failed.
    pub fn give_up_if_failed(&self, comm: Comm, rank: usize) {
        if let Some(cause) = self.known_failure(comm, rank) {
            self.worker.give_up(comm.peer_name(rank), cause);
        }
    }

    /// With `collectives_only`, one of the communicator's processes has failed.
    pub fn revoke(&self, comm: Comm, collectives_only: bool) {
        let Some(tolerance) = Faults::of_job() else {
            return;
        };
        if let Some(local) = tolerance.revoke(comm, collectives_only) {
            self.revoke(local, collectives_only);
        }
        if !comm.state().is_null() {
            let bar = match tolerance.is_revoked(comm) {
                true => Revocation::new(faults::is_revocable, ERR_REVOKED),
                false => Revocation::new(faults::is_collective, ERR_PROC_FAILED),
            };
            self.worker.set_bar(CommState::of(comm).context, Some(bar));
        }
        (0..comm.peer_count()).for_each(|rank| self.give_up_if_failed(comm, rank));
    }

    /// The error for a receive or probe that has found no message, if it must not wait for one.
    pub fn verdict(&self, comm: Comm, source: c_int, tag: c_int) -> Option<c_int> {
        match self.tolerance?.verdict(comm, source, tag) {
            SUCCESS => None,
            // The call leaves no request that could stay pending.
            ERR_PROC_FAILED_PENDING => Some(ERR_PROC_FAILED),
            code => Some(code),
        }
    }

    /// Waits for a blocking receive, and cancels it once there is a verdict.
    #[cold]
    #[inline(never)]
    pub fn await_verdict(
        &self,
        comm: Comm,
        source: c_int,
        tag: c_int,
        mailbox: &Mailbox,
    ) -> Outcome {
        let mut error = None;
        let awaited = || Awaited::Operation(mailbox.token());
        let outcome = self.block_on(Needs::Engine, awaited, || {
            if error.is_none() && mailbox.outcome().is_none() {
                error = self.verdict(comm, source, tag);
                if error.is_some() {
                    self.worker.cancel_receive(mailbox.token());
                }
            }
            mailbox.outcome()
        });
        error
            .filter(|_| outcome.cancelled)
            .map_or(outcome, |error| blank(error, false))
    }

    /// Whether a wait for this request must end although it is still pending. The question itself
    /// ends a receive that can never succeed.
    #[inline(always)]
    pub fn is_interrupted(&self, request: Request) -> bool {
        self.tolerance.is_some_and(|tolerance| {
            request.is_pending() && tolerance.is_interrupted(request) && request.is_pending()
        })
    }
}
