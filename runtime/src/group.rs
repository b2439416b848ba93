//! The processes of a communicator, and their endpoints.

use std::any::Any;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rucx::raw::collective::{Kind, Layout, Members, Party, Routine};
use rucx::raw::{Endpoint, Envelope, Error};
use rucx_ompi::{Comm, CommHold, process};

use crate::engine::Runtime;

const UNRESOLVED: u32 = u32::MAX;

/// Ranks that exchange messages in one context. An intercommunicator's are those of its remote group.
pub struct Group<'comm> {
    context: u64,
    rank: u32,
    is_permanent: bool,
    splits: AtomicU32,
    /// How many persistent collectives and windows it has had.
    sequences: AtomicU32,
    layout: OnceLock<Arc<Layout>>,
    neighbours: OnceLock<u32>,
    /// The names of the members with their ranks, in order.
    names: OnceLock<Box<[(u64, usize)]>>,
    /// By rank, each looked up on first use.
    endpoints: Box<[AtomicU32]>,
    comm: Comm<'comm>,
    /// The coll component's state.
    collectives: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl<'comm> Group<'comm> {
    /// Gives the communicator its group.
    ///
    /// # Safety
    /// Only from the PML's `add_comm`, for a communicator that has none.
    pub unsafe fn attach(comm: Comm<'comm>, context: u64) {
        let group = Box::new(Self {
            context,
            rank: comm.rank(),
            is_permanent: comm.is_permanent(),
            splits: AtomicU32::new(0),
            sequences: AtomicU32::new(0),
            layout: OnceLock::new(),
            neighbours: OnceLock::new(),
            names: OnceLock::new(),
            endpoints: (0..comm.peer_count())
                .map(|_| AtomicU32::new(UNRESOLVED))
                .collect(),
            comm,
            collectives: OnceLock::new(),
        });
        // SAFETY: the word is this PML's, and its readers are all here.
        unsafe { comm.set_state(Box::into_raw(group).cast()) };
    }

    /// Takes the communicator's group away, if it has one.
    ///
    /// # Safety
    /// Only from the PML's `del_comm`.
    pub unsafe fn detach(comm: Comm<'comm>) -> Option<Box<Self>> {
        let group = comm.state().cast::<Self>();
        // SAFETY: `attach` made the box, and nothing uses the communicator any more.
        unsafe {
            comm.set_state(std::ptr::null_mut());
            (!group.is_null()).then(|| Box::from_raw(group))
        }
    }

    /// The group of a communicator of rucx's PML, once that has been told of it.
    #[inline(always)]
    pub fn attached_to(comm: Comm<'comm>) -> Option<&'comm Self> {
        // SAFETY: the word is null or was set by `attach`, and `detach` is the communicator's last act.
        unsafe { comm.state().cast::<Self>().as_ref() }
    }

    /// The group of a communicator that is in use.
    #[inline(always)]
    pub fn of(comm: Comm<'comm>) -> &'comm Self {
        Self::attached_to(comm).expect("the communicator was added")
    }

    #[inline(always)]
    pub fn comm(&self) -> Comm<'comm> {
        self.comm
    }

    /// The coll component's state, which is made on first use.
    ///
    /// # Safety
    /// Every call names the same type.
    #[inline(always)]
    pub unsafe fn collectives<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        let state = self.collectives.get_or_init(|| Box::new(make()));
        // SAFETY: as the caller promises.
        unsafe { &*std::ptr::from_ref(&**state).cast() }
    }

    #[inline(always)]
    pub fn context(&self) -> u64 {
        self.context
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.endpoints.len()
    }

    #[inline(always)]
    pub fn envelope(&self, tag: c_int) -> Envelope {
        Envelope {
            context: self.context,
            source: self.rank,
            tag,
        }
    }

    /// Whether it needs no hold.
    #[inline(always)]
    pub fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    /// Counts a communicator that `MPI_Comm_split_type` makes of this one, and returns how many came before.
    pub fn count_split(&self) -> u32 {
        self.splits.fetch_add(1, Relaxed)
    }

    /// The number of a persistent collective or a window, which all members make in the same order.
    pub fn count_sequence(&self) -> u32 {
        self.sequences.fetch_add(1, Relaxed)
    }

    /// The rank of the process called `name`. Most groups that are asked need no table for that.
    pub fn rank_of(&self, name: u64) -> Option<usize> {
        let likely = process::rank_of(name) as usize;
        if likely < self.size() && self.comm.peer_name(likely) == name {
            return Some(likely);
        }
        let names = self.names.get_or_init(|| {
            let mut names: Box<[_]> = (0..self.size())
                .map(|rank| (self.comm.peer_name(rank), rank))
                .collect();
            names.sort_unstable();
            names
        });
        Some(names[names.binary_search_by_key(&name, |&(name, _)| name).ok()?].1)
    }

    /// How many of the other members are known to be on this host.
    pub fn neighbours(&self) -> usize {
        let is_neighbour = |&rank: &usize| {
            rank != self.rank() && process::is_on_this_host(self.comm.peer_name(rank))
        };
        *self
            .neighbours
            .get_or_init(|| (0..self.size()).filter(is_neighbour).count() as u32) as usize
    }

    /// This member's view of one of the group's sequences of collectives.
    ///
    /// # Safety
    /// Its members are asked only in MPI's calls, and not once the communicator has been destroyed.
    pub unsafe fn party(&self, runtime: &Runtime, kind: Kind) -> Party {
        let place = || {
            Arc::new(
                runtime
                    .placement()
                    .layout(self.size(), self.rank(), |rank| self.comm.peer_name(rank)),
            )
        };
        // SAFETY: as the caller promises, and the runtime outlives every communicator.
        let members = unsafe {
            Ranks(
                &*std::ptr::from_ref(self).cast(),
                &*std::ptr::from_ref(runtime),
            )
        };
        Party {
            common: runtime.collectives().clone(),
            members: Arc::new(members),
            layout: self.layout.get_or_init(place).clone(),
            context: self.context,
            kind,
            is_lasting: self.is_permanent && kind == Kind::Blocking,
        }
    }

    /// Keeps the communicator, and so its context, from being freed.
    #[inline(always)]
    pub fn hold(&self) -> Option<CommHold> {
        (!self.is_permanent).then(|| self.comm.hold())
    }

    /// `None` before the first use of the rank.
    #[inline(always)]
    pub fn known_endpoint(&self, rank: usize) -> Option<Endpoint> {
        let bits = self.endpoints[rank].load(Relaxed);
        (bits != UNRESOLVED).then(|| Endpoint::from_bits(bits))
    }

    #[inline(always)]
    pub fn endpoint(&self, runtime: &Runtime, rank: usize) -> Result<Endpoint, Box<Error>> {
        (self.known_endpoint(rank)).map_or_else(|| self.resolve(runtime, rank), Ok)
    }

    #[cold]
    fn resolve(&self, runtime: &Runtime, rank: usize) -> Result<Endpoint, Box<Error>> {
        let (worker, failures) = (runtime.worker(), runtime.failures());
        let (comm, name) = (self.comm, self.comm.peer_name(rank));
        let look_up = || (runtime.addresses()).look_up(name, failures.known_failure(comm, rank));
        // The name of another job's process may have been that of an earlier one.
        let endpoint = match (!process::shares_job(name)).then(look_up) {
            Some(Ok(address)) => worker.endpoint_at(name, &address),
            Some(Err(error)) => worker.endpoint(name, || Err(error)),
            None => worker.endpoint(name, look_up),
        }?;
        worker.watch(endpoint);
        failures.give_up_if_failed(comm, rank);
        self.endpoints[rank].store(endpoint.to_bits(), Relaxed);
        Ok(endpoint)
    }
}

/// A communicator's ranks, as the engine's collectives ask about them.
struct Ranks(&'static Group<'static>, &'static Runtime);

// SAFETY: a group's endpoints are atomics, and its communicator is used only on threads that are in MPI.
unsafe impl Send for Ranks {}
// SAFETY: as above.
unsafe impl Sync for Ranks {}

impl Members for Ranks {
    fn source(&self, rank: usize) -> u32 {
        rank as u32
    }

    fn known_endpoint(&self, rank: usize) -> Option<Endpoint> {
        self.0.known_endpoint(rank)
    }

    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>> {
        self.0.endpoint(self.1, rank)
    }

    fn worker_name(&self, rank: usize) -> u64 {
        self.0.comm().peer_name(rank)
    }

    fn name(&self) -> String {
        self.1.directory().lock().comm(self.0.context())
    }

    fn name_of_rank(&self, rank: usize) -> String {
        crate::mpi::name_of_rank(rank as u32, self.worker_name(rank))
    }

    fn name_of_routine(&self, routine: Routine) -> String {
        let (initial, rest) = routine.name().split_at(1);
        format!("MPI_{}{rest}", initial.to_uppercase())
    }
}
