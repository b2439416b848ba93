//! Receives and probes.
//!
//! Every unsafe function here has one condition: the program keeps MPI's rules for the call's
//! buffer until the receive ends, and the datatype lives as long.

use std::ffi::c_int;

use rucx::raw::{BlockMut, Endpoint, Error, Matched, Message, Pattern, Status, Token, Worker};
use rucx_ompi::pml::{ANY_SOURCE, ANY_TAG, Call, SUCCESS};
use rucx_ompi::request::{Outcome, Request};
use rucx_ompi::{Comm, CommHold, Datatype, process};

use crate::blocking::Needs;
use crate::comm::CommState;
use crate::completion::{Mailbox, described};
use crate::request::PmlRequest;
use crate::stall::Awaited;
use crate::{Pml, buffer, pml};

/// What an `MPI_Message` carries.
pub struct Reservation {
    matched: Matched,
    comm: CommHold,
}

impl Reservation {
    pub fn new(matched: Matched, comm: Comm) -> Self {
        let comm = comm.hold();
        Self { matched, comm }
    }

    fn call<'a>(&'a self, buffer: *mut u8, count: usize, datatype: Datatype<'a>) -> Call<'a> {
        let Message { envelope, .. } = self.matched.message;
        let (peer, tag) = (envelope.source as c_int, envelope.tag);
        Call::new(buffer, count, datatype, peer, tag, self.comm.comm())
    }
}

/// One of the engine's two probes.
pub type Look<T> = fn(&Worker, Pattern, Option<Endpoint>) -> Result<Option<T>, Error>;

impl Pml {
    /// Starts a receive into a block of bytes by the shortest path, if everything is ready for that.
    /// `handle` gets the request first, so that nothing remains to be done after a call.
    #[inline(always)]
    pub unsafe fn try_irecv(
        &self,
        call: &Call,
        handle: impl FnOnce(Request<'static>),
    ) -> Option<c_int> {
        // Wildcards are left out only to keep this path short.
        if call.peer == ANY_SOURCE || call.tag == ANY_TAG {
            return None;
        }
        let state = CommState::of(call.comm);
        // SAFETY: the module's condition.
        let block = unsafe { buffer::basic_mut(call) }?;
        let (pattern, from) = state.known_pattern(call.peer, call.tag)?;
        let request = self.spare_request(call, state)?;
        handle(request.host());
        if self.worker.try_post(pattern, from, block, request.token()) {
            return Some(SUCCESS);
        }
        let from = from.expect("the source is named");
        let source_and_tag = [call.peer, call.tag];
        Some(receive_exactly(
            request,
            pattern.context(),
            source_and_tag,
            from,
            block,
        ))
    }

    /// Calls `ended` if the receive ends at once. An outcome that was returned from two places
    /// would be copied through memory, at a cost that shows.
    #[inline(always)]
    unsafe fn start_receive<R>(
        &self,
        call: &Call,
        state: &CommState,
        token: Token,
        ended: impl Fn(Outcome) -> R,
    ) -> Option<R> {
        // SAFETY: the module's condition.
        unsafe {
            if let Some((pattern, from)) = state.known_pattern(call.peer, call.tag)
                && let Some(block) = buffer::basic_mut(call)
            {
                let message = self.worker.receive_block(pattern, from, block, token)?;
                return Some(ended(described(message, SUCCESS)));
            }
            self.start_any_receive(*call, state, token).map(ended)
        }
    }

    #[inline(never)]
    unsafe fn start_any_receive(
        &self,
        call: Call,
        state: &CommState,
        token: Token,
    ) -> Option<Outcome> {
        let (pattern, from) = match self.pattern(state, call.peer, call.tag) {
            Ok(wanted) => wanted,
            Err(error) => return Some(self.outcome(Status::Failed(error))),
        };
        // SAFETY: the module's condition.
        let buffer = unsafe { self.buffer(&call, false) };
        self.outcome_if_ended(self.worker.receive(pattern, from, buffer, Some(token)))
    }

    #[inline(always)]
    pub unsafe fn recv(&self, call: &Call) -> Outcome {
        let state = CommState::of(call.comm);
        let _holds = self.holds_while_blocked(call, state);
        let mailbox = Mailbox::new();
        let token = mailbox.token();
        // SAFETY: the module's condition.
        match unsafe { self.start_receive(call, state, token, |outcome| outcome) } {
            Some(outcome) => outcome,
            None if self.tolerance.is_some() => {
                self.await_verdict(call.comm, call.peer, call.tag, &mailbox)
            }
            None => self.await_mail(&mailbox),
        }
    }

    #[inline(always)]
    pub unsafe fn irecv(&self, call: &Call) -> Request<'static> {
        let state = CommState::of(call.comm);
        let request = self.new_request(call, state, false);
        // SAFETY: the module's condition; the request holds the datatype.
        unsafe { self.restart_receive(request, call, state) };
        request.host()
    }

    /// Starts the receive of an active request.
    #[inline(always)]
    pub unsafe fn restart_receive(&self, request: PmlRequest, call: &Call, state: &CommState) {
        // SAFETY: the module's condition.
        unsafe {
            self.start_receive(
                call,
                state,
                request.token(),
                #[inline(always)]
                |outcome| self.complete(request, outcome),
            )
        };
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
            self.outcome_if_ended(self.worker.receive_matched(
                reserved.matched,
                buffer,
                Some(token),
            ))
        })
    }

    pub unsafe fn imrecv(
        &self,
        reserved: Reservation,
        buffer: *mut u8,
        count: usize,
        datatype: Datatype,
    ) -> Request<'static> {
        let call = reserved.call(buffer, count, datatype);
        let request = self.new_request(&call, CommState::of(call.comm), false);
        // SAFETY: the module's condition; the request holds the datatype.
        let buffer = unsafe { self.buffer(&call, false) };
        let token = Some(request.token());
        let started = self.worker.receive_matched(reserved.matched, buffer, token);
        if let Some(outcome) = self.outcome_if_ended(started) {
            self.complete(request, outcome);
        }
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
            .map_err(|error| self.explain(&error))?;
        let attempt = || match look(&self.worker, pattern, from) {
            Ok(None) => self.verdict(comm, source, tag).map(Err),
            Ok(Some(found)) => Some(Ok(found)),
            Err(error) => Some(Err(self.explain(&error))),
        };
        let found = attempt().or_else(|| {
            if blocks {
                let awaited = || Awaited::Message(comm, pattern);
                return Some(self.block_on(Needs::Engine, awaited, attempt));
            }
            process::progress();
            attempt()
        });
        found.transpose()
    }
}

/// The rest of [`Pml::try_irecv`], mostly for a message that waits. Its arguments fit the registers.
#[inline(never)]
fn receive_exactly(
    request: PmlRequest,
    context: u64,
    [source, tag]: [c_int; 2],
    from: Endpoint,
    block: BlockMut,
) -> c_int {
    let (pml, pattern) = (pml(), Pattern::new(context, Some(source as u32), Some(tag)));
    if let Some(message) = (pml.worker).receive_block(pattern, Some(from), block, request.token()) {
        // Nobody has seen the request, so no other thread can be waiting for it.
        // SAFETY: the engine has not kept the token.
        let is_complete =
            unsafe { (request.host()).complete_quietly(source, tag, message.len, false) };
        debug_assert!(is_complete, "a new request has no callback or waiter");
    }
    SUCCESS
}
