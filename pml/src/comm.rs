//! What the PML keeps for each communicator.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rucx::raw::{Endpoint, Envelope, Error, Pattern};
use rucx_ompi::pml::{ANY_SOURCE, ANY_TAG};
use rucx_ompi::{Comm, CommHold, process};

use crate::Pml;

const UNRESOLVED: u32 = u32::MAX;

pub struct CommState<'comm> {
    comm: Comm<'comm>,
    pub context: u64,
    rank: u32,
    pub is_permanent: bool,
    /// Each peer's endpoint, looked up on first use.
    endpoints: Box<[AtomicU32]>,
}

impl<'comm> CommState<'comm> {
    #[inline(always)]
    pub fn of(comm: Comm<'comm>) -> &'comm Self {
        // SAFETY: the word is null or was set by `add_comm`, and `del_comm` is the communicator's
        // last act.
        unsafe { comm.state().cast::<Self>().as_ref() }.expect("the communicator was added")
    }

    #[inline(always)]
    pub fn envelope(&self, tag: c_int) -> Envelope {
        Envelope {
            context: self.context,
            source: self.rank,
            tag,
        }
    }

    #[inline(always)]
    pub fn known_endpoint(&self, rank: c_int) -> Option<Endpoint> {
        let bits = self.endpoints[rank as usize].load(Relaxed);
        (bits != UNRESOLVED).then(|| Endpoint::from_bits(bits))
    }

    /// What a receive or probe accepts and the peer that it names, unless that peer is new.
    #[inline(always)]
    pub fn known_pattern(&self, source: c_int, tag: c_int) -> Option<(Pattern, Option<Endpoint>)> {
        let from = match source {
            ANY_SOURCE => None,
            rank => Some(self.known_endpoint(rank)?),
        };
        let (source, tag) = (from.map(|_| source as u32), (tag != ANY_TAG).then_some(tag));
        Some((Pattern::new(self.context, source, tag), from))
    }

    /// Keeps the communicator, and so its context number, from being freed.
    #[inline(always)]
    pub fn hold(&self) -> Option<CommHold> {
        (!self.is_permanent).then(|| self.comm.hold())
    }
}

impl Pml {
    /// Messages that came before this call simply wait in the engine.
    ///
    /// # Safety
    /// Only from the entry point of this name.
    pub unsafe fn add_comm(&self, comm: Comm) {
        self.follow_thread_level();
        if comm.state().is_null() {
            comm.prepare();
            self.addresses.expect_calls(&self.worker, comm);
            let state = CommState {
                comm,
                context: self.open_context(comm),
                rank: comm.rank(),
                is_permanent: comm.is_permanent(),
                endpoints: (0..comm.peer_count())
                    .map(|_| AtomicU32::new(UNRESOLVED))
                    .collect(),
            };
            // SAFETY: `del_comm` undoes both, and the word's readers expect a `CommState`.
            unsafe {
                self.directory.lock().add(state.context, comm.detach());
                comm.set_state(Box::into_raw(Box::new(state)).cast());
            }
        }
    }

    /// # Safety
    /// Only from the entry point of this name.
    pub unsafe fn del_comm(&self, comm: Comm) {
        // The permanent ones go first.
        if comm.is_permanent() {
            Comm::honour_holds(false);
        }
        let state = comm.state().cast::<CommState>();
        // SAFETY: as the caller promises.
        unsafe { comm.set_state(std::ptr::null_mut()) };
        if !state.is_null() {
            // SAFETY: `add_comm` made the box, and nothing uses the communicator any more.
            let state = unsafe { Box::from_raw(state) };
            self.note_dropped_from(state.context);
            let is_finalizing = (self.directory.lock()).remove(state.context, state.is_permanent);
            // What arrives during finalization is left for the summary.
            match is_finalizing && self.tolerance.is_none() {
                true => self.worker.drop_context(state.context),
                false => self.close_context(state.context),
            }
        }
    }

    #[inline(always)]
    pub fn endpoint(&self, state: &CommState, rank: c_int) -> Result<Endpoint, Box<Error>> {
        state
            .known_endpoint(rank)
            .map_or_else(|| self.resolve(state, rank as usize), Ok)
    }

    #[cold]
    fn resolve(&self, state: &CommState, rank: usize) -> Result<Endpoint, Box<Error>> {
        let name = state.comm.peer_name(rank);
        let look_up = || (self.addresses).look_up(name, self.known_failure(state.comm, rank));
        // The name of another job's process may have been that of an earlier one.
        let endpoint = match (!process::shares_job(name)).then(look_up) {
            Some(Ok(address)) => self.worker.endpoint_at(name, &address),
            Some(Err(error)) => self.worker.endpoint(name, || Err(error)),
            None => self.worker.endpoint(name, look_up),
        }?;
        self.worker.watch(endpoint);
        self.give_up_if_failed(state.comm, rank);
        state.endpoints[rank].store(endpoint.to_bits(), Relaxed);
        Ok(endpoint)
    }

    /// What a receive or probe accepts, and the peer that it names.
    #[inline(always)]
    pub fn pattern(
        &self,
        state: &CommState,
        source: c_int,
        tag: c_int,
    ) -> Result<(Pattern, Option<Endpoint>), Box<Error>> {
        if source != ANY_SOURCE {
            self.endpoint(state, source)?;
        }
        Ok(state.known_pattern(source, tag).expect("the peer is known"))
    }
}
