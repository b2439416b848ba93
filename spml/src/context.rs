//! Contexts. All share the engine, so one only says how its accesses number the PEs.
//!
//! A context's handle is its address. Its memory is used again but never freed, so that an access
//! through a destroyed one can be told so.

use std::collections::{BTreeMap, VecDeque};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rucx_host::process;
use rucx_host::shmem::Context as Handle;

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
    /// The longest closed comes first, so that a stale handle is unlikely to be in use again.
    closed: VecDeque<&'static Context>,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool {
        open: BTreeMap::new(),
        closed: VecDeque::new(),
    });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    /// Returns whether there were any.
    fn close_if(&mut self, is_doomed: impl Fn(&Context) -> bool) -> bool {
        let before = self.open.len();
        self.open.retain(|_, context| {
            let stays = !is_doomed(context);
            if !stays {
                context.close();
                self.closed.push_back(context);
            }
            stays
        });
        self.open.len() < before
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
    context.handle()
}

/// Leaves the default context alone, and the invalid one.
pub fn destroy(handle: Handle) {
    if handle.is_null() || handle == default_handle() {
        return;
    }
    let mut pool = pool();
    let context = (pool.open.remove(&handle.addr())).unwrap_or_else(|| refuse(handle));
    context.close();
    pool.closed.push_back(context);
}

/// Returns whether the team had any.
pub fn destroy_those_of(team: &Team) -> bool {
    pool().close_if(|context| ptr::eq(context.team.load(Relaxed), team))
}

pub fn destroy_all() {
    pool().close_if(|_| true);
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
