//! Receives and probes.
//!
//! Every unsafe function here has one condition: the program keeps MPI's rules for the call's
//! buffer until the receive ends, and the datatype lives as long.

use std::ffi::c_int;

use rucx::raw::{Endpoint, Error, Matched, Message, Pattern, Started, Status, Token, Worker};
use rucx_host::pml::Call;
use rucx_host::request::{Outcome, Request};
use rucx_host::{Comm, CommHold, Datatype, process};

use crate::Pml;
use crate::blocking::Needs;
use crate::comm::CommState;
use crate::request::Kind;

/// What an `MPI_Message` carries.
pub struct Reservation {
    matched: Matched,
    comm: Comm,
    _hold: Option<CommHold>,
}

impl Reservation {
    pub fn new(matched: Matched, comm: Comm) -> Self {
        let _hold = CommState::of(comm).hold();
        Self {
            matched,
            comm,
            _hold,
        }
    }

    fn call(&self, buffer: *mut u8, count: usize, datatype: Datatype) -> Call {
        let Message { envelope, .. } = self.matched.message;
        let (comm, peer, tag) = (self.comm, envelope.source as c_int, envelope.tag);
        Call {
            buffer,
            count,
            datatype,
            comm,
            peer,
            tag,
        }
    }
}

/// One of the engine's two probes.
pub type Look<T> = fn(&Worker, Pattern, Option<Endpoint>) -> Result<Option<T>, Error>;

impl Pml {
    #[inline(always)]
    pub unsafe fn start_receive(&self, call: &Call, state: &CommState, token: Token) -> Started {
        match self.pattern(state, call.peer, call.tag) {
            Ok((pattern, from)) => {
                // SAFETY: the module's condition.
                let buffer = unsafe { self.buffer(call, false) };
                self.worker.receive(pattern, from, buffer, Some(token))
            }
            Err(error) => Started::Finished(Status::Failed(error)),
        }
    }

    #[inline(always)]
    pub unsafe fn recv(&self, call: &Call) -> Outcome {
        let state = CommState::of(call.comm);
        let _holds = self.holds_while_blocked(call, state);
        // SAFETY: the module's condition.
        self.run(|token| unsafe { self.start_receive(call, state, token) })
    }

    #[inline(always)]
    pub unsafe fn irecv(&self, call: &Call) -> Request {
        let state = CommState::of(call.comm);
        let request = self.new_request(call, state, Kind::Receive, false);
        // SAFETY: the module's condition; the request holds the datatype.
        self.track(request, unsafe {
            self.start_receive(call, state, request.token())
        });
        request.host()
    }

    pub unsafe fn mrecv(
        &self,
        reserved: Reservation,
        buffer: *mut u8,
        count: usize,
        datatype: Datatype,
    ) -> Outcome {
        let call = reserved.call(buffer, count, datatype);
        let _holds = self.holds_while_blocked(&call, CommState::of(call.comm));
        // SAFETY: the module's condition.
        let buffer = unsafe { self.buffer(&call, false) };
        self.run(|token| {
            self.worker
                .receive_matched(reserved.matched, buffer, Some(token))
        })
    }

    pub unsafe fn imrecv(
        &self,
        reserved: Reservation,
        buffer: *mut u8,
        count: usize,
        datatype: Datatype,
    ) -> Request {
        let call = reserved.call(buffer, count, datatype);
        let request = self.new_request(&call, CommState::of(call.comm), Kind::Receive, false);
        // SAFETY: the module's condition; the request holds the datatype.
        let buffer = unsafe { self.buffer(&call, false) };
        let token = Some(request.token());
        self.track(
            request,
            self.worker.receive_matched(reserved.matched, buffer, token),
        );
        request.host()
    }

    /// Probes, and if `blocks`, until there is a message. The error is MPI's code.
    pub fn probe<T>(
        &self,
        look: Look<T>,
        source: c_int,
        tag: c_int,
        comm: Comm,
        blocks: bool,
    ) -> Result<Option<T>, c_int> {
        let state = CommState::of(comm);
        let _hold = state.hold();
        let (pattern, from) = self
            .pattern(state, source, tag)
            .map_err(|error| self.failures.explain(&error))?;
        let attempt = || look(&self.worker, pattern, from).transpose();
        let found = attempt().or_else(|| {
            if blocks {
                return Some(self.block_on(Needs::Engine, attempt));
            }
            process::progress();
            attempt()
        });
        found
            .transpose()
            .map_err(|error| self.failures.explain(&error))
    }
}
