//! The parts of a running job, from the exchange of keys to finalization. Only entry points use this.

use std::error::Error;
use std::sync::atomic::{AtomicPtr, Ordering};

use rucx::raw::Scope;
use rucx_ompi::process;
use rucx_ompi::shmem::ActiveSet;
use rucx_runtime::Context;
use rucx_runtime::regions::Registered;

use crate::collectives::{Collective, Collectives};
use crate::context;
use crate::memory::segments::{Place, Segments};
use crate::memory::sharing::Sharer;
use crate::pes::Pes;
use crate::pointers::Pointers;
use crate::progress::Progress;
use crate::rma::Rma;
use crate::setup::Setup;
use crate::sleep::Sleepers;
use crate::teams::{Team, Teams, WORLD};
use crate::wireup;

pub struct Job {
    _regions: Registered,
    rma: Rma,
    pointers: Pointers,
    teams: Teams,
    collectives: Collectives,
}

static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());

#[inline(always)]
pub fn running() -> Option<&'static Job> {
    // SAFETY: the value is freed only by `disconnect`, when no entry point runs. The Acquire pairs
    // with the Release store in `connect`.
    unsafe { JOB.load(Ordering::Acquire).as_ref() }
}

#[inline(always)]
pub fn job() -> &'static Job {
    running()
        .unwrap_or_else(|| process::abort_job("an OpenSHMEM call was made after shmem_finalize"))
}

impl Job {
    #[inline(always)]
    pub fn rma(&self) -> &Rma {
        &self.rma
    }

    pub fn pes(&self) -> &Pes {
        self.rma.pes()
    }

    pub fn teams(&self) -> &Teams {
        &self.teams
    }

    pub fn pointer(&self, address: usize, pe: i32) -> Option<*mut u8> {
        self.pointers.find(&self.rma, address, pe)
    }

    #[inline(always)]
    pub fn on_team<'a>(&'a self, team: &'a Team) -> Collective<'a> {
        self.collectives.on(&self.rma, team.circle())
    }

    /// Only where `pSync` lies matters. It is never written.
    #[inline(always)]
    pub fn on_active_set<'a>(&'a self, set: &'a ActiveSet) -> Collective<'a> {
        let Some(sync) = set.sync() else {
            return self.on_team(self.teams.world());
        };
        let Place { segment, offset } = self.pes().segments().find(sync, 0).unwrap_or_default();
        let context = Context::ActiveSet { segment, offset };
        self.collectives.on(
            &self.rma,
            self.collectives
                .active_set(context, set.members(), self.pes().me() as u32),
        )
    }

    /// Its contexts go too, once their accesses are complete.
    pub fn destroy_team(&self, team: &Team) {
        self.teams.remove(team);
        if context::destroy_those_of(team.id()) {
            self.rma.quiet();
        }
    }
}

/// # Safety
/// Once, on all `count` PEs together. The segments are the heap, which must live until [`disconnect`],
/// and the results of `executable::static_data`.
pub unsafe fn connect(
    setup: &Setup,
    segments: Segments,
    me: usize,
    count: usize,
) -> Result<(), Box<dyn Error>> {
    let runtime = setup.runtime();
    let (worker, config) = (runtime.worker(), runtime.config());
    let backing = setup.backing();
    let sharer = backing.and_then(|backing| Sharer::start(backing, worker, config.verbose > 0));
    let (scope, socket) = (Scope::new(worker), worker.wake_socket()?);
    // SAFETY: as the caller promises.
    let (pes, regions, topology) =
        unsafe { wireup::connect(config, &scope, backing, segments, socket.name(), me, count) }?;
    // Whichever PE is lost, another notices, even if all only wait for their own memory to change.
    worker.watch(pes.get(((me + 1) % count) as i32).endpoint());
    if count > 1 {
        runtime.start_progress_thread(true)?;
    }

    let sleepers = Sleepers::new(socket, &pes, topology.has_rdma);
    let progress = Progress::new(runtime.clone(), sharer, sleepers);
    let teams = Teams::new(me, count, topology.shared_team);
    context::open_default(WORLD, teams.world().members(), &pes);
    let job = Box::new(Job {
        _regions: regions,
        collectives: Collectives::new(&pes, topology.are_all_neighbors, topology.uses_frames),
        rma: Rma::new(pes, scope, progress),
        pointers: Pointers::new(count),
        teams,
    });
    // Pairs with the Acquire load in `running`.
    JOB.store(Box::into_raw(job), Ordering::Release);
    Ok(())
}

/// # Safety
/// Only from Open MPI's finalization, after its barrier, when no other thread is in a call. No
/// result of [`running`] may be used afterwards.
pub unsafe extern "C" fn disconnect() {
    context::destroy_all();
    let job = JOB.swap(std::ptr::null_mut(), Ordering::Acquire);
    if !job.is_null() {
        // SAFETY: as the caller promises, and the pointer came from `connect`.
        drop(unsafe { Box::from_raw(job) });
    }
}
