//! The entry points of accesses. Each has a shortcut for predefined types, once its target has been admitted.

use std::ffi::c_int;

use rucx::raw::window::{Action, Extent, Source, Update};
use rucx::raw::{Block, BlockMut, Buffer};
use rucx_ompi::Datatype;
use rucx_ompi::osc::{ERR_OP, ERR_TYPE, Win};
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::reduction::Op;
use rucx_ompi::request::Request;

use crate::access::{Order, Plain};
use crate::fault::{Fault, Outcome};
use crate::operands::{Local, Remote};
use crate::request::WindowRequest;
use crate::statistics::Routine;
use crate::updates;
use crate::window::Window;

/// The longest element that is compared and swapped.
const WIDEST: usize = 16;
const WORD: usize = size_of::<u64>();

/// The target's bytes, if the shortcut can serve it and `local` has just the same elements.
#[inline(always)]
fn plain<'a>(window: &'a Window, local: Local, target: Remote) -> Option<Plain<'a>> {
    (local.datatype == target.datatype && local.count == target.count)
        .then(|| window.plain(target))?
}

/// As [`plain`], if that is one mapped word and need not be counted.
#[inline(always)]
fn word<'a>(window: &'a Window, local: Local, target: Remote) -> Option<Extent<'a>> {
    let bytes = plain(window, local, target).filter(|bytes| bytes.len == WORD && !window.counts_accesses)?;
    Plain { len: WORD, ..bytes }.extent()
}

/// The long way, for any types. `request` is null for a plain form.
///
/// # Safety
/// The program keeps MPI's rules for the buffers, and `request` is null or writable.
#[inline(never)]
unsafe fn general(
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
    let typed = |local: Option<Local<'_>>| local.is_some_and(|local| local.count > 0 && local.datatype.size() > 0);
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
    // SAFETY: as the caller promises.
    let lend = |local: Option<Local>, is_read| {
        local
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

/// # Safety
/// The program keeps MPI's rules for the bytes.
#[inline(never)]
unsafe fn write_short(
    window: &Window,
    bytes: Plain,
    update: Option<Update>,
    origin: *const u8,
) -> c_int {
    // SAFETY: as the caller promises.
    window.code_of(window.write_short(
        bytes,
        update,
        unsafe { Block::new(origin, bytes.len) }.into(),
    ))
}

/// It serves a mapped word itself, with no stack frame, and otherwise only jumps.
pub unsafe extern "C" fn put(origin: *const u8, count: c_int, datatype: Datatype, rank: c_int, at: isize, target_count: c_int, target_type: Datatype, win: Win) -> c_int {
    let (local, target) = (Local::new(origin, count, datatype), Remote::new(rank, at, target_count, target_type));
    // SAFETY: Open MPI's contract, and MPI's rules for the buffer.
    unsafe {
        let window = Window::of(win);
        match word(window, local, target) {
            Some(word) => word.fill(Block::new(origin, WORD).into()),
            None => return put_any(origin, count, datatype, rank, at, target_count, target_type, win),
        }
        window.note_store();
        SUCCESS
    }
}

#[inline(never)]
unsafe extern "C" fn put_any(
    origin: *const u8,
    count: c_int,
    datatype: Datatype,
    rank: c_int,
    at: isize,
    target_count: c_int,
    target_type: Datatype,
    win: Win,
) -> c_int {
    let (local, target) = (
        Local::new(origin, count, datatype),
        Remote::new(rank, at, target_count, target_type),
    );
    // SAFETY: Open MPI's contract, and MPI's rules for the buffer.
    unsafe {
        let window = Window::of(win);
        if let Some(bytes) = plain(window, local, target) {
            if let Some(extent) = bytes.extent() {
                extent.fill(Block::new(origin, bytes.len).into());
                window.note_store();
                window.count(Routine::Put, true, bytes.len);
                return SUCCESS;
            } else if bytes.is_short_and_far() {
                return write_short(window, bytes, None, origin);
            }
        }
        rput(
            origin,
            count,
            datatype,
            rank,
            at,
            target_count,
            target_type,
            win,
            std::ptr::null_mut(),
        )
    }
}

#[inline(never)]
pub unsafe extern "C" fn rput(
    origin: *const u8,
    count: c_int,
    datatype: Datatype,
    rank: c_int,
    at: isize,
    target_count: c_int,
    target_type: Datatype,
    win: Win,
    request: *mut Request,
) -> c_int {
    let (local, target) = (
        Local::new(origin, count, datatype),
        Remote::new(rank, at, target_count, target_type),
    );
    // SAFETY: Open MPI's contract, and MPI's rules for the buffer.
    unsafe {
        general(
            Window::of(win),
            Routine::Put,
            [Some(local), None],
            target,
            None,
            request,
        )
    }
}

/// # Safety
/// The program keeps MPI's rules for the bytes.
#[inline(never)]
unsafe fn get_short(window: &Window, bytes: Plain, result: *mut u8) -> c_int {
    // SAFETY: as the caller promises.
    let result = unsafe { BlockMut::new(result, bytes.len) };
    window.code_of(window.fetch_short(
        bytes,
        (Routine::Get, Action::Get),
        None,
        Buffer::empty(),
        result,
    ))
}

/// As [`put`].
pub unsafe extern "C" fn get(result: *mut u8, count: c_int, datatype: Datatype, rank: c_int, at: isize, target_count: c_int, target_type: Datatype, win: Win) -> c_int {
    let (local, target) = (Local::new(result, count, datatype), Remote::new(rank, at, target_count, target_type));
    // SAFETY: Open MPI's contract, and MPI's rules for the buffer.
    unsafe {
        match word(Window::of(win), local, target) {
            Some(word) => Extent::from(BlockMut::new(result, WORD)).fill(word.source()),
            None => return get_any(result, count, datatype, rank, at, target_count, target_type, win),
        }
        SUCCESS
    }
}

#[inline(never)]
unsafe extern "C" fn get_any(
    result: *mut u8,
    count: c_int,
    datatype: Datatype,
    rank: c_int,
    at: isize,
    target_count: c_int,
    target_type: Datatype,
    win: Win,
) -> c_int {
    let (local, target) = (
        Local::new(result, count, datatype),
        Remote::new(rank, at, target_count, target_type),
    );
    // SAFETY: Open MPI's contract, and MPI's rules for the buffer.
    unsafe {
        let window = Window::of(win);
        if let Some(bytes) = plain(window, local, target) {
            if let Some(extent) = bytes.extent() {
                Extent::from(BlockMut::new(result, bytes.len))
                    .fill(extent.source());
                window.count(Routine::Get, true, bytes.len);
                return SUCCESS;
            } else if bytes.is_short_and_far() {
                return get_short(window, bytes, result);
            }
        }
        rget(
            result,
            count,
            datatype,
            rank,
            at,
            target_count,
            target_type,
            win,
            std::ptr::null_mut(),
        )
    }
}

#[inline(never)]
pub unsafe extern "C" fn rget(
    result: *mut u8,
    count: c_int,
    datatype: Datatype,
    rank: c_int,
    at: isize,
    target_count: c_int,
    target_type: Datatype,
    win: Win,
    request: *mut Request,
) -> c_int {
    let (local, target) = (
        Local::new(result, count, datatype),
        Remote::new(rank, at, target_count, target_type),
    );
    // SAFETY: Open MPI's contract, and MPI's rules for the buffer.
    unsafe {
        general(
            Window::of(win),
            Routine::Get,
            [None, Some(local)],
            target,
            None,
            request,
        )
    }
}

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
                window.note_update();
                window.count(Routine::Accumulate, true, bytes.len);
                return SUCCESS;
            } else if bytes.is_short_and_far() {
                return write_short(window, bytes, Some(effect.update), origin);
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
        window.note_update();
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
            operand.into(),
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
