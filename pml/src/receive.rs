//! Receives and probes.
//!
//! Every unsafe function here has one condition: the program keeps MPI's rules for the call's
//! buffer until the receive ends, and the datatype lives as long.

use std::ffi::c_int;

use rucx::raw::{BlockMut, Endpoint, Error, Pattern, Status, Token, Waiter, Worker};
use rucx_ompi::Comm;
use rucx_ompi::pml::{ANY_SOURCE, ANY_TAG, Call, SUCCESS};
use rucx_ompi::request::{Outcome, Request};
use rucx_runtime::Group;
use rucx_runtime::mpi::{Awaited, Needs, buffer};

use crate::instance::{Pml, pml};
use crate::request::PmlRequest;
use crate::status::{blank, described, outcome};
use crate::{faults, wait};

/// What a receive or probe accepts, and the peer that it names.
type Wanted = (Pattern, Option<Endpoint>);

/// `None` if the peer is new.
#[inline(always)]
fn wanted_if_known(group: &Group, source: c_int, tag: c_int) -> Option<Wanted> {
    let from = match source {
        ANY_SOURCE => None,
        rank => Some(group.known_endpoint(rank as usize)?),
    };
    let (source, tag) = (from.map(|_| source as u32), (tag != ANY_TAG).then_some(tag));
    Some((Pattern::new(group.context(), source, tag), from))
}

#[inline(always)]
fn wanted(pml: &Pml, group: &Group, source: c_int, tag: c_int) -> Result<Wanted, Box<Error>> {
    if source != ANY_SOURCE {
        group.endpoint(&pml.runtime, source as usize)?;
    }
    Ok(wanted_if_known(group, source, tag).expect("the peer is known"))
}

/// Open MPI's collectives have negative tags. They need the program's calls in any case, and so are not left
/// to the progress thread.
#[inline(always)]
fn is_programs(tag: c_int) -> bool {
    tag >= ANY_TAG
}

/// Starts a receive into a block of bytes by the shortest path, if everything is ready for that.
/// `handle` gets the request first, so that nothing remains to be done after a call.
#[inline(always)]
pub unsafe fn try_post(
    pml: &Pml,
    call: &Call,
    handle: impl FnOnce(Request<'static>),
) -> Option<c_int> {
    // Wildcards are left out only to keep this path short.
    if call.peer == ANY_SOURCE || call.tag == ANY_TAG {
        return None;
    }
    let group = Group::of(call.comm);
    // SAFETY: the module's condition.
    let block = unsafe { buffer::basic_mut(call) }?;
    if block.len() >= Worker::LEAST_AIDED {
        return None;
    }
    let (pattern, from) = wanted_if_known(group, call.peer, call.tag)?;
    let request = pml.requests.spare_for_receive(call, group)?;
    handle(request.handle());
    if pml
        .worker
        .try_post(pattern, from, block, request.token(), is_programs(call.tag))
    {
        return Some(SUCCESS);
    }
    let (context, from) = (pattern.context(), from.expect("the source is named"));
    Some(post(request, context, [call.peer, call.tag], from, block))
}

/// The rest of [`try_post`], mostly for a message that waits. Its arguments fit the registers.
#[inline(never)]
fn post(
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
            unsafe { (request.handle()).complete_quietly(source, tag, message.len, false) };
        debug_assert!(is_complete, "a new request has no callback or waiter");
    } else if is_programs(tag) {
        pml.worker.receive_in_background(Some(from), block.len());
    }
    SUCCESS
}

/// Calls `ended` if the receive ends at once. An outcome that was returned from two places
/// would be copied through memory, at a cost that shows.
#[inline(always)]
unsafe fn start<R>(
    pml: &Pml,
    call: &Call,
    group: &Group,
    token: Token,
    ended: impl Fn(Outcome) -> R,
) -> Option<R> {
    // SAFETY: the module's condition.
    unsafe {
        if let Some((pattern, from)) = wanted_if_known(group, call.peer, call.tag)
            && let Some(block) = buffer::basic_mut(call)
        {
            let message = pml.worker.receive_block(pattern, from, block, token)?;
            return Some(ended(described(message, SUCCESS)));
        }
        start_any(pml, *call, group, token).map(ended)
    }
}

#[inline(never)]
unsafe fn start_any(pml: &Pml, call: Call, group: &Group, token: Token) -> Option<Outcome> {
    let status = match wanted(pml, group, call.peer, call.tag) {
        Ok((pattern, from)) => {
            // SAFETY: the module's condition.
            let buffer = unsafe { pml.buffers.of(&call, false) };
            (pml.worker.receive(pattern, from, buffer, Some(token))).finished()?
        }
        Err(error) => Status::Failed(error),
    };
    Some(outcome(status, pml.runtime.failures()))
}

#[inline(always)]
pub unsafe fn blocking(pml: &Pml, call: &Call) -> Outcome {
    let group = Group::of(call.comm);
    let _holds = pml.requests.holds_while_blocked(call, group);
    let waiter = Waiter::new();
    // SAFETY: this returns only once the receive has ended.
    let token = unsafe { waiter.token() };
    // SAFETY: the module's condition.
    match unsafe { start(pml, call, group, token, |outcome| outcome) } {
        Some(outcome) => outcome,
        None if pml.tolerance.is_some() => {
            wait_for_verdict(pml, call.comm, [call.peer, call.tag], &waiter, token)
        }
        None => wait::for_waiter(pml, &waiter, token),
    }
}

/// Waits for a blocking receive, and cancels it once Open MPI finds that it cannot succeed.
#[cold]
#[inline(never)]
fn wait_for_verdict(
    pml: &Pml,
    comm: Comm,
    [source, tag]: [c_int; 2],
    waiter: &Waiter,
    token: Token,
) -> Outcome {
    let mut verdict = None;
    let result = wait::after_a_poll(|| {
        if verdict.is_none() && !waiter.is_done() {
            verdict = faults::verdict(pml, comm, source, tag);
            if verdict.is_some() {
                pml.worker.cancel_receive(token);
            }
        }
        waiter.take()
    });
    let status = wait::until(pml, Needs::Engine, || Awaited::Operation(token), result);
    match (status, verdict) {
        (Status::Cancelled, Some(error)) => blank(error, false),
        (status, _) => outcome(status, pml.runtime.failures()),
    }
}

#[inline(always)]
pub unsafe fn nonblocking(pml: &Pml, call: &Call) -> Request<'static> {
    let group = Group::of(call.comm);
    let request = pml.requests.active(call, group, false);
    // SAFETY: the module's condition; the request holds the datatype.
    unsafe { start_request(pml, request, call, group) };
    request.handle()
}

/// Starts the receive of an active request.
#[inline(always)]
pub unsafe fn start_request(pml: &Pml, request: PmlRequest, call: &Call, group: &Group) {
    // Once the receive has started, another thread may end it and free the handles.
    let room = call.count * call.datatype.size();
    let from = (call.peer != ANY_SOURCE).then(|| group.known_endpoint(call.peer as usize));
    // SAFETY: the module's condition.
    let ended = unsafe {
        start(
            pml,
            call,
            group,
            request.token(),
            #[inline(always)]
            |outcome| pml.requests.complete(request, outcome),
        )
    };
    if ended.is_none() && is_programs(call.tag) {
        pml.worker.receive_in_background(from.flatten(), room);
    }
}

/// One of the engine's two probes.
pub type Probe<T> = fn(&Worker, Pattern, Option<Endpoint>) -> Result<Option<T>, Error>;

/// Probes, and if `blocks`, until there is a message. The error is MPI's code.
#[inline(always)]
pub fn probe<T>(
    pml: &Pml,
    probe: Probe<T>,
    [source, tag]: [c_int; 2],
    comm: Comm,
    blocks: bool,
) -> Result<Option<T>, c_int> {
    let (group, failures) = (Group::of(comm), pml.runtime.failures());
    let _hold = pml.worker.has_threads().then(|| group.hold());
    let (pattern, from) =
        wanted(pml, group, source, tag).map_err(|error| failures.error_code(&error))?;
    let attempt = || match probe(&pml.worker, pattern, from) {
        Ok(None) => faults::verdict(pml, comm, source, tag).map(Err),
        Ok(Some(found)) => Some(Ok(found)),
        Err(error) => Some(Err(failures.error_code(&error))),
    };
    let awaited = || Awaited::Message(comm, pattern);
    if blocks {
        return wait::until(pml, Needs::Engine, awaited, attempt).map(Some);
    }
    // Failures are found in Open MPI's turns.
    let needs = pml.tolerance.map_or(Needs::Engine, |_| Needs::OpenMpi);
    let found = attempt().or_else(|| {
        pml.runtime
            .poll_in_mpi(&pml.requests, needs, awaited, attempt)
    });
    found.transpose()
}
