//! The entry points of accumulates. Each has a shortcut for predefined types, once its target has been admitted.

use std::ffi::c_int;

use rucx::raw::window::{Action, Source};
use rucx::raw::{Block, BlockMut};
use rucx_ompi::Datatype;
use rucx_ompi::osc::{ERR_TYPE, Win};
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::reduction::Op;
use rucx_ompi::request::Request;

use crate::access::Order;
use crate::fault::Fault;
use crate::operands::{Local, Remote};
use crate::statistics::Routine;
use crate::updates;
use crate::window::Window;

use super::general::{general, plain};

/// The longest element that is compared and swapped.
const WIDEST: usize = 16;

pub unsafe extern "C" fn raccumulate(
    origin: *const u8,
    count: c_int,
    datatype: Datatype,
    rank: c_int,
    at: isize,
    target_count: c_int,
    target_type: Datatype,
    op: Op,
    win: Win,
    request: *mut Request,
) -> c_int {
    let (local, target) = (
        Local::new(origin, count, datatype),
        Remote::new(rank, at, target_count, target_type),
    );
    // SAFETY: Open MPI's contract, and MPI's rules for the buffer.
    unsafe {
        let window = Window::of(win);
        if let Some(bytes) = plain(window, local, target).filter(|_| request.is_null())
            && let Some(effect) = updates::recent(op, datatype).filter(|effect| effect.writes)
        {
            if let Some((extent, control)) = bytes.extent().zip(bytes.reach.control) {
                extent.accumulate(
                    control,
                    effect.update,
                    Block::new(origin, bytes.len).into(),
                    None,
                );
                window.note_store();
                window.count(Routine::Accumulate, true, bytes.len);
                return SUCCESS;
            } else if bytes.is_short_and_far() {
                return window.code_of(window.write_short(
                    bytes,
                    Some(effect.update),
                    Block::new(origin, bytes.len),
                ));
            }
        }
        general(
            window,
            Routine::Accumulate,
            [Some(local), None],
            target,
            Some(op),
            request,
        )
    }
}

/// The shortcut of an accumulate that fetches.
///
/// # Safety
/// The program keeps MPI's rules for the buffers. The origin has the result's elements, unless the operation does nothing.
#[inline(always)]
unsafe fn try_fetch(
    window: &Window,
    routine: Routine,
    origin: *const u8,
    result: Local,
    target: Remote,
    op: Op,
) -> Option<c_int> {
    let (bytes, effect) = (
        plain(window, result, target)?,
        updates::recent(op, target.datatype)?,
    );
    // SAFETY: as the caller promises.
    let (operand, result) = unsafe {
        (
            Block::new(origin, if effect.writes { bytes.len } else { 0 }),
            BlockMut::new(result.buffer.cast_mut(), bytes.len),
        )
    };
    if let Some((extent, control)) = bytes.extent().zip(bytes.reach.control) {
        extent.accumulate(
            control,
            effect.update,
            Source::from(operand),
            Some(result.into()),
        );
        if effect.writes {
            window.note_store();
        }
        window.count(routine, true, bytes.len);
        return Some(SUCCESS);
    }
    let action = if effect.writes {
        Action::Fetch
    } else {
        Action::Read
    };
    (bytes.is_short_and_far()).then(|| {
        window.code_of(window.fetch_short(
            bytes,
            (routine, action),
            Some(effect.update),
            operand,
            result,
        ))
    })
}

pub unsafe extern "C" fn rget_accumulate(
    origin: *const u8,
    count: c_int,
    datatype: Datatype,
    result: *mut u8,
    result_count: c_int,
    result_type: Datatype,
    rank: c_int,
    at: isize,
    target_count: c_int,
    target_type: Datatype,
    op: Op,
    win: Win,
    request: *mut Request,
) -> c_int {
    let (local, result) = (
        Local::new(origin, count, datatype),
        Local::new(result, result_count, result_type),
    );
    let (target, routine) = (
        Remote::new(rank, at, target_count, target_type),
        Routine::GetAccumulate,
    );
    let is_alike = datatype == result_type && count == result_count || op.does_nothing();
    // SAFETY: Open MPI's contract, and MPI's rules for the buffers.
    unsafe {
        let window = Window::of(win);
        let code = (is_alike && request.is_null())
            .then(|| try_fetch(window, routine, origin, result, target, op));
        code.flatten().unwrap_or_else(|| {
            general(
                window,
                routine,
                [Some(local), Some(result)],
                target,
                Some(op),
                request,
            )
        })
    }
}

pub unsafe extern "C" fn fetch_and_op(
    origin: *const u8,
    result: *mut u8,
    datatype: Datatype,
    rank: c_int,
    at: isize,
    op: Op,
    win: Win,
) -> c_int {
    let (result, target, routine) = (
        Local::new(result, 1, datatype),
        Remote::new(rank, at, 1, datatype),
        Routine::FetchAndOp,
    );
    // SAFETY: Open MPI's contract, and MPI's rules for the buffers.
    unsafe {
        let window = Window::of(win);
        try_fetch(window, routine, origin, result, target, op).unwrap_or_else(|| {
            match datatype.basis() == Some(datatype) {
                true => general(
                    window,
                    routine,
                    [Some(Local::new(origin, 1, datatype)), Some(result)],
                    target,
                    Some(op),
                    std::ptr::null_mut(),
                ),
                false => window.code_of(Err(Fault::mistake(
                    ERR_TYPE,
                    "MPI_Fetch_and_op takes only a predefined type",
                ))),
            }
        })
    }
}

pub unsafe extern "C" fn compare_and_swap(
    new: *const u8,
    expected: *const u8,
    result: *mut u8,
    datatype: Datatype,
    rank: c_int,
    at: isize,
    win: Win,
) -> c_int {
    // SAFETY: Open MPI's contract, and MPI's rules for the buffers. So short an operand is used only within the call.
    unsafe {
        let window = Window::of(win);
        let swap = |len: usize| {
            let mut both = [0; 2 * WIDEST];
            let lend = |buffer, is_read| {
                Local::new(buffer, 1, datatype).lend(window.runtime(), window.group.comm(), is_read)
            };
            for (element, room) in [new, expected].into_iter().zip(both.chunks_mut(len)) {
                lend(element, true)?.pack_all(room);
            }
            let (operand, result) = (
                Block::new(both.as_ptr(), 2 * len).into(),
                Some(lend(result, false)?),
            );
            let order = Order {
                routine: Routine::CompareAndSwap,
                action: Action::CompareSwap,
                update: None,
                operand,
                result,
            };
            window
                .access(order, Remote::new(rank, at, 1, datatype), || None)
                .map(drop)
        };
        window.code_of(updates::swappable_len(datatype).and_then(swap))
    }
}
