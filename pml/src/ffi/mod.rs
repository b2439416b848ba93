//! The functions that Open MPI calls.
//!
//! They share one safety condition, "the host's contract": the arguments are what the PML
//! interface promises, and the program keeps MPI's rules for its buffers and handles. A panic
//! aborts the process before it can reach C.

mod waits;

use std::ffi::c_int;

use rucx::raw::Worker;
use rucx_ompi::pml::{self as host, Call, MessageSlot, Mode, PmlCalls, Proc, SUCCESS};
use rucx_ompi::request::{RawStatus, Request};
use rucx_ompi::{Comm, Datatype, layout, process};

use self::waits::WAITS;
use crate::comm::CommState;
use crate::completion::described;
use crate::receive::Reservation;
use crate::request::{Kind, PmlRequest};
use crate::{pml, running};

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
    // SAFETY: the host's contract.
    unsafe {
        match (host::check_selected(procs, count), pml().tolerance) {
            (SUCCESS, Some(tolerance)) => tolerance.add_procs(procs, count),
            (code, _) => code,
        }
    }
}

/// Called once, during finalization, when the communicators are gone.
extern "C" fn del_procs(_: *mut *mut Proc, _: usize) -> c_int {
    Comm::honour_holds(false);
    pml().summarize_unreceived();
    pml().drain();
    SUCCESS
}

/// Called once, during initialization, before the first communicator is added.
unsafe extern "C" fn enable(_: bool) -> c_int {
    // SAFETY: the predefined objects exist by now, and no other thread is in MPI.
    unsafe {
        if let Err(difference) = layout::check_fields() {
            process::abort_job(difference);
        }
        WAITS.install();
        rucx_ompi::launcher::refresh();
        rucx_ompi::groups::number_without_launcher();
    }
    Comm::honour_holds(true);
    SUCCESS
}

extern "C" fn progress() -> c_int {
    running().map_or(0, |pml| pml.poll() as c_int)
}

unsafe extern "C" fn add_comm(comm: Comm) -> c_int {
    // SAFETY: this is that entry point.
    unsafe { pml().add_comm(comm) };
    SUCCESS
}

unsafe extern "C" fn del_comm(comm: Comm) -> c_int {
    if let Some(pml) = running() {
        // SAFETY: this is that entry point.
        unsafe { pml.del_comm(comm) };
    }
    SUCCESS
}

extern "C" fn revoke_comm(comm: Comm, collectives_only: bool) -> c_int {
    pml().revoke(comm, collectives_only);
    SUCCESS
}

extern "C" fn dump(comm: Comm, _verbose: c_int) -> c_int {
    pml().dump(CommState::of(comm).context);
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
    // SAFETY: the host's contract.
    unsafe {
        if pml().send_at_once(&call, mode, Worker::try_send_tiny) {
            return SUCCESS;
        }
        send_any(buffer, count, datatype, peer, tag, mode, comm)
    }
}

#[inline(never)]
unsafe extern "C" fn send_any(
    buffer: *const u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    mode: Mode,
    comm: Comm,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe { pml().send(&Call::new(buffer, count, datatype, peer, tag, comm), mode) }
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
    // SAFETY: the host's contract.
    unsafe {
        if pml().send_at_once(&call, mode, Worker::try_send_tiny) {
            request.write(Request::empty());
            return SUCCESS;
        }
        isend_any(buffer, count, datatype, peer, tag, mode, comm, request)
    }
}

#[inline(never)]
unsafe extern "C" fn isend_any(
    buffer: *const u8,
    count: usize,
    datatype: Datatype,
    peer: c_int,
    tag: c_int,
    mode: Mode,
    comm: Comm,
    request: *mut Request,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        let started = pml().isend(&Call::new(buffer, count, datatype, peer, tag, comm), mode);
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
    // SAFETY: the host's contract.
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
    // SAFETY: the host's contract.
    unsafe {
        make_persistent(
            &Call::new(buffer, count, datatype, peer, tag, comm),
            Kind::Receive,
            request,
        )
    }
}

unsafe fn make_persistent(call: &Call, kind: Kind, request: *mut Request) -> c_int {
    let made = pml().new_persistent_request(call, kind);
    // SAFETY: the host's contract.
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
    // SAFETY: the host's contract.
    unsafe {
        pml()
            .recv(&Call::new(buffer, count, datatype, peer, tag, comm))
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
    // SAFETY: the host's contract.
    unsafe {
        let call = Call::new(buffer, count, datatype, peer, tag, comm);
        match pml().try_irecv(&call, |handle| request.write(handle)) {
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
    // SAFETY: the host's contract.
    unsafe { request.write(pml().irecv(&Call::new(buffer, count, datatype, peer, tag, comm))) };
    SUCCESS
}

unsafe extern "C" fn probe(source: c_int, tag: c_int, comm: Comm, status: *mut RawStatus) -> c_int {
    // SAFETY: the host's contract.
    unsafe { peek(source, tag, comm, None, status) }
}

unsafe extern "C" fn iprobe(
    source: c_int,
    tag: c_int,
    comm: Comm,
    found: *mut c_int,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe { peek(source, tag, comm, Some(found), status) }
}

/// Blocks unless there is a flag to say whether a message was `found`.
unsafe fn peek(
    source: c_int,
    tag: c_int,
    comm: Comm,
    found: Option<*mut c_int>,
    status: *mut RawStatus,
) -> c_int {
    let result = pml().probe(Worker::probe, source, tag, comm, found.is_none());
    // SAFETY: the host's contract.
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
    // SAFETY: the host's contract.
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
    // SAFETY: the host's contract.
    unsafe { reserve(source, tag, comm, Some(found), handle, status) }
}

/// As [`peek`], but takes the message out of matching.
unsafe fn reserve(
    source: c_int,
    tag: c_int,
    comm: Comm,
    found: Option<*mut c_int>,
    handle: MessageSlot,
    status: *mut RawStatus,
) -> c_int {
    let result = pml().probe(Worker::probe_and_match, source, tag, comm, found.is_none());
    // SAFETY: the host's contract.
    unsafe {
        if let Some(found) = found {
            found.write(matches!(result, Ok(Some(_))).into());
        }
        let Ok(Some(matched)) = result else {
            handle.write(host::null_message());
            return result.err().unwrap_or(SUCCESS);
        };
        let message = matched.message;
        let state = Box::into_raw(Box::new(Reservation::new(matched, comm)));
        handle.write(host::new_message(
            comm,
            message.envelope.source,
            message.len,
            state.cast(),
        ));
        described(message, SUCCESS).report(status)
    }
}

unsafe fn redeem(handle: MessageSlot) -> Reservation {
    // SAFETY: by the host's contract the handle came from `reserve`, which boxed its state.
    *unsafe { Box::from_raw(host::take_message(handle).cast()) }
}

unsafe extern "C" fn mrecv(
    buffer: *mut u8,
    count: usize,
    datatype: Datatype,
    handle: MessageSlot,
    status: *mut RawStatus,
) -> c_int {
    // SAFETY: the host's contract.
    unsafe {
        pml()
            .mrecv(redeem(handle), buffer, count, datatype)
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
    // SAFETY: the host's contract.
    unsafe { request.write(pml().imrecv(redeem(handle), buffer, count, datatype)) };
    SUCCESS
}

/// The array may also hold null pointers and other components' requests.
unsafe extern "C" fn start(count: usize, requests: *mut Request) -> c_int {
    let mut result = SUCCESS;
    for index in 0..count {
        // SAFETY: the host's contract; every PML request in the process is ours.
        unsafe {
            if let Some(request) = requests
                .cast::<Option<Request>>()
                .add(index)
                .read()
                .filter(|request| request.is_pml())
            {
                let code = pml().start(PmlRequest::from_host(request));
                result = if result == SUCCESS { code } else { result };
            }
        }
    }
    result
}

/// An operation that is still running goes on.
unsafe extern "C" fn request_free(handle: *mut Request) -> c_int {
    // SAFETY: the host's contract; this function is found only in our requests.
    let request = unsafe { PmlRequest::from_host(handle.replace(Request::null())) };
    if let Some(pml) = running() {
        pml.free(request);
    }
    SUCCESS
}

unsafe extern "C" fn request_cancel(request: Request, _: c_int) -> c_int {
    // SAFETY: this function is found only in our requests.
    pml().cancel(unsafe { PmlRequest::from_host(request) });
    SUCCESS
}
