//! Messages that a probe has taken out of matching, and the `MPI_Message` handles that carry them.
//!
//! The unsafe methods have the condition of any [receive](crate::receive).

use std::ffi::c_int;

use rucx::raw::{Matched, Message};
use rucx_ompi::pml::{self as ompi, Call, MessageSlot, RawMessage, SUCCESS};
use rucx_ompi::request::{Outcome, Request};
use rucx_ompi::{Comm, CommHold, Datatype};
use rucx_runtime::Group;
use rucx_runtime::mpi::buffer;

use crate::instance::Pml;
use crate::status::described;
use crate::wait;

/// The handle keeps a hold on the communicator, for [`MatchedMessage::take`].
#[inline(always)]
pub fn into_handle(pml: &Pml, matched: Matched, comm: Comm) -> (*mut RawMessage, Message) {
    let message @ Message { envelope, len } = pml.worker.message_of(&matched);
    std::mem::forget(Group::of(comm).hold());
    // SAFETY: the communicator is permanent or held.
    let handle = unsafe { ompi::new_message(comm, envelope.source, len, matched.into_bits()) };
    (handle, message)
}

pub struct MatchedMessage {
    matched: Matched,
    comm: Comm<'static>,
    _hold: Option<CommHold>,
}

impl MatchedMessage {
    /// # Safety
    /// The slot holds a result of [`into_handle`].
    #[inline(always)]
    pub unsafe fn take(slot: MessageSlot) -> Self {
        // SAFETY: as the caller promises, and that has forgotten a hold unless the group needs none.
        unsafe {
            let (comm, bits) = ompi::take_message(slot);
            Self {
                matched: Matched::from_bits(bits),
                comm,
                _hold: (!Group::of(comm).is_permanent()).then(|| comm.resume_hold()),
            }
        }
    }

    /// Receives it, and waits for the end.
    #[inline(always)]
    pub unsafe fn receive(
        mut self,
        pml: &Pml,
        buffer: *mut u8,
        count: usize,
        datatype: Datatype,
    ) -> Outcome {
        // Nothing reads the peer or the tag of a blocking call here.
        let call = Call::new(buffer, count, datatype, 0, 0, self.comm);
        // SAFETY: the module's condition.
        if let Some(block) = unsafe { buffer::basic_mut(&call) } {
            match pml.worker.try_receive_matched(self.matched, block) {
                Ok(message) => return described(message, SUCCESS),
                Err(kept) => self.matched = kept,
            }
        }
        // SAFETY: the module's condition.
        unsafe { receive_any(pml, self.matched, call) }
    }

    pub unsafe fn start_receive(
        self,
        pml: &Pml,
        buffer: *mut u8,
        count: usize,
        datatype: Datatype,
    ) -> Request<'static> {
        let Message { envelope, len } = pml.worker.message_of(&self.matched);
        let call = Call::new(
            buffer,
            count,
            datatype,
            envelope.source as c_int,
            envelope.tag,
            self.comm,
        );
        let request = pml.requests.active(&call, Group::of(call.comm), false);
        // SAFETY: the module's condition; the request holds the datatype.
        let buffer = unsafe { pml.buffers.of(&call, false) };
        let started = (pml.worker).receive_matched(self.matched, buffer, Some(request.token()));
        match started.finished() {
            // SAFETY: the engine has not kept the token.
            Some(status) => unsafe { pml.requests.end(request, status) },
            None => pml.worker.receive_in_background(None, len),
        }
        request.handle()
    }
}

#[inline(never)]
unsafe fn receive_any(pml: &Pml, matched: Matched, call: Call) -> Outcome {
    let _holds = (pml.requests).holds_while_blocked(&call, Group::of(call.comm));
    // SAFETY: the module's condition, and only the receive gets the token.
    unsafe {
        let buffer = pml.buffers.of(&call, false);
        wait::for_operation(pml, |token| {
            (pml.worker.receive_matched(matched, buffer, Some(token))).finished()
        })
    }
}
