//! Contexts. All share the engine, so one only says how its accesses number the PEs.
//!
//! A context's handle is its address. Its memory is used again but never freed, so that an access
//! through a destroyed one can be told so.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rucx_ompi::process;
use rucx_ompi::shmem::{Context as Handle, TeamHandle};

use crate::direct::{Mappings, Table};
use crate::teams::Team;

/// Written only as it is created and destroyed, which no other use of it may overlap.
pub struct Context {
    pub table: Table,
    /// Null once it is destroyed.
    team: AtomicPtr<Team>,
}

static DEFAULT: Context = Context::closed();

/// The contexts that the program has created.
struct Pool {
    /// By address.
    open: BTreeMap<usize, &'static Context>,
    /// The team and the address of each of those.
    by_team: BTreeSet<(TeamHandle, usize)>,
    /// The longest closed comes first, so that a stale handle is unlikely to be in use again.
    closed: VecDeque<&'static Context>,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool {
        open: BTreeMap::new(),
        by_team: BTreeSet::new(),
        closed: VecDeque::new(),
    });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    /// Returns whether such a context was open.
    fn close(&mut self, address: usize) -> bool {
        let Some(context) = self.open.remove(&address) else {
            return false;
        };
        self.by_team.remove(&(context.team().id(), address));
        context.close();
        self.closed.push_back(context);
        true
    }
}

impl Context {
    const fn closed() -> Self {
        Self {
            table: Table::empty(),
            team: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// `None` for `SHMEM_CTX_INVALID`.
    ///
    /// # Safety
    /// Any other handle must have come from this module.
    #[inline(always)]
    pub unsafe fn from_handle(handle: Handle) -> Option<&'static Self> {
        // SAFETY: as the caller promises, and no context is ever freed.
        unsafe { handle.cast::<Self>().as_ref() }
    }

    fn handle(&'static self) -> Handle {
        ptr::from_ref(self).cast_mut().cast()
    }

    /// # Safety
    /// The team, and the memory that `world` describes, must live until the context is closed.
    unsafe fn open(&self, team: &Arc<Team>, world: &[Mappings]) {
        self.team.store(Arc::as_ptr(team).cast_mut(), Relaxed);
        // SAFETY: the team keeps its table.
        unsafe { self.table.publish(team.mappings(world)) };
    }

    fn close(&self) {
        self.table.withdraw();
        self.team.store(ptr::null_mut(), Relaxed);
    }

    /// Ends the job if the context has been destroyed.
    #[inline]
    pub fn team(&'static self) -> &'static Team {
        // SAFETY: a team lives until its contexts are closed.
        let team = unsafe { self.team.load(Relaxed).as_ref() };
        team.unwrap_or_else(|| refuse(self.handle()))
    }
}

#[cold]
fn refuse(handle: Handle) -> ! {
    process::abort_job(format_args!(
        "{handle:p} is not a context: it or its team has been destroyed, or it was never made"
    ))
}

pub extern "C" fn default_handle() -> Handle {
    DEFAULT.handle()
}

/// # Safety
/// The team, and the memory that `world` describes, must live until [`destroy_all`].
pub unsafe fn open_default(team: &Arc<Team>, world: &[Mappings]) {
    // SAFETY: as the caller promises.
    unsafe { DEFAULT.open(team, world) }
}

/// # Safety
/// As for [`open_default`], except that the team may go after [`destroy_those_of`] it.
pub unsafe fn create(team: &Arc<Team>, world: &[Mappings]) -> Handle {
    let mut pool = pool();
    let spare = pool.closed.pop_front();
    let context = spare.unwrap_or_else(|| Box::leak(Box::new(Context::closed())));
    // SAFETY: as the caller promises.
    unsafe { context.open(team, world) };
    pool.open.insert(context.handle().addr(), context);
    pool.by_team.insert((team.id(), context.handle().addr()));
    context.handle()
}

/// Leaves the default context alone, and the invalid one.
pub fn destroy(handle: Handle) {
    if handle.is_null() || handle == default_handle() {
        return;
    }
    if !pool().close(handle.addr()) {
        refuse(handle);
    }
}

/// Returns whether the team had any.
pub fn destroy_those_of(team: &Team) -> bool {
    let (mut pool, mut had_any) = (pool(), false);
    let its_own = (team.id(), 0)..=(team.id(), usize::MAX);
    while let Some(&(_, address)) = pool.by_team.range(its_own.clone()).next() {
        had_any |= pool.close(address);
    }
    had_any
}

pub fn destroy_all() {
    let mut pool = pool();
    while let Some((&address, _)) = pool.open.first_key_value() {
        pool.close(address);
    }
    DEFAULT.close();
}

/// The PE of the world that an access through a context means by `pe`, or the end of the job.
///
/// # Safety
/// As for [`Context::from_handle`].
#[inline]
pub unsafe fn world_pe(handle: Handle, pe: i32) -> i32 {
    // SAFETY: as the caller promises.
    let Some(context) = (unsafe { Context::from_handle(handle) }) else {
        process::abort_job(format_args!(
            "an access to PE {pe} has the context SHMEM_CTX_INVALID"
        ));
    };
    let members = context.team().members();
    match members.get(pe as usize) {
        Some(&pe) => pe as i32,
        None => process::abort_job(format_args!(
            "PE {pe} is out of range: the context's team has {} PEs",
            members.len()
        )),
    }
}
