//! Puts, gets and atomics. They try the direct path, which calls nothing, and otherwise jump to a
//! general function.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use rucx::raw::{Atomic, AtomicOp, Block, MappedRange, Width};
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::process;
use rucx_ompi::shmem::{Context, SIGNAL_ADD, SIGNAL_SET};

use crate::context::{self, world_pe};
use crate::direct::Mappings;
use crate::job::job;
use crate::rma::Completion;
use crate::{counters, progress};

#[inline(always)]
unsafe fn find(context: Context, pe: c_int) -> Option<Mappings> {
    // SAFETY: Open MPI's contract.
    let context = unsafe { context::Context::from_handle(context) }?;
    context.table.find(pe)
}

#[inline(always)]
unsafe fn find_word(
    context: Context,
    address: *mut u8,
    len: usize,
    pe: c_int,
) -> Option<(Mappings, MappedRange)> {
    // SAFETY: Open MPI's contract.
    let mapped = unsafe { find(context, pe) }?;
    Some((mapped, mapped.word(address, len)?))
}

/// Ends a direct write. Returns success.
#[inline(always)]
fn written(pe: Mappings, address: *mut u8, len: usize) -> c_int {
    counters::count_write(len);
    match pe.has_sleeper() {
        true => wake(pe, address, len),
        false => SUCCESS,
    }
}

#[cold]
#[inline(never)]
extern "C" fn wake(pe: Mappings, address: *mut u8, len: usize) -> c_int {
    job().wake_watcher(pe, address.addr(), len);
    progress::opaque_success()
}

#[cold]
#[inline(never)]
extern "C" fn wake_and_count_read(pe: Mappings, address: *mut u8, len: usize) -> c_int {
    wake(pe, address, len);
    progress::count_read(len);
    progress::opaque_success()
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
    // SAFETY: Open MPI's contract.
    unsafe {
        match len {
            8 => put_word::<BLOCKS, 8>(context, address, from, pe),
            _ => put_other::<BLOCKS>(context, address, len, from, pe),
        }
    }
}

/// In one function the compiler would merge the two widths, and choose between them by a table.
#[inline(never)]
unsafe extern "C" fn put_other<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match len {
            4 => put_word::<BLOCKS, 4>(context, address, from, pe),
            _ => put_any::<BLOCKS>(context, address, len, from, pe),
        }
    }
}

#[inline(always)]
unsafe fn put_word<const BLOCKS: bool, const WIDTH: usize>(
    context: Context,
    address: *mut u8,
    from: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        if let Some((mapped, word)) = find_word(context, address, WIDTH, pe)
            && word.put(0, Block::new(from, WIDTH))
        {
            return written(mapped, address, WIDTH);
        }
        put_any::<BLOCKS>(context, address, WIDTH, from, pe)
    }
}

#[inline(always)]
unsafe fn try_put(pe: Mappings, address: *mut u8, len: usize, from: *mut u8) -> bool {
    // SAFETY: Open MPI's contract.
    let from = unsafe { Block::new(from, len) };
    (pe.bytes(address, len)).is_some_and(|range| range.put(0, from))
}

#[inline(never)]
unsafe extern "C" fn put_any<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        if let Some(mapped) = find(context, pe).filter(|mapped| try_put(mapped, address, len, from))
        {
            return written(mapped, address, len);
        }
        job().put(
            address,
            len,
            from,
            world_pe(context, pe),
            completion(BLOCKS),
        );
    }
    progress::opaque_success()
}

pub unsafe extern "C" fn get<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    into: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match len {
            8 => get_word::<BLOCKS, 8>(context, address, into, pe),
            _ => get_other::<BLOCKS>(context, address, len, into, pe),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn get_other<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    into: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match len {
            4 => get_word::<BLOCKS, 4>(context, address, into, pe),
            _ => get_any::<BLOCKS>(context, address, len, into, pe),
        }
    }
}

#[inline(always)]
unsafe fn get_word<const BLOCKS: bool, const WIDTH: usize>(
    context: Context,
    address: *mut u8,
    into: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        if let Some((_, word)) = find_word(context, address, WIDTH, pe)
            && word.get(0, Block::new(into, WIDTH))
        {
            return progress::count_read(WIDTH);
        }
        get_any::<BLOCKS>(context, address, WIDTH, into, pe)
    }
}

#[inline(never)]
unsafe extern "C" fn get_any<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    into: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let range = find(context, pe).and_then(|mapped| mapped.bytes(address, len));
        if range.is_some_and(|range| range.get(0, Block::new(into, len))) {
            return progress::count_read(len);
        }
        job().get(
            address,
            len,
            into,
            world_pe(context, pe),
            completion(BLOCKS),
        );
    }
    progress::opaque_success()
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

/// The PE, and what the word held.
#[inline(always)]
unsafe fn try_atomic(
    context: Context,
    address: *mut u8,
    atomic: Atomic,
    pe: c_int,
) -> Option<(Mappings, u64)> {
    // SAFETY: Open MPI's contract.
    let (mapped, word) = unsafe { find_word(context, address, atomic.width as usize, pe) }?;
    Some((mapped, word.atomic(0, atomic)?))
}

/// Ends a direct atomic that fetches. It writes exactly the word's bytes, whatever type Open MPI gives
/// the pointer.
#[inline(always)]
unsafe fn hand_back(
    (pe, found): (Mappings, u64),
    address: *mut u8,
    atomic: Atomic,
    previous: *mut u8,
) -> c_int {
    let len = atomic.width as usize;
    // SAFETY: Open MPI's contract.
    unsafe {
        match len {
            4 => previous.cast::<u32>().write_unaligned(found as u32),
            _ => previous.cast::<u64>().write_unaligned(found),
        }
    }
    match atomic.may_write() && pe.has_sleeper() {
        true => wake_and_count_read(pe, address, len),
        false => progress::count_read(len),
    }
}

pub unsafe extern "C" fn update<const OP: usize>(
    context: Context,
    address: *mut u8,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract, and nothing is fetched.
    unsafe {
        by_width!(len => {
            if let Some((mapped, _)) = try_atomic(context, address, atomic(OP, operand, 0, len), pe) {
                return written(mapped, address, len);
            }
        });
        atomic_any::<OP, true>(context, address, std::ptr::null_mut(), operand, len, pe)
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
    // SAFETY: Open MPI's contract.
    unsafe {
        by_width!(len => {
            let atomic = atomic(OP, operand, 0, len);
            if let Some(found) = try_atomic(context, address, atomic, pe) {
                return hand_back(found, address, atomic, previous);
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
    // SAFETY: Open MPI's contract.
    unsafe {
        job().atomic(
            address,
            atomic,
            previous,
            world_pe(context, pe),
            completion(BLOCKS),
        )
    };
    progress::opaque_success()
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
    // SAFETY: Open MPI's contract.
    unsafe {
        by_width!(len => {
            let atomic = atomic(AtomicOp::CompareSwap as usize, operand, expected, len);
            if let Some(found) = try_atomic(context, address, atomic, pe) {
                return hand_back(found, address, atomic, previous);
            }
        });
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
    // SAFETY: Open MPI's contract.
    unsafe {
        job().atomic(
            address,
            atomic,
            Some(previous),
            world_pe(context, pe),
            completion(BLOCKS),
        )
    };
    progress::opaque_success()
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
    // SAFETY: Open MPI's contract.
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
    // SAFETY: Open MPI's contract; the word is mapped, and aligned.
    unsafe {
        let Some((mapped, word)) = find_word(context, signal, size_of::<u64>(), pe)
            .and_then(|(mapped, word)| Some((mapped, word.locate(0, size_of::<u64>())?.cast())))
            .filter(|(mapped, _)| try_put(mapped, address, len, from))
        else {
            return false;
        };
        // Pairs with the Acquire of the wait, test or fetch that sees the signal. A store, unlike a
        // swap, lets the caller go on while the lines are still being fetched.
        match update.op {
            AtomicOp::Add => _ = AtomicU64::from_ptr(word).fetch_add(update.operand, Release),
            _ => AtomicU64::from_ptr(word).store(update.operand, Release),
        }
        written(mapped, signal, size_of::<u64>());
        written(mapped, address, len);
    }
    true
}
