//! The component's entry points, which only convert and delegate. Open MPI's contract for each is that of the
//! routine that it serves.

use std::ffi::c_int;
use std::ptr::NonNull;

use rucx_ompi::coll::{Arguments, Caller, CollCalls, RawArguments, Routine};
use rucx_ompi::pml::{Call, SUCCESS};
use rucx_ompi::reduction::Op;
use rucx_ompi::request::Request;
use rucx_ompi::{Comm, Datatype};
use rucx_runtime::{Timer, is_recording};

use crate::arrays::Staging;
use crate::communicator::Communicator;
use crate::operation::LastKernel;
use crate::request::{CollRequest, Home};
use crate::runtime::{error_code, runtime};
use crate::translate::{among_neighbors, translate};
use crate::{exchange, operation, selection, short};

pub static CALLS: CollCalls = CollCalls {
    is_wanted: selection::is_wanted,
    priority: selection::priority,
    run,
    start,
    reduce_local,
    restart,
    request_free,
};

/// It only jumps, so that each short path has its own few registers.
unsafe extern "C" fn run(arguments: *const RawArguments, comm: Comm) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        match is_recording() && Timer::may_be_due() {
            true => run_timed(arguments, comm),
            false => run_untimed(arguments, comm),
        }
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn run_timed(arguments: *const RawArguments, comm: Comm) -> c_int {
    let _timer = Timer::begin_if_due(&"a collective");
    // SAFETY: Open MPI's contract.
    unsafe { run_untimed(arguments, comm) }
}

#[inline(always)]
unsafe fn run_untimed(arguments: *const RawArguments, comm: Comm) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let run = match Arguments::new(arguments, comm).routine() {
            Routine::Barrier => run_short::<{ Routine::Barrier as u32 }>,
            Routine::Broadcast => run_short::<{ Routine::Broadcast as u32 }>,
            Routine::Reduce => run_short::<{ Routine::Reduce as u32 }>,
            Routine::Allreduce => run_short::<{ Routine::Allreduce as u32 }>,
            Routine::Scan => run_short::<{ Routine::Scan as u32 }>,
            Routine::Exscan => run_short::<{ Routine::Exscan as u32 }>,
            Routine::Gather => run_short::<{ Routine::Gather as u32 }>,
            Routine::Scatter => run_short::<{ Routine::Scatter as u32 }>,
            Routine::ReduceScatterBlock => run_short::<{ Routine::ReduceScatterBlock as u32 }>,
            Routine::Allgather => run_short::<{ Routine::Allgather as u32 }>,
            Routine::Alltoall => run_short::<{ Routine::Alltoall as u32 }>,
            Routine::Allgatherv => run_short::<{ Routine::Allgatherv as u32 }>,
            Routine::ReduceScatter => run_schedule,
            _ => run_exchange,
        };
        run(arguments, comm)
    }
}

#[inline(never)]
unsafe extern "C" fn run_short<const ROUTINE: u32>(raw: *const RawArguments, comm: Comm) -> c_int {
    // SAFETY: Open MPI's contract. `run_untimed` has matched the routine, and the schedule follows a short path that declines.
    unsafe {
        let arguments = Arguments::new(raw, comm);
        std::hint::assert_unchecked(arguments.routine() as u32 == ROUTINE);
        match short::attempt(arguments, true) {
            true => SUCCESS,
            false => run_schedule(raw, comm),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn run_exchange(raw: *const RawArguments, comm: Comm) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe {
        let arguments = Arguments::new(raw, comm);
        match arguments.routine() {
            Routine::Gatherv => exchange::with_root::<false, true>(arguments),
            Routine::Scatterv => exchange::with_root::<true, false>(arguments),
            Routine::Alltoallv | Routine::Alltoallw => {
                exchange::with_all(arguments).unwrap_or_else(|| run_schedule(raw, comm))
            }
            routine => exchange::with_neighbors(arguments, among_neighbors(routine)),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn run_schedule(arguments: *const RawArguments, comm: Comm) -> c_int {
    let (communicator, mut staging) = (Communicator::of(comm), Staging::default());
    // SAFETY: Open MPI's contract, and the call has ended when this returns.
    unsafe {
        let Some(call) = translate(
            Arguments::new(arguments, comm),
            communicator,
            &communicator.last_kernel,
            &mut staging,
        ) else {
            return SUCCESS;
        };
        staging.load();
        let sequence = &communicator.blocking;
        if let Err(failure) = sequence.run(
            &call,
            &runtime().blocking_in_collective(sequence.party().context),
        ) {
            return error_code(&failure);
        }
        staging.store();
    }
    SUCCESS
}

unsafe extern "C" fn start(
    raw: *const RawArguments,
    comm: Comm,
    caller: Caller,
    handle: *mut Request,
) -> c_int {
    // SAFETY: Open MPI's contract, and a request follows a short path that declines.
    unsafe {
        handle.write(Request::empty());
        let arguments = Arguments::new(raw, comm);
        let may_be_short = caller == Caller::Program
            && matches!(arguments.routine(), Routine::Barrier | Routine::Allreduce);
        match may_be_short && short::attempt(arguments, false) {
            true => SUCCESS,
            false => start_request(raw, comm, caller, handle),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn start_request(
    arguments: *const RawArguments,
    comm: Comm,
    caller: Caller,
    handle: *mut Request,
) -> c_int {
    let _timer = Timer::begin(&"a collective");
    let (communicator, mut staging) = (Communicator::of(comm), Staging::default());
    // SAFETY: Open MPI's contract. The request keeps the staging and the communicator.
    unsafe {
        let arguments = Arguments::new(arguments, comm);
        let sequence = match caller {
            Caller::Program => Some(communicator.nonblocking()),
            Caller::ProgramForLater => None,
            Caller::Library => Some(&communicator.library().others),
            Caller::Proposal | Caller::Consent | Caller::Activation => {
                handle.write(construct(arguments, communicator, caller));
                return SUCCESS;
            }
        };
        // The library's calls may overlap the program's.
        let own_kernel = LastKernel::default();
        let last_kernel = if caller == Caller::Library {
            &own_kernel
        } else {
            &communicator.last_kernel
        };
        let call = translate(arguments, communicator, last_kernel, &mut staging);
        if caller == Caller::ProgramForLater {
            let work = call.map(|call| {
                (
                    call,
                    Home::Own(Box::new(communicator.persistent_sequence(comm))),
                )
            });
            handle.write(CollRequest::new(comm, work, staging, None, true).handle());
        } else if let Some((call, sequence)) = call.zip(sequence) {
            let request = CollRequest::new(
                comm,
                Some((call, Home::Shared(NonNull::from(sequence)))),
                staging,
                None,
                false,
            );
            if let Some(code) = request.launch() {
                request.destroy();
                return code;
            }
            handle.write(request.handle());
        }
    }
    SUCCESS
}

/// A step of a constructor of communicators.
#[inline(never)]
unsafe fn construct(
    arguments: Arguments,
    communicator: &Communicator,
    step: Caller,
) -> Request<'static> {
    let (agreements, comm) = (&communicator.library().agreements, arguments.comm);
    // SAFETY: Open MPI's contract, for one int on each side.
    unsafe {
        let own = arguments.send().first().buffer.cast::<c_int>().read();
        let result = arguments.receive().first().buffer.cast();
        match step {
            Caller::Proposal => agreements.propose(comm, own, result),
            Caller::Consent => agreements.consent(comm, own, result),
            // It holds back messages until all have added the communicator, and the engine keeps those anyway.
            _ => Request::empty(),
        }
    }
}

unsafe extern "C" fn reduce_local(
    from: *const u8,
    into: *mut u8,
    count: usize,
    datatype: Datatype,
    op: Op,
) -> c_int {
    let [from, into] =
        [from, into].map(|buffer| Call::new(buffer, count, datatype, 0, 0, Comm::alone()));
    // SAFETY: Open MPI's contract.
    unsafe { operation::reduce_local(op, &from, &into) };
    SUCCESS
}

unsafe extern "C" fn restart(count: usize, requests: *mut Request) -> c_int {
    // SAFETY: Open MPI's contract. It passes only requests that have this function.
    unsafe {
        for request in (0..count).map(|index| requests.add(index).read()) {
            request.activate();
            CollRequest::of(request).run();
        }
    }
    SUCCESS
}

unsafe extern "C" fn request_free(handle: *mut Request) -> c_int {
    // SAFETY: Open MPI's contract. It passes only requests that have this function.
    unsafe {
        let code = CollRequest::of(handle.read()).free();
        if code == SUCCESS {
            handle.write(Request::null());
        }
        code
    }
}
