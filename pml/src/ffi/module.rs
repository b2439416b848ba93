//! The entry points of the PML's module.

use std::ffi::c_int;

use rucx::raw::Worker;
use rucx_ompi::pml::{self as ompi, Call, MessageSlot, Mode, PmlCalls, Proc, SUCCESS};
use rucx_ompi::request::{RawStatus, Request, TestCalls, WaitCalls};
use rucx_ompi::{Comm, Datatype, layout, process};
use rucx_runtime::{Group, mpi};

use super::polls::TESTS;
use super::waits::WAITS;
use crate::instance::{pml, running};
use crate::matched::{self, MatchedMessage};
use crate::request::{Kind, PmlRequest};
use crate::status::described;
use crate::{contexts, faults, receive, send};

pub static CALLS: PmlCalls = PmlCalls {
    add_procs,
    del_procs,
    enable,
    progress,
    add_comm,
    del_comm,
    irecv_init,
    irecv,
    recv,
    isend_init,
    isend,
    send,
    iprobe,
    probe,
    improbe,
    mprobe,
    imrecv,
    mrecv,
    start,
    request_free,
    request_cancel,
    revoke_comm,
    dump,
};

/// Peers are looked up on first use, so the engine has nothing to add.
unsafe extern "C" fn add_procs(procs: *mut *mut Proc, count: usize) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match (ompi::check_selected(procs, count), pml().tolerance) {
            (SUCCESS, Some(tolerance)) => tolerance.add_procs(procs, count),
            (code, _) => code,
        }
    }
}

/// Called once, during finalization, when the communicators are gone. Leaving ends the sends whose requests
/// were freed only if the SPML has left before, which `quirks/shared_mpi.c` sees to.
extern "C" fn del_procs(_: *mut *mut Proc, _: usize) -> c_int {
    let pml = pml();
    pml.communicators.finish(&pml.runtime);
    pml.runtime.leave();
    SUCCESS
}

/// Called once, during initialization, before the first communicator is added.
unsafe extern "C" fn enable(_: bool) -> c_int {
    // SAFETY: this is that entry point.
    unsafe { enable_with(&WAITS, &TESTS) }
}

/// # Safety
/// Only as the module's `enable`.
pub(super) unsafe fn enable_with(waits: &'static WaitCalls, tests: &'static TestCalls) -> c_int {
    pml().runtime.begin_report();
    // SAFETY: the predefined objects exist by now, no other thread is in MPI, and the requests of an
    // earlier life have ended with it.
    unsafe {
        if let Err(difference) = layout::check_fields() {
            process::abort_job(difference);
        }
        // Open MPI's own tests are where it looks for failures.
        waits.install(pml().tolerance.is_none().then_some(tests));
        rucx_ompi::launcher::refresh();
        rucx_ompi::groups::number_without_launcher();
        Comm::honour_holds();
        Comm::watch_splits(next_split);
    }
    SUCCESS
}

/// A later life may have another PML, whose communicators have no group.
extern "C" fn next_split(parent: Comm) -> u32 {
    running().map_or(0, |_| contexts::next_split(parent))
}

extern "C" fn progress() -> c_int {
    let Some(pml) = running() else { return 0 };
    let events = pml.runtime.poll_for_open_mpi(&pml.requests);
    if pml.tolerance.is_some() {
        pml.runtime.failures().announce_losses();
    }
    events as c_int
}

unsafe extern "C" fn add_comm(comm: Comm) -> c_int {
    let pml = pml();
    // A session may ask for threads after the PML has started without. Each of its threads makes a
    // communicator, or is handed one, before any other call.
    if process::has_threads() {
        pml.worker.allow_threads();
        pml.requests.allow_threads();
    }
    // SAFETY: this is that entry point.
    unsafe { pml.communicators.add(&pml.runtime, comm) };
    SUCCESS
}

unsafe extern "C" fn del_comm(comm: Comm) -> c_int {
    if let Some(pml) = running() {
        // SAFETY: this is that entry point.
        unsafe { pml.communicators.remove(&pml.runtime, comm) };
    }
    SUCCESS
}

extern "C" fn revoke_comm(comm: Comm, collectives_only: bool) -> c_int {
    faults::revoke(&pml().runtime, comm, collectives_only);
    SUCCESS
}

extern "C" fn dump(comm: Comm, _verbose: c_int) -> c_int {
    let pml = pml();
    mpi::dump(
        &pml.worker,
        pml.runtime.directory(),
        Group::of(comm).context(),
    );
    SUCCESS
}

// `send`, `isend` and `irecv` try the shortest path, which calls nothing and so spills few
// registers, and otherwise jump to a general function.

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
        if send::at_once(pml(), &call, mode, Worker::try_send_tiny) {
            return SUCCESS;
        }
        send_any(buffer, count, datatype, peer, tag, mode, comm)
    }
}

#[inline(never)]
pub(super) unsafe extern "C" fn send_any(
    buffer: *const u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    mode: Mode,
    comm: Comm,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        send::blocking(
            pml(),
            &Call::new(buffer, count, datatype, peer, tag, comm),
            mode,
        )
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
        if send::at_once(pml(), &call, mode, Worker::try_send_tiny) {
            request.write(Request::empty());
            return SUCCESS;
        }
        isend_any(buffer, count, datatype, peer, tag, mode, comm, request)
    }
}

#[inline(never)]
pub(super) unsafe extern "C" fn isend_any(
    buffer: *const u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    mode: Mode,
    comm: Comm,
    request: *mut Request,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let started = send::nonblocking(
            pml(),
            &Call::new(buffer, count, datatype, peer, tag, comm),
            mode,
        );
        request.write(started.unwrap_or_else(|_| Request::null()));
        started.err().unwrap_or(SUCCESS)
    }
}

unsafe extern "C" fn isend_init(
    buffer: *const u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    mode: Mode,
    comm: Comm,
    request: *mut Request,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        make_persistent(
            &Call::new(buffer, count, datatype, peer, tag, comm),
            Kind::Send(mode),
            request,
        )
    }
}

unsafe extern "C" fn irecv_init(
    buffer: *mut u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    comm: Comm,
    request: *mut Request,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        make_persistent(
            &Call::new(buffer, count, datatype, peer, tag, comm),
            Kind::Receive,
            request,
        )
    }
}

unsafe fn make_persistent(call: &Call, kind: Kind, request: *mut Request) -> c_int {
    let made = pml().requests.persistent(call, kind);
    // SAFETY: Open MPI's contract.
    unsafe { request.write(made) };
    SUCCESS
}

unsafe extern "C" fn recv(
    buffer: *mut u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    comm: Comm,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        receive::blocking(pml(), &Call::new(buffer, count, datatype, peer, tag, comm))
            .report(status)
    }
}

unsafe extern "C" fn irecv(
    buffer: *mut u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    comm: Comm,
    request: *mut Request,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let call = Call::new(buffer, count, datatype, peer, tag, comm);
        match receive::try_post(pml(), &call, |handle| request.write(handle)) {
            Some(code) => code,
            None => irecv_any(buffer, count, datatype, peer, tag, comm, request),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn irecv_any(
    buffer: *mut u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    comm: Comm,
    request: *mut Request,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        request.write(receive::nonblocking(
            pml(),
            &Call::new(buffer, count, datatype, peer, tag, comm),
        ))
    };
    SUCCESS
}

unsafe extern "C" fn probe(source: c_int, tag: c_int, comm: Comm, status: *mut RawStatus) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { peek(source, tag, comm, None, status) }
}

unsafe extern "C" fn iprobe(
    source: c_int,
    tag: c_int,
    comm: Comm,
    found: *mut c_int,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        if pml().worker.glance_for_messages() {
            found.write(0);
            return SUCCESS;
        }
        poll_and_peek(source, tag, comm, found, status)
    }
}

#[inline(never)]
unsafe extern "C" fn poll_and_peek(
    source: c_int,
    tag: c_int,
    comm: Comm,
    found: *mut c_int,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { peek(source, tag, comm, Some(found), status) }
}

/// Blocks unless there is a flag to say whether a message was `found`.
#[inline(always)]
unsafe fn peek(
    source: c_int,
    tag: c_int,
    comm: Comm,
    found: Option<*mut c_int>,
    status: *mut RawStatus,
) -> c_int {
    let result = receive::probe(pml(), Worker::probe, [source, tag], comm, found.is_none());
    // SAFETY: Open MPI's contract.
    unsafe {
        if let Some(found) = found {
            found.write(matches!(result, Ok(Some(_))).into());
        }
        match result {
            Ok(Some(message)) => described(message, SUCCESS).report(status),
            other => other.err().unwrap_or(SUCCESS),
        }
    }
}

unsafe extern "C" fn mprobe(
    source: c_int,
    tag: c_int,
    comm: Comm,
    handle: MessageSlot,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { reserve(source, tag, comm, None, handle, status) }
}

unsafe extern "C" fn improbe(
    source: c_int,
    tag: c_int,
    comm: Comm,
    found: *mut c_int,
    handle: MessageSlot,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { reserve(source, tag, comm, Some(found), handle, status) }
}

/// As [`peek`], but takes the message out of matching.
#[inline(always)]
unsafe fn reserve(
    source: c_int,
    tag: c_int,
    comm: Comm,
    found: Option<*mut c_int>,
    handle: MessageSlot,
    status: *mut RawStatus,
) -> c_int {
    let result = receive::probe(
        pml(),
        Worker::probe_and_match,
        [source, tag],
        comm,
        found.is_none(),
    );
    // SAFETY: Open MPI's contract.
    unsafe {
        if let Some(found) = found {
            found.write(matches!(result, Ok(Some(_))).into());
        }
        let Ok(Some(matched)) = result else {
            handle.write(ompi::null_message());
            return result.err().unwrap_or(SUCCESS);
        };
        let (made, message) = matched::into_handle(pml(), matched, comm);
        handle.write(made);
        described(message, SUCCESS).report(status)
    }
}

unsafe extern "C" fn mrecv(
    buffer: *mut u8,
    count: usize,
    datatype: Datatype,
    handle: MessageSlot,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        MatchedMessage::take(handle)
            .receive(pml(), buffer, count, datatype)
            .report(status)
    }
}

unsafe extern "C" fn imrecv(
    buffer: *mut u8,
    count: usize,
    datatype: Datatype,
    handle: MessageSlot,
    request: *mut Request,
) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        request.write(MatchedMessage::take(handle).start_receive(pml(), buffer, count, datatype))
    };
    SUCCESS
}

/// The array may also hold null pointers and other components' requests.
unsafe extern "C" fn start(count: usize, requests: *mut Request) -> c_int {
    let mut result = SUCCESS;
    for index in 0..count {
        // SAFETY: Open MPI's contract; every PML request in the process is ours.
        unsafe {
            if let Some(request) = requests
                .cast::<Option<Request>>()
                .add(index)
                .read()
                .filter(|request| request.is_pml())
            {
                let code = start_persistent(PmlRequest::from_handle(request));
                result = if result == SUCCESS { code } else { result };
            }
        }
    }
    result
}

/// A failure is in the request's status too, since `MPI_Startall` ignores the result.
unsafe fn start_persistent(request: PmlRequest) -> c_int {
    let pml = pml();
    // SAFETY: Open MPI's contract; the request holds its call's handles.
    unsafe {
        match pml.requests.activate(request) {
            (Kind::Send(mode), call) => send::restart_request(pml, request, &call, mode),
            (Kind::Receive, call) => {
                receive::start_request(pml, request, &call, Group::of(call.comm));
                SUCCESS
            }
        }
    }
}

/// An operation that is still running goes on.
unsafe extern "C" fn request_free(handle: *mut Request) -> c_int {
    // SAFETY: Open MPI's contract; this function is found only in our requests.
    let request = unsafe { PmlRequest::from_handle(handle.replace(Request::null())) };
    if let Some(pml) = running() {
        // SAFETY: the handle has just been set to null.
        unsafe { pml.requests.free(request) };
    }
    SUCCESS
}

unsafe extern "C" fn request_cancel(request: Request, _: c_int) -> c_int {
    // SAFETY: this function is found only in our requests.
    (pml().requests).cancel(&pml().worker, unsafe { PmlRequest::from_handle(request) });
    SUCCESS
}
