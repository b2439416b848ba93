//! The entry points of puts and gets. Their shortcuts pass only words, so that no call needs a stack frame.

use std::ffi::c_int;

use rucx::raw::window::{Action, Extent};
use rucx::raw::{Block, BlockMut};
use rucx_ompi::Datatype;
use rucx_ompi::osc::Win;
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::request::Request;

use crate::access::Plain;
use crate::operands::{Local, Remote};
use crate::statistics::Routine;
use crate::window::Window;

use super::general::{general, plain};
use crate::peer::{Peer, Reach};

const WORD: usize = size_of::<u64>();

/// It serves a mapped word itself, and otherwise only jumps.
pub unsafe extern "C" fn put(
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
        match plain(window, local, target).map(|bytes| (bytes, bytes.extent())) {
            Some((bytes @ Plain { len: WORD, .. }, Some(_))) if !window.counts_accesses => {
                put_mapped(window, Plain { len: WORD, ..bytes }, origin)
            }
            Some((
                Plain {
                    peer,
                    reach,
                    offset,
                    len,
                },
                Some(_),
            )) => put_mapped_bytes(window, peer, reach, offset, len, origin),
            Some((bytes @ Plain { len: WORD, .. }, None)) if bytes.is_short_and_far() => {
                put_far::<true>(window, bytes.peer, bytes.reach, bytes.offset, WORD, origin)
            }
            Some((bytes, None)) if bytes.is_short_and_far() => put_far::<false>(
                window,
                bytes.peer,
                bytes.reach,
                bytes.offset,
                bytes.len,
                origin,
            ),
            _ => put_any(
                origin,
                count,
                datatype,
                rank,
                at,
                target_count,
                target_type,
                win,
            ),
        }
    }
}

/// # Safety
/// The program keeps MPI's rules for the buffer.
#[inline(always)]
unsafe fn put_mapped(window: &Window, bytes: Plain, origin: *const u8) -> c_int {
    let extent = bytes.extent().expect("the caller has found it");
    // SAFETY: as the caller promises.
    extent.fill(unsafe { Block::new(origin, bytes.len) }.into());
    window.note_store();
    SUCCESS
}

/// # Safety
/// As for [`put_mapped`].
#[inline(never)]
unsafe extern "C" fn put_mapped_bytes(
    window: &Window,
    peer: &Peer,
    reach: &Reach,
    offset: usize,
    len: usize,
    origin: *const u8,
) -> c_int {
    window.count(Routine::Put, true, len);
    // SAFETY: as the caller promises.
    unsafe {
        put_mapped(
            window,
            Plain {
                peer,
                reach,
                offset,
                len,
            },
            origin,
        )
    }
}

/// # Safety
/// As for [`put_mapped`].
#[inline(never)]
unsafe extern "C" fn put_far<const IS_WORD: bool>(
    window: &Window,
    peer: &Peer,
    reach: &Reach,
    offset: usize,
    len: usize,
    origin: *const u8,
) -> c_int {
    let len = if IS_WORD { WORD } else { len };
    let bytes = Plain {
        peer,
        reach,
        offset,
        len,
    };
    // SAFETY: as the caller promises.
    window.code_of(window.write_short(bytes, None, unsafe { Block::new(origin, len) }))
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
    // SAFETY: Open MPI's contract.
    unsafe {
        match Window::of(win).readmit(rank) {
            true => put(
                origin,
                count,
                datatype,
                rank,
                at,
                target_count,
                target_type,
                win,
            ),
            false => rput(
                origin,
                count,
                datatype,
                rank,
                at,
                target_count,
                target_type,
                win,
                std::ptr::null_mut(),
            ),
        }
    }
}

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

/// It serves a mapped word itself, and otherwise only jumps.
pub unsafe extern "C" fn get(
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
        match plain(window, local, target).map(|bytes| (bytes, bytes.extent())) {
            Some((bytes @ Plain { len: WORD, .. }, Some(_))) if !window.counts_accesses => {
                get_mapped(Plain { len: WORD, ..bytes }, result)
            }
            Some((
                Plain {
                    peer,
                    reach,
                    offset,
                    len,
                },
                Some(_),
            )) => get_mapped_bytes(window, peer, reach, offset, len, result),
            Some((bytes @ Plain { len: WORD, .. }, None)) if bytes.is_short_and_far() => {
                get_far::<true>(window, bytes.peer, bytes.reach, bytes.offset, WORD, result)
            }
            Some((bytes, None)) if bytes.is_short_and_far() => get_far::<false>(
                window,
                bytes.peer,
                bytes.reach,
                bytes.offset,
                bytes.len,
                result,
            ),
            _ => get_any(
                result,
                count,
                datatype,
                rank,
                at,
                target_count,
                target_type,
                win,
            ),
        }
    }
}

/// # Safety
/// The program keeps MPI's rules for the buffer.
#[inline(always)]
unsafe fn get_mapped(bytes: Plain, result: *mut u8) -> c_int {
    let extent = bytes.extent().expect("the caller has found it");
    // SAFETY: as the caller promises.
    Extent::from(unsafe { BlockMut::new(result, bytes.len) }).fill(extent.source());
    SUCCESS
}

/// # Safety
/// As for [`get_mapped`].
#[inline(never)]
unsafe extern "C" fn get_mapped_bytes(
    window: &Window,
    peer: &Peer,
    reach: &Reach,
    offset: usize,
    len: usize,
    result: *mut u8,
) -> c_int {
    window.count(Routine::Get, true, len);
    // SAFETY: as the caller promises.
    unsafe {
        get_mapped(
            Plain {
                peer,
                reach,
                offset,
                len,
            },
            result,
        )
    }
}

/// # Safety
/// As for [`get_mapped`].
#[inline(never)]
unsafe extern "C" fn get_far<const IS_WORD: bool>(
    window: &Window,
    peer: &Peer,
    reach: &Reach,
    offset: usize,
    len: usize,
    result: *mut u8,
) -> c_int {
    let len = if IS_WORD { WORD } else { len };
    let bytes = Plain {
        peer,
        reach,
        offset,
        len,
    };
    // SAFETY: as the caller promises.
    let (nothing, result) = unsafe { (Block::new(result, 0), BlockMut::new(result, len)) };
    window.code_of(window.fetch_short(bytes, (Routine::Get, Action::Get), None, nothing, result))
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
    // SAFETY: Open MPI's contract.
    unsafe {
        match Window::of(win).readmit(rank) {
            true => get(
                result,
                count,
                datatype,
                rank,
                at,
                target_count,
                target_type,
                win,
            ),
            false => rget(
                result,
                count,
                datatype,
                rank,
                at,
                target_count,
                target_type,
                win,
                std::ptr::null_mut(),
            ),
        }
    }
}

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
