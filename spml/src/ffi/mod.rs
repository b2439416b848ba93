//! The functions that Open MPI and the shim call.
//!
//! They share one safety condition, "Open MPI's contract": the arguments are what the interfaces
//! promise, and the program keeps OpenSHMEM's rules for its local buffers. Symmetric addresses and
//! PEs are checked. A panic aborts the process before it can reach C.

mod access;
pub mod elements;
mod teams;

use std::ffi::{c_int, c_long};

use rucx::raw::{AtomicOp, Block, BlockMut};
use rucx_ompi::pml::SUCCESS;
use rucx_ompi::process;
use rucx_ompi::reduction::{Element, Operation};
use rucx_ompi::shmem::{ActiveSet, Context, Segment, ShmemCalls, Watch};

use crate::job::{self, job};
use crate::memory::segments::Segments;
use crate::memory::{executable, heap};
use crate::setup::Setup;
use crate::watch::{Comparison, wait_for_word};
use crate::{collectives, context};
use access::{GET, PUT, compare_swap, fetch, put_signal, transfer, transfer_nb, update};

pub static CALLS: ShmemCalls = ShmemCalls {
    create_heap,
    find_static_data,
    connect,
    disconnect: job::disconnect,
    pointer,
    send,
    receive,
    wait,
    test,
    watch,
    barrier,
    broadcast,
    reduce,
    collect,
    all_to_all,
    default_context: context::default_handle,
    create_context: teams::create_world_context,
    destroy_context,
    allocated,
    put: transfer::<PUT, true>,
    put_nb: transfer_nb::<PUT>,
    put_signal: put_signal::<true>,
    put_signal_nb: put_signal::<false>,
    get: transfer::<GET, true>,
    get_nb: transfer_nb::<GET>,
    fence,
    quiet,
    put_all_nb,
    add: update::<{ AtomicOp::Add as usize }>,
    and: update::<{ AtomicOp::And as usize }>,
    or: update::<{ AtomicOp::Or as usize }>,
    xor: update::<{ AtomicOp::Xor as usize }>,
    fetch_add: fetch::<{ AtomicOp::Add as usize }, true>,
    fetch_and: fetch::<{ AtomicOp::And as usize }, true>,
    fetch_or: fetch::<{ AtomicOp::Or as usize }, true>,
    fetch_xor: fetch::<{ AtomicOp::Xor as usize }, true>,
    swap: fetch::<{ AtomicOp::Swap as usize }, true>,
    compare_swap: compare_swap::<true>,
    fetch_add_nb: fetch::<{ AtomicOp::Add as usize }, false>,
    fetch_and_nb: fetch::<{ AtomicOp::And as usize }, false>,
    fetch_or_nb: fetch::<{ AtomicOp::Or as usize }, false>,
    fetch_xor_nb: fetch::<{ AtomicOp::Xor as usize }, false>,
    swap_nb: fetch::<{ AtomicOp::Swap as usize }, false>,
    compare_swap_nb: compare_swap::<false>,
    teams: teams::CALLS,
};

extern "C" fn create_heap(len: usize) -> *mut u8 {
    let start = Setup::with(|setup| setup.create_heap(len));
    std::ptr::with_exposed_provenance_mut(start.unwrap_or_else(|reason| process::refuse(reason)))
}

unsafe extern "C" fn find_static_data(segments: *mut Segment, room: usize) -> usize {
    let found = executable::static_data();
    for (index, range) in found.iter().take(room).enumerate() {
        let start = std::ptr::with_exposed_provenance_mut(range.start);
        let len = range.len();
        // SAFETY: Open MPI's contract.
        unsafe { segments.add(index).write(Segment { start, len }) };
    }
    found.len().min(room)
}

unsafe extern "C" fn connect(segments: *const Segment, count: usize, me: c_int, pes: c_int) {
    // SAFETY: Open MPI's contract.
    let segments = unsafe { std::slice::from_raw_parts(segments, count) };
    let range = |segment: &Segment| segment.start.addr()..segment.start.addr() + segment.len;
    let segments = Segments::new(segments.iter().map(range).collect());
    // SAFETY: Open MPI's contract.
    let connected =
        Setup::with(|setup| unsafe { job::connect(setup, segments, me as usize, pes as usize) });
    connected.unwrap_or_else(|reason| process::refuse(reason));
}

extern "C" fn allocated(start: *mut u8, len: usize) {
    heap::note_allocation(start.addr(), len).unwrap_or_else(|reason| process::refuse(reason));
}

extern "C" fn pointer(address: *const u8, pe: c_int) -> *mut u8 {
    (job().pointer(address.addr(), pe)).unwrap_or(std::ptr::null_mut())
}

/// Open MPI does not check that the library is running before a fence or a quiet.
extern "C" fn fence(_: Context) -> c_int {
    job::running().inspect(|job| job.rma().fence());
    SUCCESS
}

extern "C" fn quiet(_: Context) -> c_int {
    job::running().inspect(|job| job.rma().quiet());
    SUCCESS
}

extern "C" fn destroy_context(context: Context) {
    if let Some(job) = job::running() {
        job.rma().quiet();
        context::destroy(context);
    }
}

unsafe extern "C" fn wait(word: *mut u8, element: Element, comparison: c_int, value: *const u8) {
    let comparison = Comparison::new(word, element, comparison);
    // SAFETY: Open MPI's contract.
    unsafe { wait_for_word(job().rma(), comparison, word, value) }
}

unsafe extern "C" fn test(
    word: *mut u8,
    element: Element,
    comparison: c_int,
    value: *const u8,
) -> bool {
    let comparison = Comparison::new(word, element, comparison);
    // A program may also loop for as long as the condition holds.
    job().rma().progress().poll(1);
    // SAFETY: Open MPI's contract.
    unsafe { comparison.holds(word, value) }
}

unsafe extern "C" fn watch(watch: *const Watch) -> usize {
    // SAFETY: Open MPI's contract.
    unsafe { crate::watch::watch(job().rma(), &*watch) }
}

unsafe extern "C" fn send(from: *mut u8, len: usize, pe: c_int) {
    // SAFETY: Open MPI's contract.
    collectives::send(job().rma(), unsafe { Block::new(from, len) }, pe);
}

unsafe extern "C" fn receive(into: *mut u8, len: usize, pe: c_int) {
    // SAFETY: Open MPI's contract.
    collectives::receive(job().rma(), unsafe { BlockMut::new(into, len) }, pe);
}

unsafe extern "C" fn barrier(set: *const ActiveSet) {
    // SAFETY: Open MPI's contract.
    job().on_active_set(unsafe { &*set }).barrier();
}

unsafe extern "C" fn broadcast(
    set: *const ActiveSet,
    target: *mut u8,
    source: *const u8,
    len: usize,
    root_pe: c_int,
) {
    // SAFETY: Open MPI's contract.
    unsafe {
        let root = (*set).members().partition_point(|&pe| pe < root_pe as u32);
        job()
            .on_active_set(&*set)
            .broadcast(target, source, len, root as c_int, false)
    }
}

unsafe extern "C" fn reduce(
    set: *const ActiveSet,
    target: *mut u8,
    source: *const u8,
    count: usize,
    element: Element,
    operation: Operation,
) {
    // SAFETY: Open MPI's contract.
    unsafe { (job().on_active_set(&*set)).reduce(target, source, count, element, operation) }
}

unsafe extern "C" fn collect(
    set: *const ActiveSet,
    target: *mut u8,
    source: *const u8,
    len: usize,
    is_fixed: bool,
) {
    // SAFETY: Open MPI's contract.
    unsafe {
        let collective = job().on_active_set(&*set);
        collective.collect(target, source, len, is_fixed)
    }
}

unsafe extern "C" fn all_to_all(
    set: *const ActiveSet,
    target: *mut u8,
    source: *const u8,
    target_stride: isize,
    source_stride: isize,
    count: usize,
    width: usize,
) {
    // SAFETY: Open MPI's contract.
    unsafe {
        let collective = job().on_active_set(&*set);
        collective.all_to_all(target, source, [target_stride, source_stride], count, width)
    }
}

unsafe extern "C" fn put_all_nb(
    target: *mut u8,
    source: *const u8,
    len: usize,
    counter: *mut c_long,
) -> c_int {
    let rma = job().rma();
    // SAFETY: Open MPI's contract.
    unsafe { rma.put_to_all(target, source.cast_mut(), len, counter.cast()) };
    SUCCESS
}
