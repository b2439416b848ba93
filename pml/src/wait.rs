//! Waiting: for the operation of a blocking call, and for requests.

use std::ffi::c_int;

use rucx::raw::{Status, Token, Waiter};
use rucx_ompi::faults::{ERR_PROC_FAILED, ERR_REVOKED};
use rucx_ompi::pml::{ERR_IN_STATUS, SUCCESS};
use rucx_ompi::request::{self, Outcome, RawStatus, Request};
use rucx_runtime::mpi::{Awaited, Needs};

use crate::faults::is_interrupted;
use crate::instance::Pml;
use crate::request::PmlRequest;
use crate::status::outcome;

const ROUNDS_PER_FAILURE_SCAN: usize = 64;
/// The rest of a list that is no longer holds no run of messages.
const FEW_REQUESTS: usize = 12;

/// Makes progress until `result` has one, and completes requests by the pool's shortcut.
#[inline(always)]
pub fn until<'a, R>(
    pml: &'a Pml,
    needs: Needs,
    awaited: impl Fn() -> Awaited<'a>,
    result: impl FnMut() -> Option<R>,
) -> R {
    (pml.runtime).wait_in_mpi(&pml.requests, needs, awaited, result)
}

/// Makes a wait poll before it first asks for `result`. Otherwise a failure could interrupt each retry
/// of the wait while the message that would end it lies unread.
#[inline(always)]
pub fn after_a_poll<R>(mut result: impl FnMut() -> Option<R>) -> impl FnMut() -> Option<R> {
    let mut has_polled = false;
    #[inline(always)]
    move || match std::mem::replace(&mut has_polled, true) {
        true => result(),
        false => None,
    }
}

/// Waits for the operation that has the waiter's token.
#[inline(always)]
pub fn for_waiter(pml: &Pml, waiter: &Waiter, token: Token) -> Outcome {
    let awaited = move || Awaited::Operation(token);
    let status = until(pml, Needs::Engine, awaited, || waiter.take());
    outcome(status, pml.runtime.failures())
}

/// Runs an operation to its end. `start` gives it the token, and returns its status if it has
/// ended at once.
///
/// # Safety
/// `start` gives the token to nothing else.
#[inline(always)]
pub unsafe fn for_operation(pml: &Pml, start: impl FnOnce(Token) -> Option<Status>) -> Outcome {
    let waiter = Waiter::new();
    // SAFETY: as the caller promises, and this returns only once the operation has ended.
    let token = unsafe { waiter.token() };
    match start(token) {
        Some(status) => outcome(status, pml.runtime.failures()),
        None => for_waiter(pml, &waiter, token),
    }
}

#[inline(always)]
fn needs_of(request: Request) -> Needs {
    match request.is_rucx() {
        true => Needs::Engine,
        false => Needs::OpenMpi,
    }
}

/// Who must act before a wait for all of `requests` ends. `None` if it would end at once.
#[inline(always)]
pub fn needs_of_all(requests: &[Request]) -> Option<Needs> {
    let pending = requests.iter().filter(|request| request.is_pending());
    pending.map(|&request| needs_of(request)).max()
}

/// As [`needs_of_all`], for a wait for any.
#[inline(always)]
pub fn needs_of_any(requests: &[Request]) -> Option<Needs> {
    let mut needs = None;
    for &request in requests.iter().filter(|request| request.is_active()) {
        if request.is_complete() {
            return None;
        }
        needs = needs.max(Some(needs_of(request)));
    }
    needs
}

/// Polls once if the wait for `requests` that `needs` tells of would block, and returns whether it now would not.
#[inline(always)]
pub fn is_over_after_a_poll(
    pml: &Pml,
    requests: &[Request],
    needs: impl Fn(&[Request]) -> Option<Needs>,
) -> bool {
    let is_over = || needs(requests).is_none().then_some(());
    let poll =
        |needs| (pml.runtime).poll_in_mpi(&pml.requests, needs, || awaited(requests), is_over);
    needs(requests).is_none_or(|needs| poll(needs).is_some())
}

fn token_of(request: Request) -> Option<Token> {
    // SAFETY: every PML request in the process is ours.
    (request.is_pml()).then(|| unsafe { PmlRequest::from_handle(request) }.token())
}

#[inline(always)]
fn awaited<'a>(requests: &'a [Request]) -> Awaited<'a> {
    Awaited::Requests(requests, token_of)
}

/// Returns when a pending request has ended, or a failure has interrupted the wait.
#[inline(always)]
pub fn for_pending(pml: &Pml, request: &Request) {
    let (listed, request) = (std::slice::from_ref(request), *request);
    let has_ended = || (is_interrupted(pml, request) || !request.is_pending()).then_some(());
    until(
        pml,
        needs_of(request),
        || awaited(listed),
        after_a_poll(has_ended),
    );
}

/// Returns when one of the active requests has ended, or if none is active. The result is the
/// index of a request for which a failure has interrupted the wait.
pub fn for_any(pml: &Pml, requests: &[Request]) -> Option<usize> {
    let interrupted = || {
        pml.tolerance?;
        (requests.iter()).position(|&request| is_interrupted(pml, request))
    };
    if let Some(needs) = needs_of_any(requests) {
        let is_over =
            || (interrupted().is_some() || needs_of_any(requests).is_none()).then_some(());
        let awaited = || Awaited::AnyRequest(requests, token_of);
        until(pml, needs, awaited, after_a_poll(is_over));
    }
    interrupted()
}

/// The whole of a wait for all. It stops waiting when one fails, since the others may then
/// never end. Open MPI's own function is not used: given a request that has already failed,
/// it spins for ever under MPI_THREAD_MULTIPLE, and it overlooks a failed persistent request.
///
/// # Safety
/// `statuses` is null or has an element for each request.
pub unsafe fn for_all(pml: &Pml, requests: &mut [Request], statuses: *mut RawStatus) -> c_int {
    let (mut index, mut result) = (0, SUCCESS);
    loop {
        // SAFETY: as the caller promises.
        index = unsafe { pml.requests.reap(requests, statuses, index) };
        let Some(&next) = requests.get(index) else {
            return result;
        };
        let is_interrupted = is_interrupted(pml, next);
        let is_pending = next.is_pending();
        if is_pending && !is_interrupted && result == SUCCESS {
            if index > 0 && requests.len() - index > FEW_REQUESTS {
                pml.worker.give_writer_a_start();
            }
            if for_first(pml, &requests[index..]) {
                continue;
            }
        }
        // SAFETY: as the caller promises.
        let code =
            unsafe { request::finish_listed(&mut requests[index], statuses, index, is_pending) };
        result = match (code, result) {
            // Open MPI's collectives pass this on, and have no statuses to look into.
            (ERR_PROC_FAILED | ERR_REVOKED, _) if statuses.is_null() => code,
            (SUCCESS, _) | (_, ERR_PROC_FAILED | ERR_REVOKED) => result,
            _ => ERR_IN_STATUS,
        };
        index += 1;
    }
}

/// Returns true when the first request has ended or is interrupted, or false when another has failed. Failures
/// are rare and need no haste, so the others are looked at only now and then.
#[inline(always)]
fn for_first(pml: &Pml, requests: &[Request]) -> bool {
    let has_failed = |request: &Request| {
        is_interrupted(pml, *request)
            || request.is_active() && request.error().is_some_and(|code| code != SUCCESS)
    };
    let (first, mut rounds) = (requests[0], 0);
    let result = || {
        if is_interrupted(pml, first) || first.is_complete() {
            return Some(true);
        }
        rounds += 1;
        if rounds < ROUNDS_PER_FAILURE_SCAN.max(requests.len() / ROUNDS_PER_FAILURE_SCAN) {
            return None;
        }
        rounds = 0;
        requests.iter().any(has_failed).then_some(false)
    };
    until(pml, needs_of(first), || awaited(requests), result)
}
