//! Sends, in all four modes. A ready send is a standard one.
//!
//! Every unsafe function here has one condition: the program keeps MPI's rules for the call's
//! buffer until the send ends.

use std::ffi::c_int;

use rucx::raw::{Block, Buffer, Endpoint, Envelope, SendMode, Started, Status, Token, Worker};
use rucx_ompi::pml::{Call, Mode, SUCCESS};
use rucx_ompi::request::Request;

use crate::comm::CommState;
use crate::request::PmlRequest;
use crate::{Pml, buffer};

/// One of the engine's two ways to send with no request.
type Attempt = fn(&Worker, Endpoint, Envelope, Block) -> bool;

impl Pml {
    /// Sends a block of bytes in standard mode with `attempt`, which may decline.
    #[inline(always)]
    pub unsafe fn send_at_once(&self, call: &Call, mode: Mode, attempt: Attempt) -> bool {
        let state = CommState::of(call.comm);
        if mode != Mode::SYNCHRONOUS
            && mode != Mode::BUFFERED
            && let Some(to) = state.known_endpoint(call.peer)
            // SAFETY: the module's condition.
            && let Some(block) = unsafe { buffer::basic(call) }
        {
            return attempt(&self.worker, to, state.envelope(call.tag), block);
        }
        false
    }

    #[inline(never)]
    pub fn start_send(
        &self,
        call: &Call,
        state: &CommState,
        mode: Mode,
        buffer: Buffer,
        token: Token,
    ) -> Started {
        let to = match self.endpoint(state, call.peer) {
            Ok(to) => to,
            Err(error) => return Started::Finished(Status::Failed(error)),
        };
        let envelope = state.envelope(call.tag);
        let mode = if mode == Mode::SYNCHRONOUS {
            SendMode::Synchronous
        } else {
            SendMode::Standard
        };
        self.worker.send(to, envelope, buffer, mode, Some(token))
    }

    #[inline(always)]
    pub unsafe fn send(&self, call: &Call, mode: Mode) -> c_int {
        let state = CommState::of(call.comm);
        // SAFETY: the module's condition.
        unsafe {
            if self.send_at_once(call, mode, Worker::try_send) {
                SUCCESS
            } else {
                self.send_and_block(*call, state, mode)
            }
        }
    }

    #[inline(never)]
    unsafe fn send_and_block(&self, call: Call, state: &CommState, mode: Mode) -> c_int {
        let _holds = self.holds_while_blocked(&call, state);
        // SAFETY: the module's condition.
        unsafe {
            if mode == Mode::BUFFERED {
                return self.send_buffered(&call, state).error;
            }
            let buffer = self.buffer(&call, true);
            self.run(|token| {
                self.outcome_if_ended(self.start_send(&call, state, mode, buffer, token))
            })
            .error
        }
    }

    /// The error is MPI's code, for a send that never started.
    #[inline(always)]
    pub unsafe fn isend(&self, call: &Call, mode: Mode) -> Result<Request<'static>, c_int> {
        let state = CommState::of(call.comm);
        // SAFETY: the module's condition.
        unsafe {
            if self.send_at_once(call, mode, Worker::try_send) {
                return Ok(Request::empty());
            }
            self.isend_with_request(*call, state, mode)
        }
    }

    #[inline(never)]
    unsafe fn isend_with_request(
        &self,
        call: Call,
        state: &CommState,
        mode: Mode,
    ) -> Result<Request<'static>, c_int> {
        if mode == Mode::BUFFERED {
            // SAFETY: the module's condition.
            let error = unsafe { self.send_buffered(&call, state) }.error;
            return if error == SUCCESS {
                Ok(Request::empty())
            } else {
                Err(error)
            };
        }
        let request = self.new_request(&call, state, true);
        // SAFETY: the module's condition.
        unsafe { self.restart_send(request, &call, state, mode) };
        Ok(request.host())
    }

    /// Starts the send of an active request, which holds the datatype. Returns MPI's code.
    pub unsafe fn restart_send(
        &self,
        request: PmlRequest,
        call: &Call,
        state: &CommState,
        mode: Mode,
    ) -> c_int {
        // SAFETY: the module's condition.
        unsafe {
            if mode == Mode::BUFFERED {
                let outcome = self.send_buffered(call, state);
                self.complete(request, outcome);
                return outcome.error;
            }
            let buffer = self.buffer(call, true);
            match self.start_send(call, state, mode, buffer, request.token()) {
                Started::Finished(status) => self.complete(request, self.outcome(status)),
                Started::Pending(send) => {
                    request.note_send(send);
                    self.worker.leave();
                }
            }
        }
        SUCCESS
    }
}
