//! Sends, in all four modes. A ready send is a standard one.
//!
//! Every unsafe function here has one condition: the program keeps MPI's rules for the call's
//! buffer until the send ends.

use std::ffi::c_int;

use rucx::raw::{Buffer, Message, SendMode, Started, Status, Token};
use rucx_host::pml::{AttachedBlock, Call, ERR_BUFFER, Mode, SUCCESS};
use rucx_host::request::{Outcome, Request};

use crate::comm::CommState;
use crate::completion::{BufferedCopy, Waiter, blank, described};
use crate::request::{Kind, PmlRequest};
use crate::{Pml, buffer};

impl Pml {
    /// Sends a short block of bytes in standard mode, if the link can take it now.
    #[inline(always)]
    unsafe fn send_at_once(&self, call: &Call, state: &CommState, mode: Mode) -> bool {
        mode != Mode::SYNCHRONOUS
            && mode != Mode::BUFFERED
            && state.known_endpoint(call.peer).is_some_and(|to| {
                // SAFETY: the module's condition.
                unsafe { buffer::contiguous(call) }.is_some_and(|mut buffer| {
                    self.worker
                        .try_send(to, state.envelope(call.tag), &mut buffer)
                })
            })
    }

    #[inline(never)]
    fn start_send(
        &self,
        call: &Call,
        state: &CommState,
        mode: Mode,
        mut buffer: Buffer,
        token: Token,
    ) -> Started {
        let to = match self.endpoint(state, call.peer) {
            Ok(to) => to,
            Err(error) => return Started::Finished(Status::Failed(error)),
        };
        let (envelope, len) = (state.envelope(call.tag), buffer.len());
        let mode = if mode == Mode::SYNCHRONOUS {
            SendMode::Synchronous
        } else {
            SendMode::Standard
        };
        if mode == SendMode::Standard && self.worker.try_send(to, envelope, &mut buffer) {
            return Started::Finished(Status::Done(Message { envelope, len }));
        }
        self.worker.send(to, envelope, buffer, mode, Some(token))
    }

    /// Copies the message into the attached buffer, and sends it from there.
    #[inline(never)]
    unsafe fn send_buffered(&self, call: &Call, state: &CommState) -> Outcome {
        // SAFETY: the module's condition; the buffer is gone when this call returns.
        let mut original = unsafe { self.buffer(call, true) };
        let len = original.len();
        let (mut block, mut copy) = (None, Buffer::empty());
        if len > 0 {
            // A failure makes progress, which may free the room.
            let Some(room) = AttachedBlock::new(len).or_else(|| AttachedBlock::new(len)) else {
                return blank(ERR_BUFFER, false);
            };
            // SAFETY: the block has `len` bytes, and its waiter keeps it until the send ends.
            unsafe {
                original.pack_all(std::slice::from_raw_parts_mut(room.as_ptr(), len));
                copy = Buffer::contiguous(room.as_ptr(), len);
            }
            block = Some(room);
        }
        let token = Waiter::Buffered(Box::new(BufferedCopy {
            _block: block,
            _comm: state.hold(),
        }))
        .token();
        let sent = described(
            Message {
                envelope: state.envelope(call.tag),
                len,
            },
            SUCCESS,
        );
        match self.start_send(call, state, Mode::BUFFERED, copy, token) {
            Started::Pending(_) => sent,
            Started::Finished(status) => {
                let outcome = self.outcome(status.clone());
                // SAFETY: the engine has not kept the token.
                unsafe { self.report(token, status) };
                outcome
            }
        }
    }

    #[inline(always)]
    pub unsafe fn send(&self, call: &Call, mode: Mode) -> c_int {
        let state = CommState::of(call.comm);
        // SAFETY: the module's condition.
        unsafe {
            if self.send_at_once(call, state, mode) {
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
            self.run(|token| self.start_send(&call, state, mode, buffer, token))
                .error
        }
    }

    /// The error is MPI's code, for a send that never started.
    #[inline(always)]
    pub unsafe fn isend(&self, call: &Call, mode: Mode) -> Result<Request, c_int> {
        let state = CommState::of(call.comm);
        // SAFETY: the module's condition.
        unsafe {
            if self.send_at_once(call, state, mode) {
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
    ) -> Result<Request, c_int> {
        if mode == Mode::BUFFERED {
            // SAFETY: the module's condition.
            let error = unsafe { self.send_buffered(&call, state) }.error;
            return if error == SUCCESS {
                Ok(Request::empty())
            } else {
                Err(error)
            };
        }
        let request = self.new_request(&call, state, Kind::Send(mode), false);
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
                self.complete(request, &outcome);
                return outcome.error;
            }
            let buffer = self.buffer(call, true);
            self.track(
                request,
                self.start_send(call, state, mode, buffer, request.token()),
            );
        }
        SUCCESS
    }
}
