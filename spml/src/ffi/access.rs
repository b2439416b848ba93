//! Puts, gets and atomics. They try the direct path, which calls nothing, and otherwise jump to a
//! general function.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use rucx::raw::{Atomic, AtomicOp, Block, Width, Window};
use rucx_host::pml::SUCCESS;
use rucx_host::process;
use rucx_host::shmem::{Context, SIGNAL_ADD, SIGNAL_SET};

use crate::access::Completion;
use crate::context::{self, world_pe};
use crate::job::job;
use crate::{blocking, tally};

#[inline(always)]
unsafe fn find(context: Context, address: *mut u8, pe: c_int) -> Option<(Window, usize)> {
    // SAFETY: the host's contract.
    let context = unsafe { context::Context::from_handle(context) }?;
    context.table.find(address, pe)
}

const fn completion(blocks: bool) -> Completion {
    if blocks {
        Completion::Local
    } else {
        Completion::Deferred
    }
}

pub unsafe extern "C" fn put<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        if (len == 8 && try_put(context, address, 8, from, pe))
            || (len == 4 && try_put(context, address, 4, from, pe))
        {
            return SUCCESS;
        }
        put_any::<BLOCKS>(context, address, len, from, pe)
    }
}

#[inline(always)]
unsafe fn try_put(
    context: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    pe: c_int,
) -> bool {
    // SAFETY: the host's contract.
    let (from, found) = unsafe { (Block::new(from, len), find(context, address, pe)) };
    let is_done = found.is_some_and(|(window, offset)| window.put(offset, from));
    if is_done {
        tally::count_write(len);
    }
    is_done
}

#[inline(never)]
unsafe extern "C" fn put_any<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        if !try_put(context, address, len, from, pe) {
            job().put(
                address,
                len,
                from,
                world_pe(context, pe),
                completion(BLOCKS),
            );
        }
    }
    blocking::opaque_success()
}

pub unsafe extern "C" fn get<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    into: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        if len == 8 && try_get(context, address, 8, into, pe) {
            return blocking::count_read(8);
        }
        if len == 4 && try_get(context, address, 4, into, pe) {
            return blocking::count_read(4);
        }
        get_any::<BLOCKS>(context, address, len, into, pe)
    }
}

#[inline(always)]
unsafe fn try_get(
    context: Context,
    address: *mut u8,
    len: usize,
    into: *mut u8,
    pe: c_int,
) -> bool {
    // SAFETY: the host's contract.
    let (into, found) = unsafe { (Block::new(into, len), find(context, address, pe)) };
    found.is_some_and(|(window, offset)| window.get(offset, into))
}

#[inline(never)]
unsafe extern "C" fn get_any<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    into: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        if try_get(context, address, len, into, pe) {
            return blocking::count_read(len);
        }
        job().get(
            address,
            len,
            into,
            world_pe(context, pe),
            completion(BLOCKS),
        );
    }
    blocking::opaque_success()
}

/// Compiles the body for each width of atomics, with `len` a constant. It then needs no more registers
/// than a function may use without saving them.
macro_rules! by_width {
    ($len:ident => $body:expr) => {
        if $len == 4 {
            let $len = 4;
            $body
        } else {
            let $len = 8;
            $body
        }
    };
}

#[inline(always)]
fn atomic(op: usize, operand: u64, expected: u64, len: usize) -> Atomic {
    let width = if len == 4 {
        Width::Bits32
    } else {
        Width::Bits64
    };
    Atomic {
        op: AtomicOp::ALL[op],
        width,
        operand,
        expected,
    }
}

#[inline(always)]
unsafe fn try_atomic(context: Context, address: *mut u8, atomic: Atomic, pe: c_int) -> Option<u64> {
    // SAFETY: the host's contract.
    let (window, offset) = unsafe { find(context, address, pe) }?;
    window.atomic(offset, atomic)
}

/// Writes exactly `len` bytes, whatever type the host gives the pointer.
#[inline(always)]
unsafe fn hand_back(found: u64, previous: *mut u8, len: usize) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        match len {
            4 => previous.cast::<u32>().write_unaligned(found as u32),
            _ => previous.cast::<u64>().write_unaligned(found),
        }
    }
    blocking::count_read(len)
}

pub unsafe extern "C" fn update<const OP: usize>(
    context: Context,
    address: *mut u8,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract, and nothing is fetched.
    unsafe {
        let direct = by_width!(len => try_atomic(context, address, atomic(OP, operand, 0, len), pe)
            .map(|_| tally::count_write(len)));
        match direct {
            Some(()) => SUCCESS,
            None => {
                atomic_any::<OP, true>(context, address, std::ptr::null_mut(), operand, len, pe)
            }
        }
    }
}

/// Where a nonblocking one puts its result is the program's choice.
#[inline(always)]
fn check_result<const BLOCKS: bool>(previous: *mut u8) {
    if !BLOCKS && previous.is_null() {
        process::abort_job("a nonblocking atomic has NULL for fetch");
    }
}

pub unsafe extern "C" fn fetch<const OP: usize, const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    previous: *mut u8,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    check_result::<BLOCKS>(previous);
    // SAFETY: the host's contract.
    unsafe {
        by_width!(len => {
            let atomic = atomic(OP, operand, 0, len);
            if let Some(found) = try_atomic(context, address, atomic, pe) {
                return hand_back(found, previous, len);
            }
        });
        atomic_any::<OP, BLOCKS>(context, address, previous, operand, len, pe)
    }
}

#[inline(never)]
unsafe extern "C" fn atomic_any<const OP: usize, const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    previous: *mut u8,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    let (atomic, previous) = (
        atomic(OP, operand, 0, len),
        (!previous.is_null()).then_some(previous),
    );
    // SAFETY: the host's contract.
    unsafe {
        job().atomic(
            address,
            atomic,
            previous,
            world_pe(context, pe),
            completion(BLOCKS),
        )
    };
    blocking::opaque_success()
}

pub unsafe extern "C" fn compare_swap<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    previous: *mut u8,
    expected: u64,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    check_result::<BLOCKS>(previous);
    // SAFETY: the host's contract. With frames about, even a mapped word may have to wait for them.
    unsafe {
        if !job().uses_frames {
            by_width!(len => {
                let atomic = atomic(AtomicOp::CompareSwap as usize, operand, expected, len);
                if let Some(found) = try_atomic(context, address, atomic, pe) {
                    return hand_back(found, previous, len);
                }
            });
        }
        compare_swap_any::<BLOCKS>(context, address, previous, expected, operand, len, pe)
    }
}

#[inline(never)]
unsafe extern "C" fn compare_swap_any<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    previous: *mut u8,
    expected: u64,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    let atomic = atomic(AtomicOp::CompareSwap as usize, operand, expected, len);
    // SAFETY: the host's contract.
    unsafe {
        job().atomic(
            address,
            atomic,
            Some(previous),
            world_pe(context, pe),
            completion(BLOCKS),
        )
    };
    blocking::opaque_success()
}

pub unsafe extern "C" fn put_signal<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    signal: *mut u8,
    value: u64,
    operation: c_int,
    pe: c_int,
) -> c_int {
    let op = match operation {
        SIGNAL_SET => AtomicOp::Swap,
        SIGNAL_ADD => AtomicOp::Add,
        _ => process::abort_job(format_args!(
            "{operation} is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD"
        )),
    };
    let update = atomic(op as usize, value, 0, size_of::<u64>());
    // SAFETY: the host's contract.
    unsafe {
        if !try_put_signal(context, (address, len, from), (signal, update), pe) {
            job().put_with_signal(
                (address, len, from),
                (signal, update),
                world_pe(context, pe),
                completion(BLOCKS),
            );
        }
    }
    SUCCESS
}

/// Does both or neither.
#[inline(always)]
unsafe fn try_put_signal(
    context: Context,
    (address, len, from): (*mut u8, usize, *mut u8),
    (signal, update): (*mut u8, Atomic),
    pe: c_int,
) -> bool {
    // SAFETY: the host's contract; the word is mapped, and aligned.
    unsafe {
        let word = find(context, signal, pe)
            .and_then(|(window, offset)| window.locate(offset, size_of::<u64>()))
            .map(|word| word.cast::<u64>())
            .filter(|word| word.is_aligned());
        let Some(word) = word.filter(|_| try_put(context, address, len, from, pe)) else {
            return false;
        };
        // Pairs with the Acquire of the wait, test or fetch that sees the signal. A store, unlike a
        // swap, lets the caller go on while the lines are still being fetched.
        match update.op {
            AtomicOp::Add => _ = AtomicU64::from_ptr(word).fetch_add(update.operand, Release),
            _ => AtomicU64::from_ptr(word).store(update.operand, Release),
        }
    }
    tally::count_write(size_of::<u64>());
    true
}
