//! Sends, in all four modes. A ready send is a standard one.
//!
//! Every unsafe function here has one condition: the program keeps MPI's rules for the call's
//! buffer until the send ends.

use std::ffi::c_int;
use std::ptr::NonNull;

use rucx::raw::{
    Block, Buffer, Endpoint, Envelope, Message, SendMode, Started, Status, Token, Worker,
};
use rucx_host::pml::{AttachedBlock, Call, ERR_BUFFER, Mode, SUCCESS};
use rucx_host::request::{Outcome, Request};

use crate::comm::CommState;
use crate::completion::{BufferedCopy, Waiter, blank, described};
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
    fn start_send(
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
                copy = Block::new(room.as_ptr(), len).into();
            }
            block = Some(room);
        }
        let keeper = Box::new(BufferedCopy {
            _block: block,
            _comm: state.hold(),
        });
        let keeper = NonNull::from(Box::leak(keeper));
        let token = Waiter::Buffered(keeper).token();
        let sent = described(
            Message {
                envelope: state.envelope(call.tag),
                len,
            },
            SUCCESS,
        );
        let started = self.start_send(call, state, Mode::BUFFERED, copy, token);
        let Some(outcome) = self.outcome_if_ended(started) else {
            // The link may be gathering sends, and the program has no request to wait for.
            self.worker.advance();
            return sent;
        };
        // SAFETY: the engine has not kept the token.
        drop(unsafe { Box::from_raw(keeper.as_ptr()) });
        outcome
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
    pub unsafe fn isend(&self, call: &Call, mode: Mode) -> Result<Request, c_int> {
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
            let started = self.start_send(call, state, mode, buffer, request.token());
            if let Some(outcome) = self.outcome_if_ended(started) {
                self.complete(request, outcome);
            }
        }
        SUCCESS
    }
}
