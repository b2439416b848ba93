//! The entry points of a job that has a report. They time the usual ones, which so pay nothing for that.

use std::ffi::c_int;

use rucx::raw::{Block, Endpoint, Envelope, Worker};
use rucx_ompi::pml::{Call, MessageSlot, Mode, PmlCalls, SUCCESS};
use rucx_ompi::request::{RawStatus, Request, TestCalls, WaitCalls};
use rucx_ompi::{Comm, Datatype};
use rucx_runtime::Timer;

use super::module::{self, CALLS};
use super::polls::TESTS;
use super::waits::WAITS;
use crate::instance::pml;

pub static TIMED_CALLS: PmlCalls = PmlCalls {
    enable,
    send,
    isend,
    recv,
    irecv,
    probe,
    iprobe,
    mprobe,
    improbe,
    mrecv,
    imrecv,
    start,
    ..CALLS
};

static TIMED_WAITS: WaitCalls = WaitCalls {
    wait,
    wait_any,
    wait_all,
    wait_some,
};

static TIMED_TESTS: TestCalls = TestCalls {
    test,
    test_any,
    test_all,
    test_some,
};

unsafe extern "C" fn enable(_: bool) -> c_int {
    // SAFETY: this is that entry point.
    unsafe { module::enable_with(&TIMED_WAITS, &TIMED_TESTS) }
}

/// Each only jumps, unless its call may be the one to time.
macro_rules! timed {
    ($($name:ident($($argument:ident: $type:ty),*) as $routine:literal => $usual:expr;)+) => {$(
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            #[inline(never)]
            unsafe extern "C" fn time($($argument: $type),*) -> c_int {
                let _timer = Timer::begin_if_due(&$routine);
                // SAFETY: Open MPI's contract.
                unsafe { $usual($($argument),*) }
            }
            // SAFETY: Open MPI's contract.
            unsafe {
                match Timer::may_be_due() {
                    true => time($($argument),*),
                    false => $usual($($argument),*),
                }
            }
        }
    )+};
}

timed! {
    send_any(buffer: *const u8, count: usize, datatype: Datatype, peer: c_int, tag: c_int, mode: Mode, comm: Comm)
        as "MPI_Send" => module::send_any;
    isend_any(buffer: *const u8, count: usize, datatype: Datatype, peer: c_int, tag: c_int, mode: Mode, comm: Comm,
        request: *mut Request) as "MPI_Isend" => module::isend_any;
    recv(buffer: *mut u8, count: usize, datatype: Datatype, peer: c_int, tag: c_int, comm: Comm, status: *mut RawStatus)
        as "MPI_Recv" => CALLS.recv;
    irecv(buffer: *mut u8, count: usize, datatype: Datatype, peer: c_int, tag: c_int, comm: Comm, request: *mut Request)
        as "MPI_Irecv" => CALLS.irecv;
    probe(source: c_int, tag: c_int, comm: Comm, status: *mut RawStatus) as "MPI_Probe" => CALLS.probe;
    iprobe(source: c_int, tag: c_int, comm: Comm, found: *mut c_int, status: *mut RawStatus)
        as "MPI_Iprobe" => CALLS.iprobe;
    mprobe(source: c_int, tag: c_int, comm: Comm, handle: MessageSlot, status: *mut RawStatus)
        as "MPI_Mprobe" => CALLS.mprobe;
    improbe(source: c_int, tag: c_int, comm: Comm, found: *mut c_int, handle: MessageSlot, status: *mut RawStatus)
        as "MPI_Improbe" => CALLS.improbe;
    mrecv(buffer: *mut u8, count: usize, datatype: Datatype, handle: MessageSlot, status: *mut RawStatus)
        as "MPI_Mrecv" => CALLS.mrecv;
    imrecv(buffer: *mut u8, count: usize, datatype: Datatype, handle: MessageSlot, request: *mut Request)
        as "MPI_Imrecv" => CALLS.imrecv;
    start(count: usize, requests: *mut Request) as "MPI_Start" => CALLS.start;
    wait(request: *mut Request, status: *mut RawStatus) as "MPI_Wait" => WAITS.wait;
    wait_any(count: usize, requests: *mut Request, index: *mut c_int, status: *mut RawStatus)
        as "MPI_Waitany" => WAITS.wait_any;
    wait_all(count: usize, requests: *mut Request, statuses: *mut RawStatus) as "MPI_Waitall" => WAITS.wait_all;
    wait_some(count: usize, requests: *mut Request, done: *mut c_int, indices: *mut c_int, statuses: *mut RawStatus)
        as "MPI_Waitsome" => WAITS.wait_some;
    test(request: *mut Request, is_complete: *mut c_int, status: *mut RawStatus) as "MPI_Test" => TESTS.test;
    test_any(count: usize, requests: *mut Request, index: *mut c_int, is_complete: *mut c_int, status: *mut RawStatus)
        as "MPI_Testany" => TESTS.test_any;
    test_all(count: usize, requests: *mut Request, is_complete: *mut c_int, statuses: *mut RawStatus)
        as "MPI_Testall" => TESTS.test_all;
    test_some(count: usize, requests: *mut Request, done: *mut c_int, indices: *mut c_int, statuses: *mut RawStatus)
        as "MPI_Testsome" => TESTS.test_some;
}

// A message of one cache line takes less than reading the clock, and is counted once it has left.

#[inline(always)]
fn try_send_tiny(worker: &Worker, to: Endpoint, envelope: Envelope, block: Block) -> bool {
    let is_sent = worker.try_send_tiny(to, envelope, block);
    if is_sent {
        observe_tiny(to, block.len());
    }
    is_sent
}

#[inline(never)]
fn observe_tiny(to: Endpoint, len: usize) {
    // It keeps the time of a rank that makes no other calls.
    let _timer = Timer::begin(&"MPI_Send");
    pml().worker.observe_tiny(to, len);
}

unsafe extern "C" fn send(
    buffer: *const u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    mode: Mode,
    comm: Comm,
) -> c_int {
    let call = Call::new(buffer, count, datatype, peer, tag, comm);
    // SAFETY: Open MPI's contract.
    unsafe {
        if crate::send::at_once(pml(), &call, mode, try_send_tiny) {
            return SUCCESS;
        }
        send_any(buffer, count, datatype, peer, tag, mode, comm)
    }
}

unsafe extern "C" fn isend(
    buffer: *const u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    mode: Mode,
    comm: Comm,
    request: *mut Request,
) -> c_int {
    let call = Call::new(buffer, count, datatype, peer, tag, comm);
    // SAFETY: Open MPI's contract.
    unsafe {
        if crate::send::at_once(pml(), &call, mode, try_send_tiny) {
            request.write(Request::empty());
            return SUCCESS;
        }
        isend_any(buffer, count, datatype, peer, tag, mode, comm, request)
    }
}
