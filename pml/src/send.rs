//! Sends, in all four modes. A ready send is a standard one.
//!
//! Every unsafe function here has one condition: the program keeps MPI's rules for the call's
//! buffer until the send ends.

use std::ffi::c_int;

use rucx::raw::{
    Block, Buffer, Endpoint, Envelope, Message, SendMode, Started, Status, Token, Worker,
};
use rucx_ompi::pml::{Call, ERR_BUFFER, Mode, SUCCESS};
use rucx_ompi::request::{Outcome, Request};
use rucx_runtime::Group;
use rucx_runtime::mpi::buffer;

use crate::instance::Pml;
use crate::request::PmlRequest;
use crate::status::{blank, described, outcome};
use crate::wait;

/// One of the engine's two ways to send with no request.
type Attempt = fn(&Worker, Endpoint, Envelope, Block) -> bool;

/// Sends a block of bytes in standard mode with `attempt`, which may decline.
#[inline(always)]
pub unsafe fn at_once(pml: &Pml, call: &Call, mode: Mode, attempt: Attempt) -> bool {
    let group = Group::of(call.comm);
    if mode != Mode::SYNCHRONOUS
        && mode != Mode::BUFFERED
        && let Some(to) = group.known_endpoint(call.peer as usize)
        // SAFETY: the module's condition.
        && let Some(block) = unsafe { buffer::basic(call) }
    {
        return attempt(&pml.worker, to, group.envelope(call.tag), block);
    }
    false
}

#[inline(never)]
fn start(pml: &Pml, call: &Call, mode: Mode, buffer: Buffer, token: Token) -> Started {
    let group = Group::of(call.comm);
    let to = match group.endpoint(&pml.runtime, call.peer as usize) {
        Ok(to) => to,
        Err(error) => return Started::Finished(Status::Failed(error)),
    };
    let mode = match mode == Mode::SYNCHRONOUS {
        true => SendMode::Synchronous,
        false => SendMode::Standard,
    };
    (pml.worker).send(to, group.envelope(call.tag), buffer, mode, Some(token))
}

/// Returns MPI's code.
#[inline(always)]
pub unsafe fn blocking(pml: &Pml, call: &Call, mode: Mode) -> c_int {
    // SAFETY: the module's condition.
    unsafe {
        match at_once(pml, call, mode, Worker::try_send) {
            true => SUCCESS,
            false => start_and_wait(pml, *call, mode),
        }
    }
}

#[inline(never)]
unsafe fn start_and_wait(pml: &Pml, call: Call, mode: Mode) -> c_int {
    let _holds = (pml.requests).holds_while_blocked(&call, Group::of(call.comm));
    // SAFETY: the module's condition.
    unsafe {
        if mode == Mode::BUFFERED {
            return buffered(pml, &call).error;
        }
        let buffer = pml.buffers.of(&call, true);
        wait::for_operation(pml, |token| {
            start(pml, &call, mode, buffer, token).finished()
        })
        .error
    }
}

/// Copies the message into the attached buffer, and sends it from there.
#[inline(never)]
unsafe fn buffered(pml: &Pml, call: &Call) -> Outcome {
    // SAFETY: the module's condition; the buffer is gone when this call returns.
    let (group, original) = (Group::of(call.comm), unsafe { pml.buffers.of(call, true) });
    let (envelope, len) = (group.envelope(call.tag), original.len());
    let start = |copy, token| start(pml, call, Mode::BUFFERED, copy, token);
    // SAFETY: only the send gets the copy and the token.
    match unsafe { (pml.buffered).send(&pml.runtime, original, group.hold(), start) } {
        None => blank(ERR_BUFFER, false),
        Some(Started::Finished(status)) => outcome(status, pml.runtime.failures()),
        Some(Started::Pending(_)) => {
            // The link may be gathering sends, and the program has no request to wait for.
            pml.worker.progress(());
            pml.worker.send_in_background(len);
            described(Message { envelope, len }, SUCCESS)
        }
    }
}

/// The error is MPI's code, for a send that never started.
#[inline(always)]
pub unsafe fn nonblocking(pml: &Pml, call: &Call, mode: Mode) -> Result<Request<'static>, c_int> {
    // SAFETY: the module's condition.
    unsafe {
        match at_once(pml, call, mode, Worker::try_send) {
            true => Ok(Request::empty()),
            false => with_request(pml, *call, mode),
        }
    }
}

#[inline(never)]
unsafe fn with_request(pml: &Pml, call: Call, mode: Mode) -> Result<Request<'static>, c_int> {
    if mode == Mode::BUFFERED {
        // SAFETY: the module's condition.
        return match unsafe { buffered(pml, &call) }.error {
            SUCCESS => Ok(Request::empty()),
            error => Err(error),
        };
    }
    let request = pml.requests.active(&call, Group::of(call.comm), true);
    // SAFETY: the module's condition.
    unsafe { start_request(pml, request, &call, mode) };
    Ok(request.handle())
}

/// Starts the send of an active request, which holds the datatype. Returns MPI's code.
pub unsafe fn start_request(pml: &Pml, request: PmlRequest, call: &Call, mode: Mode) -> c_int {
    // SAFETY: the module's condition.
    unsafe {
        if mode == Mode::BUFFERED {
            let outcome = buffered(pml, call);
            pml.requests.complete(request, outcome);
            return outcome.error;
        }
        let buffer = pml.buffers.of(call, true);
        let len = buffer.len();
        match start(pml, call, mode, buffer, request.token()) {
            Started::Finished(status) => {
                (pml.requests).complete(request, outcome(status, pml.runtime.failures()))
            }
            Started::Pending(send) => {
                request.note_send(send);
                pml.worker.send_in_background(len);
            }
        }
    }
    SUCCESS
}

/// As [`start_request`], for a persistent request, whose send may need no operation.
#[inline(always)]
pub unsafe fn restart_request(pml: &Pml, request: PmlRequest, call: &Call, mode: Mode) -> c_int {
    // SAFETY: the module's condition.
    unsafe {
        if let Some(size) = call.datatype.basic_size()
            && at_once(pml, call, mode, Worker::try_send)
        {
            let (envelope, len) = (Group::of(call.comm).envelope(call.tag), size * call.count);
            (pml.requests).complete(request, described(Message { envelope, len }, SUCCESS));
            return SUCCESS;
        }
        start_request(pml, request, call, mode)
    }
}
