//! The functions that Open MPI and the shim call.
//!
//! They share one safety condition, "the host's contract": the arguments are what the interfaces
//! promise, and the program keeps OpenSHMEM's rules for its local buffers. Symmetric addresses and
//! PEs are checked. A panic aborts the process before it can reach C.

use std::ffi::c_int;

use rucx::raw::{Atomic, AtomicOp, Block, Width};
use rucx_host::pml::SUCCESS;
use rucx_host::process;
use rucx_host::shmem::{ActiveSet, Context, Segment, ShmemCalls};

use crate::access::Completion;
use crate::job::{self, job};
use crate::memory::{heap, statics};
use crate::watch::Condition;
use crate::{blocking, direct, setup, tally};

pub static CALLS: ShmemCalls = ShmemCalls {
    create_heap,
    find_static_data,
    connect,
    disconnect,
    pointer,
    send,
    receive,
    wait,
    test,
    barrier,
    collect,
    all_to_all,
    allocated,
    put: put::<true>,
    put_nb: put::<false>,
    get: get::<true>,
    get_nb: get::<false>,
    fence,
    quiet,
    put_all_nb,
    add: update::<{ AtomicOp::Add as usize }>,
    and: update::<{ AtomicOp::And as usize }>,
    or: update::<{ AtomicOp::Or as usize }>,
    xor: update::<{ AtomicOp::Xor as usize }>,
    fetch_add: fetch::<{ AtomicOp::Add as usize }>,
    fetch_and: fetch::<{ AtomicOp::And as usize }>,
    fetch_or: fetch::<{ AtomicOp::Or as usize }>,
    fetch_xor: fetch::<{ AtomicOp::Xor as usize }>,
    swap: fetch::<{ AtomicOp::Swap as usize }>,
    compare_swap,
};

extern "C" fn create_heap(len: usize) -> *mut u8 {
    let heap = heap::create(len).unwrap_or_else(|reason| process::refuse(reason));
    setup()
        .as_mut()
        .expect("the SPML has started")
        .heap
        .insert(heap)
        .as_ptr()
}

unsafe extern "C" fn find_static_data(segments: *mut Segment, room: usize) -> usize {
    let found = statics::find();
    let count = found.len().min(room);
    // SAFETY: the host's contract.
    unsafe { segments.copy_from(found.as_ptr(), count) };
    count
}

unsafe extern "C" fn connect(segments: *const Segment, count: usize, me: c_int, pes: c_int) {
    let setup = setup();
    // SAFETY: the host's contract.
    let connected = unsafe {
        let segments = std::slice::from_raw_parts(segments, count);
        job::connect(
            setup.as_ref().expect("the SPML has started"),
            segments,
            me as usize,
            pes as usize,
        )
    };
    connected.unwrap_or_else(|reason| process::refuse(reason));
}

unsafe extern "C" fn disconnect() {
    // SAFETY: the host's contract.
    unsafe { job::disconnect() }
}

extern "C" fn allocated(_: *mut u8, len: usize) {
    heap::check_allocation(len).unwrap_or_else(|reason| process::refuse(reason));
}

extern "C" fn pointer(address: *mut u8, pe: c_int) -> *mut u8 {
    job().pointer(address, pe)
}

// Accesses try the direct path, which calls nothing, and otherwise jump to a general function.

const fn completion(blocks: bool) -> Completion {
    if blocks {
        Completion::Local
    } else {
        Completion::Deferred
    }
}

unsafe extern "C" fn put<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        if (len == 8 && try_put(address, 8, from, pe))
            || (len == 4 && try_put(address, 4, from, pe))
        {
            return SUCCESS;
        }
        put_any::<BLOCKS>(context, address, len, from, pe)
    }
}

#[inline(always)]
unsafe fn try_put(address: *mut u8, len: usize, from: *mut u8, pe: c_int) -> bool {
    // SAFETY: the host's contract.
    let from = unsafe { Block::new(from, len) };
    let is_done =
        direct::find(address, pe).is_some_and(|(window, offset)| window.put(offset, from));
    if is_done {
        tally::count_write(len);
    }
    is_done
}

#[inline(never)]
unsafe extern "C" fn put_any<const BLOCKS: bool>(
    _: Context,
    address: *mut u8,
    len: usize,
    from: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        if !try_put(address, len, from, pe) {
            job().put(address, len, from, pe, completion(BLOCKS));
        }
    }
    blocking::opaque_success()
}

unsafe extern "C" fn get<const BLOCKS: bool>(
    context: Context,
    address: *mut u8,
    len: usize,
    into: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        if len == 8 && try_get(address, 8, into, pe) {
            return blocking::count_read(8);
        }
        if len == 4 && try_get(address, 4, into, pe) {
            return blocking::count_read(4);
        }
        get_any::<BLOCKS>(context, address, len, into, pe)
    }
}

#[inline(always)]
unsafe fn try_get(address: *mut u8, len: usize, into: *mut u8, pe: c_int) -> bool {
    // SAFETY: the host's contract.
    let into = unsafe { Block::new(into, len) };
    direct::find(address, pe).is_some_and(|(window, offset)| window.get(offset, into))
}

#[inline(never)]
unsafe extern "C" fn get_any<const BLOCKS: bool>(
    _: Context,
    address: *mut u8,
    len: usize,
    into: *mut u8,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        if try_get(address, len, into, pe) {
            return blocking::count_read(len);
        }
        job().get(address, len, into, pe, completion(BLOCKS));
    }
    blocking::opaque_success()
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
fn try_atomic(address: *mut u8, atomic: Atomic, pe: c_int) -> Option<u64> {
    let (window, offset) = direct::find(address, pe)?;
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

unsafe extern "C" fn update<const OP: usize>(
    _: Context,
    address: *mut u8,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    if try_atomic(address, atomic(OP, operand, 0, len), pe).is_none() {
        // SAFETY: nothing is fetched.
        return unsafe { atomic_any(OP, address, std::ptr::null_mut(), operand, len, pe) };
    }
    tally::count_write(len);
    SUCCESS
}

unsafe extern "C" fn fetch<const OP: usize>(
    _: Context,
    address: *mut u8,
    previous: *mut u8,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        match try_atomic(address, atomic(OP, operand, 0, len), pe) {
            Some(found) => hand_back(found, previous, len),
            None => atomic_any(OP, address, previous, operand, len, pe),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn atomic_any(
    op: usize,
    address: *mut u8,
    previous: *mut u8,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    let previous = (!previous.is_null()).then_some(previous);
    // SAFETY: the host's contract.
    unsafe { job().atomic(address, atomic(op, operand, 0, len), previous, pe) };
    blocking::opaque_success()
}

unsafe extern "C" fn compare_swap(
    _: Context,
    address: *mut u8,
    previous: *mut u8,
    expected: u64,
    operand: u64,
    len: usize,
    pe: c_int,
) -> c_int {
    let (job, atomic) = (
        job(),
        atomic(AtomicOp::CompareSwap as usize, operand, expected, len),
    );
    // SAFETY: the host's contract. With frames about, even a mapped word must wait for them.
    unsafe {
        if !job.uses_frames
            && let Some(found) = try_atomic(address, atomic, pe)
        {
            return hand_back(found, previous, len);
        }
        job.atomic(address, atomic, Some(previous), pe);
    }
    SUCCESS
}

/// The host does not check that the library is running before a fence or a quiet.
extern "C" fn fence(_: Context) -> c_int {
    job::running().inspect(|job| job.fence());
    SUCCESS
}

extern "C" fn quiet(_: Context) -> c_int {
    job::running().inspect(|job| job.quiet());
    SUCCESS
}

unsafe extern "C" fn wait(word: *mut u8, width: usize, comparison: c_int, value: i64) {
    // SAFETY: the host's contract.
    let condition = unsafe { Condition::new(word, width, comparison, value) };
    job().block_until(|| condition.holds());
}

unsafe extern "C" fn test(word: *mut u8, width: usize, comparison: c_int, value: i64) -> bool {
    // SAFETY: the host's contract.
    let condition = unsafe { Condition::new(word, width, comparison, value) };
    // A program may also loop for as long as the condition holds.
    job().poll(1);
    condition.holds()
}

unsafe extern "C" fn send(from: *mut u8, len: usize, pe: c_int) {
    // SAFETY: the host's contract.
    job().send(unsafe { Block::new(from, len) }, pe);
}

unsafe extern "C" fn receive(into: *mut u8, len: usize, pe: c_int) {
    // SAFETY: the host's contract.
    job().receive(unsafe { Block::new(into, len) }, pe);
}

extern "C" fn barrier(set: &ActiveSet) {
    job().barrier(set);
}

unsafe extern "C" fn collect(
    set: &ActiveSet,
    target: *mut u8,
    source: *mut u8,
    len: usize,
    is_fixed: bool,
) {
    // SAFETY: the host's contract.
    unsafe { job().collect(set, [target, source], len, is_fixed) }
}

unsafe extern "C" fn all_to_all(
    set: &ActiveSet,
    target: *mut u8,
    source: *mut u8,
    target_stride: isize,
    source_stride: isize,
    count: usize,
    width: usize,
) {
    // SAFETY: the host's contract.
    unsafe {
        job().all_to_all(
            set,
            [target, source],
            [target_stride, source_stride],
            count,
            width,
        )
    }
}

unsafe extern "C" fn put_all_nb(
    target: *mut u8,
    source: *mut u8,
    len: usize,
    counter: *mut u8,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe { job().put_to_all(target, source, len, counter) };
    SUCCESS
}
