//! Puts, gets and atomics. They try the direct path, which calls nothing, and otherwise jump to a
//! general function.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Release};

use rucx::raw::{Atomic, AtomicOp, Block, BlockMut, MappedRange, Width};
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::process;
use rucx_ompi::shmem::{Context, SIGNAL_ADD, SIGNAL_SET};

use crate::context::{self, world_pe};
use crate::counters::{self, Poller};
use crate::job::job;
use crate::pes::Pe;
use crate::rma::{Completion, atomic, width};

// The directions of a transfer.
pub const PUT: bool = true;
pub const GET: bool = false;

#[inline(always)]
pub(super) unsafe fn find<'call>(context: Context, pe: c_int) -> Option<&'call Pe> {
    // SAFETY: Open MPI's contract.
    let context = unsafe { context::Context::from_handle(context) }?;
    context.find(pe)
}

#[inline(always)]
pub(super) unsafe fn find_word<'call>(
    context: Context,
    address: *mut u8,
    width: Width,
    pe: c_int,
) -> Option<(&'call Pe, MappedRange)> {
    // SAFETY: Open MPI's contract.
    let target = unsafe { find(context, pe) }?;
    Some((target, target.mapped().word(address, width)?))
}

/// Ends a direct write. Returns success.
#[inline(always)]
pub(super) fn written(pe: &Pe, address: *mut u8, len: usize) -> c_int {
    written_within(pe, address, len, len)
}

/// As [`written`], for the last `len` bytes of those that were written in `span`.
#[inline(always)]
pub(super) fn written_within(pe: &Pe, address: *mut u8, span: usize, len: usize) -> c_int {
    counters::count_write(len);
    match pe.mapped().has_sleeper() {
        true => wake(pe, address, span),
        false => SUCCESS,
    }
}

#[cold]
#[inline(never)]
extern "C" fn wake(pe: &Pe, address: *mut u8, len: usize) -> c_int {
    let sleepers = job().rma().progress().sleepers();
    sleepers.wake_watcher(pe, address.addr(), len);
    opaque_success()
}

#[cold]
#[inline(never)]
extern "C" fn wake_and_count_read(pe: &Pe, address: *mut u8, len: usize) -> c_int {
    wake(pe, address, len);
    count_read(len);
    opaque_success()
}

/// Counts a direct get or fetching atomic, any of which may be a poll. Returns success.
#[inline(always)]
pub(super) fn count_read(bytes: usize) -> c_int {
    match counters::count_read(bytes) {
        Some(poller) => poll_after_reads(poller),
        None => SUCCESS,
    }
}

#[cold]
#[inline(never)]
extern "C" fn poll_after_reads(poller: Poller) -> c_int {
    job().rma().progress().poll_after_reads(poller);
    opaque_success()
}

/// For a function that the direct path should jump to. If the compiler knew the result it would
/// make a call instead, and the direct path would need a stack frame.
#[inline(always)]
fn opaque_success() -> c_int {
    std::hint::black_box(SUCCESS)
}

const fn completion(blocks: bool) -> Completion {
    if blocks {
        Completion::Local
    } else {
        Completion::Deferred
    }
}

#[inline(always)]
pub unsafe extern "C" fn transfer<const IS_PUT: bool, const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    local: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match len {
            8 => transfer_word::<IS_PUT, BLOCKS, 8>(context, address, local, pe),
            _ => transfer_other::<IS_PUT, BLOCKS>(context, address, len, local, pe),
        }
    }
}

pub unsafe extern "C" fn transfer_nb<const IS_PUT: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    local: *mut u8,
    pe: c_int,
    _handle: *mut *mut c_void,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { transfer::<IS_PUT, false>(context, address, len, local, pe) }
}

/// In one function the compiler would merge the two widths, and choose between them by a table.
#[inline(never)]
unsafe extern "C" fn transfer_other<const IS_PUT: bool, const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    local: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match len {
            4 => transfer_word::<IS_PUT, BLOCKS, 4>(context, address, local, pe),
            _ => transfer_any::<IS_PUT, BLOCKS>(context, address, len, local, pe),
        }
    }
}

#[inline(always)]
unsafe fn transfer_word<const IS_PUT: bool, const BLOCKS: bool, const WIDTH: usize>(
    context: Context,
    address: *mut u8,
    local: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        if let Some((target, word)) = find_word(context, address, width(WIDTH), pe)
            && copy::<IS_PUT>(word, local, WIDTH)
        {
            return transferred::<IS_PUT>(target, address, WIDTH);
        }
        transfer_any::<IS_PUT, BLOCKS>(context, address, WIDTH, local, pe)
    }
}

#[inline(never)]
unsafe extern "C" fn transfer_any<const IS_PUT: bool, const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    local: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        if let Some(target) = find(context, pe)
            && let Some(range) = target.mapped().bytes(address, len)
            && copy::<IS_PUT>(range, local, len)
        {
            return transferred::<IS_PUT>(target, address, len);
        }
        let (rma, pe) = (job().rma(), world_pe(context, pe));
        match IS_PUT {
            PUT => _ = rma.put(address, len, local, pe, completion(BLOCKS)),
            GET => rma.get(address, len, local, pe, completion(BLOCKS)),
        }
    }
    opaque_success()
}

#[inline(always)]
pub(super) unsafe fn copy<const IS_PUT: bool>(
    range: MappedRange,
    local: *mut u8,
    len: usize,
) -> bool {
    // SAFETY: Open MPI's contract.
    unsafe {
        match IS_PUT {
            PUT => range.put(0, Block::new(local, len)),
            GET => range.get(0, BlockMut::new(local, len)),
        }
    }
}

#[inline(always)]
fn transferred<const IS_PUT: bool>(pe: &Pe, address: *mut u8, len: usize) -> c_int {
    match IS_PUT {
        PUT => written(pe, address, len),
        GET => count_read(len),
    }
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

/// The PE, and what the word held.
#[inline(always)]
pub(super) unsafe fn try_atomic<'call>(
    context: Context,
    address: *mut u8,
    atomic: Atomic,
    pe: c_int,
) -> Option<(&'call Pe, u64)> {
    // SAFETY: Open MPI's contract.
    let (target, word) = unsafe { find_word(context, address, atomic.width, pe) }?;
    Some((target, word.atomic(0, atomic)?))
}

/// Ends a direct atomic that fetches. It writes exactly the word's bytes, whatever type Open MPI gives
/// the pointer.
#[inline(always)]
pub(super) unsafe fn hand_back(
    (pe, found): (&Pe, u64),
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
    match atomic.may_write() && pe.mapped().has_sleeper() {
        true => wake_and_count_read(pe, address, len),
        false => count_read(len),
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
            let atomic = atomic(AtomicOp::ALL[OP], len, operand, 0);
            if let Some((target, _)) = try_atomic(context, address, atomic, pe) {
                return written(target, address, len);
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
            let atomic = atomic(AtomicOp::ALL[OP], len, operand, 0);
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
    let atomic = atomic(AtomicOp::ALL[OP], len, operand, 0);
    let previous = (!previous.is_null()).then_some(previous);
    // SAFETY: Open MPI's contract.
    unsafe {
        let (rma, pe) = (job().rma(), world_pe(context, pe));
        rma.atomic(address, atomic, previous, pe, completion(BLOCKS));
    }
    opaque_success()
}

pub unsafe extern "C" fn compare_swap<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    previous: *mut u64,
    expected: u64,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    let previous = previous.cast();
    check_result::<BLOCKS>(previous);
    // SAFETY: Open MPI's contract.
    unsafe {
        by_width!(len => {
            let atomic = atomic(AtomicOp::CompareSwap, len, operand, expected);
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
    let atomic = atomic(AtomicOp::CompareSwap, len, operand, expected);
    // SAFETY: Open MPI's contract.
    unsafe {
        let (rma, pe) = (job().rma(), world_pe(context, pe));
        rma.atomic(address, atomic, Some(previous), pe, completion(BLOCKS));
    }
    opaque_success()
}

pub unsafe extern "C" fn put_signal<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    signal: *mut u64,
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
    let data = (address, len, from);
    let signal = (signal.cast(), atomic(op, size_of::<u64>(), value, 0));
    // SAFETY: Open MPI's contract.
    unsafe {
        if !try_put_signal(context, data, signal, pe) {
            let (rma, pe) = (job().rma(), world_pe(context, pe));
            rma.put_with_signal(data, signal, pe, completion(BLOCKS));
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
        if let Some((target, word)) = find_word(context, signal, Width::Bits64, pe)
            && let Some(word) = word.locate(0, size_of::<u64>())
            && let Some(range) = target.mapped().bytes(address, len)
            && copy::<PUT>(range, from, len)
        {
            let word = AtomicU64::from_ptr(word.cast());
            // Pairs with the Acquire of the wait, test or fetch that sees the signal. A store, unlike a
            // swap, lets the caller go on while the lines are still being fetched.
            match update.op {
                AtomicOp::Add => _ = word.fetch_add(update.operand, Release),
                _ => word.store(update.operand, Release),
            }
            written(target, signal, size_of::<u64>());
            written(target, address, len);
            return true;
        }
    }
    false
}
