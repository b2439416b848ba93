//! Starting the operations that `Operation.java` lists.

use rucx::{Delivery, ErrorKind, Fill, Outcome, Request, Tag, Tags};

use crate::events::{End, Notice, Slot};
use crate::failure::{Failure, OK, Result};
use crate::leftovers::{Leftover, Probed};
use crate::memory::Span;
use crate::session::Session;
use crate::table::Handle;

const SEND_TAGGED: i32 = 0;
const RECEIVE_TAGGED: i32 = 1;
const RECEIVE_CLAIMED: i32 = 2;
const SEND_STREAM: i32 = 3;
const RECEIVE_STREAM: i32 = 4;
const FILL_FROM_STREAM: i32 = 5;
const SEND_ACTIVE: i32 = 6;
const SEND_ACTIVE_INLINE: i32 = 7;
const SEND_ACTIVE_ON_DEMAND: i32 = 8;
const FETCH: i32 = 9;
const PUT: i32 = 10;
const GET: i32 = 11;
const FLUSH_ACCESSES: i32 = 12;
const FLUSH: i32 = 13;
const CLOSE: i32 = 14;
const ABORT: i32 = 15;

/// `Operation.java` says what each kind makes of the rest.
pub struct Operation {
    pub kind: i32,
    pub slot: Slot,
    pub target: Handle,
    pub buffer: Span,
    pub first: i64,
    pub second: i64,
}

/// Returns the outcome of an operation that is done at once. Any other reports its end as an event,
/// unless its arguments are wrong.
///
/// # Safety
/// The header of an active message is valid during the call.
#[inline(always)]
pub unsafe fn start(session: &mut Session, operation: Operation) -> Result<Option<Outcome>> {
    let (slot, first) = (operation.slot, operation.first as u64);
    let request = match operation.kind {
        SEND_TAGGED => (session.connections.get(operation.target)?.endpoint)
            .start_send(Tag(first), operation.buffer),
        RECEIVE_TAGGED => {
            let mask = operation.second as u64;
            if !session.leftovers.is_empty()
                && let Some(leftover) = session.leftovers.take(first, mask)
            {
                return Ok(receive_leftover(session, slot, leftover, operation.buffer));
            }
            (session.worker).start_receive(None, Tags::masked(first, mask), operation.buffer)
        }
        RECEIVE_CLAIMED => match session.probed.take(operation.target)? {
            Probed::Claimed(claimed) => claimed.start_receive(operation.buffer),
            Probed::Left(leftover) => {
                return Ok(receive_leftover(session, slot, leftover, operation.buffer));
            }
        },
        FLUSH_ACCESSES.. => return start_without_buffer(session, operation),
        // SAFETY: as the caller promises.
        _ => unsafe { start_untagged(session, operation)? },
    };
    settle(session, slot, request, |session, request| {
        session.requests.watch(slot, request);
    })
}

/// # Safety
/// As for [`start`].
#[inline(never)]
unsafe fn start_untagged(session: &mut Session, operation: Operation) -> Result<Request<Span>> {
    let Operation {
        kind,
        target,
        buffer,
        first,
        second,
        ..
    } = operation;
    let connection = || session.connections.get(target);
    let region = || session.remote_regions.get(target);
    Ok(match kind {
        SEND_STREAM => connection()?.stream.start_send(buffer),
        RECEIVE_STREAM => connection()?.stream.start_receive(buffer, Fill::Any),
        FILL_FROM_STREAM => connection()?.stream.start_receive(buffer, Fill::All),
        SEND_ACTIVE | SEND_ACTIVE_INLINE | SEND_ACTIVE_ON_DEMAND => {
            let delivery = match kind {
                SEND_ACTIVE_INLINE => Delivery::Inline,
                SEND_ACTIVE_ON_DEMAND => Delivery::OnDemand,
                _ => Delivery::Auto,
            };
            // SAFETY: as the caller promises; the header is copied.
            let header = unsafe { Span::new(first, second >> u16::BITS) };
            let endpoint = &connection()?.endpoint;
            endpoint.start_send_active(second as u16, header.as_ref(), buffer, delivery)
        }
        FETCH => session.offers.take(target)?.fetch(buffer),
        PUT => region()?.start_put(first as usize, buffer),
        GET => region()?.start_get(first as usize, buffer),
        _ => return Err(Failure::invalid(format!("there is no operation {kind}"))),
    })
}

#[inline(never)]
fn start_without_buffer(session: &mut Session, operation: Operation) -> Result<Option<Outcome>> {
    let Operation {
        kind, slot, target, ..
    } = operation;
    let endpoint = || (session.connections.get(target)).map(|connection| &connection.endpoint);
    if matches!(kind, CLOSE | ABORT) {
        (session.leftovers).rescue(&session.worker, endpoint()?, &mut session.probed);
    }
    let request = match kind {
        FLUSH_ACCESSES => session.worker.flush(),
        FLUSH => endpoint()?.flush(),
        CLOSE => endpoint()?.close(),
        ABORT => endpoint()?.abort(),
        _ => return Err(Failure::invalid(format!("there is no operation {kind}"))),
    };
    // The operations that it waits for are then reported before it.
    session.requests.leave_all();
    settle(session, slot, request, |session, request| {
        session.requests.leave(slot, request);
    })
}

#[cold]
fn receive_leftover(
    session: &Session,
    slot: Slot,
    leftover: Leftover,
    buffer: Span,
) -> Option<Outcome> {
    let (outcome, end) = (leftover.outcome, leftover.receive(buffer));
    if end.status == OK {
        return Some(outcome);
    }
    fail_later(session, slot, end);
    None
}

/// The program has yet to hear of what went wrong, so it expects no exception.
#[cold]
fn fail_later(session: &Session, slot: Slot, end: End) {
    session.inbox.push(Notice::Ended(slot, end));
    session.worker.wake();
}

#[inline(always)]
fn settle<B: Send + 'static>(
    session: &mut Session,
    slot: Slot,
    request: Request<B>,
    keep: impl FnOnce(&mut Session, Request<B>),
) -> Result<Option<Outcome>> {
    match request.try_take() {
        Ok((Ok(outcome), _)) => return Ok(Some(outcome)),
        Ok((Err(error), _)) if error.kind() == ErrorKind::InvalidInput => return Err(error.into()),
        Ok((failed, _)) => fail_later(session, slot, failed.into()),
        Err(request) => keep(session, request),
    }
    Ok(None)
}
