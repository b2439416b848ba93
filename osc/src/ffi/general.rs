//! What the entry points of all accesses share: the test for a shortcut, and the way for any types.

use std::ffi::c_int;

use rucx::raw::Buffer;
use rucx::raw::window::Action;
use rucx_ompi::osc::ERR_OP;
use rucx_ompi::reduction::Op;
use rucx_ompi::request::Request;

use crate::access::{Order, Plain};
use crate::fault::{Fault, Outcome};
use crate::operands::{Local, Remote};
use crate::request::WindowRequest;
use crate::statistics::Routine;
use crate::updates;
use crate::window::Window;

/// The target's bytes, if the shortcut can serve it and `local` has just the same elements.
#[inline(always)]
pub fn plain<'a>(window: &'a Window, local: Local, target: Remote) -> Option<Plain<'a>> {
    (local.datatype == target.datatype && local.count == target.count)
        .then(|| window.plain(target))?
}

/// The long way, for any types. `request` is null for a plain form.
///
/// # Safety
/// The program keeps MPI's rules for the buffers, and `request` is null or writable.
#[inline(never)]
pub unsafe fn general(
    window: &Window,
    routine: Routine,
    [origin, result]: [Option<Local>; 2],
    target: Remote,
    op: Option<Op>,
    request: *mut Request,
) -> c_int {
    let mut made = None;
    // SAFETY: as the caller promises. A request that no access has taken is destroyed.
    unsafe {
        let token =
            || (!request.is_null()).then(|| made.insert(WindowRequest::new(window)).token());
        let started = order(window, routine, [origin, result], target, op)
            .and_then(|order| window.access(order, target, token));
        let pending = made.take_if(|_| matches!(started, Ok(true)));
        made.into_iter().for_each(|unused| unused.destroy());
        if !request.is_null() && started.is_ok() {
            *request = pending.map_or(Request::empty(), WindowRequest::handle);
        }
        window.code_of(started.map(drop))
    }
}

/// # Safety
/// The program keeps MPI's rules for the buffers.
#[inline(always)]
unsafe fn order(
    window: &Window,
    routine: Routine,
    [origin, result]: [Option<Local>; 2],
    target: Remote,
    op: Option<Op>,
) -> Outcome<Order> {
    let typed = |local: Option<Local<'_>>| {
        local.is_some_and(|local| local.count > 0 && local.datatype.size() > 0)
    };
    let others = [
        origin.filter(|_| typed(origin)).map(|it| it.datatype),
        result.filter(|_| typed(result)).map(|it| it.datatype),
    ];
    let effect = op
        .map(|op| updates::of(op, target.datatype, others))
        .transpose()?;
    let action = match (effect.map(|effect| effect.writes), result) {
        (None, None) => Action::Put,
        (None, Some(_)) => Action::Get,
        (Some(false), None) => {
            return Err(Fault::mistake(
                ERR_OP,
                "MPI_NO_OP needs a call that fetches",
            ));
        }
        (Some(false), Some(_)) => Action::Read,
        (Some(true), None) => Action::Accumulate,
        (Some(true), Some(_)) => Action::Fetch,
    };
    let lend = |local: Option<Local>, is_read| {
        local
            // SAFETY: as the caller promises.
            .map(|local| unsafe { local.lend(window.runtime(), window.group.comm(), is_read) })
            .transpose()
    };
    let operand =
        lend(origin.filter(|_| action != Action::Read), true)?.unwrap_or_else(Buffer::empty);
    Ok(Order {
        routine,
        action,
        update: effect.map(|effect| effect.update),
        operand,
        result: lend(result, false)?,
    })
}
