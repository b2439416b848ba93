//! Runs a schedule among the ranks of a communicator.

use std::cell::RefCell;
use std::ffi::c_int;

use rucx::raw::collective::{Buffers, Channel, Executor, Failure, Member, Schedule, Workspace};
use rucx::raw::{Endpoint, Envelope, Error, Worker};
use rucx_ompi::Comm;
use rucx_ompi::coll::{self, WrappedSend};
use rucx_ompi::pml::{ERR_TRUNCATE, SUCCESS};
use rucx_runtime::mpi::{Awaited, Needs};
use rucx_runtime::{Group, Runtime, runtime_of_pml};

/// A collective keeps its communicator's context, and its negative tag keeps it from the program's
/// receives. Revocation relies on both.
struct CommChannel<'call> {
    runtime: &'call Runtime,
    comm: Comm<'call>,
    group: &'call Group<'call>,
    tag: c_int,
    /// Present if another PML must see each send.
    wrapped_sends: Option<RefCell<Vec<WrappedSend>>>,
}

impl Channel for CommChannel<'_> {
    /// MPI's code.
    type Error = c_int;

    #[inline(always)]
    fn worker(&self) -> &Worker {
        self.runtime.worker()
    }

    #[inline(always)]
    fn member(&self) -> Member {
        let (rank, size) = (self.group.rank(), self.group.size());
        Member { rank, size }
    }

    #[inline(always)]
    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>> {
        self.group.endpoint(self.runtime, rank)
    }

    #[inline(always)]
    fn envelope(&self, from: usize, _to: usize) -> Envelope {
        let source = from as u32;
        Envelope {
            source,
            ..self.group.envelope(self.tag)
        }
    }

    fn error(&self, failure: Failure) -> c_int {
        match failure {
            Failure::Engine(error) => self.runtime.failures().error_code(&error),
            Failure::Length(_) => ERR_TRUNCATE,
        }
    }

    #[inline(always)]
    fn divert(&self, to: usize, bytes: &[u8]) -> bool {
        let Some(sends) = &self.wrapped_sends else {
            return false;
        };
        (sends.borrow_mut()).push(WrappedSend::start(self.comm, to, self.tag, bytes));
        true
    }
}

/// Blocks until this rank's part has ended, and returns MPI's code.
///
/// # Safety
/// As for [`Executor::new`], until this returns.
#[inline(always)]
pub unsafe fn run(schedule: impl Schedule, buffers: Buffers, comm: Comm, tag: c_int) -> c_int {
    // SAFETY: the reference ends with this call.
    let runtime = unsafe { runtime_of_pml() }.expect("rucx is the PML");
    let channel = CommChannel {
        runtime,
        comm,
        group: Group::of(comm),
        tag,
        wrapped_sends: coll::is_wrapped().then(RefCell::default),
    };
    let result = {
        let (context, mut workspace) = (channel.group.context(), Workspace::default());
        // SAFETY: as the caller promises, and the wait lasts until the executor has ended.
        let mut executor = unsafe { Executor::new(schedule, &channel, buffers, &mut workspace) };
        let awaited = || Awaited::Collective { context, tag };
        runtime.wait_in_mpi((), Needs::Engine, awaited, || executor.advance())
    };
    let mut code = result.err().unwrap_or(SUCCESS);
    if let Some(sends) = channel.wrapped_sends {
        for sent in sends.into_inner().into_iter().map(WrappedSend::finish) {
            code = if code == SUCCESS { sent } else { code };
        }
    }
    code
}
