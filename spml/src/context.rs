//! Contexts. All share the engine, so one only says how its accesses number the PEs.
//!
//! A context's handle is its address. Its memory is used again but never freed, so that an access
//! through a destroyed one can be told so.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rucx_ompi::process;
use rucx_ompi::shmem::{Context as Handle, TeamHandle};

use crate::pes::{Pe, Pes};

/// Written only as it is created and destroyed.
pub struct Context {
    /// How many `members` there are; 0 once it is destroyed.
    count: AtomicUsize,
    /// Its team's table, so that a team's numbering costs an access nothing.
    members: AtomicPtr<Arc<Pe>>,
    team: AtomicUsize,
}

static DEFAULT: Context = Context::closed();

/// What the contexts of one team share.
struct TeamContexts {
    members: Vec<Arc<Pe>>,
    /// The addresses of those that the program has created.
    open: BTreeSet<usize>,
}

struct Pool {
    /// Those that the program has created, by address.
    open: BTreeMap<usize, &'static Context>,
    teams: BTreeMap<TeamHandle, TeamContexts>,
    /// The longest closed comes first, so that a stale handle is unlikely to be in use again.
    closed: VecDeque<&'static Context>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    open: BTreeMap::new(),
    teams: BTreeMap::new(),
    closed: VecDeque::new(),
});

impl Pool {
    /// Gives the context the team's table, which stays until the team's contexts are closed.
    fn bind(
        &mut self,
        context: &Context,
        team: TeamHandle,
        members: &[u32],
        pes: &Pes,
    ) -> &mut TeamContexts {
        let entry = self.teams.entry(team).or_insert_with(|| TeamContexts {
            members: (members.iter().map(|&pe| pes.get(pe as i32).clone())).collect(),
            open: BTreeSet::new(),
        });
        context.team.store(team, Relaxed);
        (context.members).store(entry.members.as_ptr().cast_mut(), Relaxed);
        context.count.store(entry.members.len(), Relaxed);
        entry
    }

    /// Returns its team, if such a context was open.
    fn close(&mut self, address: usize) -> Option<TeamHandle> {
        let context = self.open.remove(&address)?;
        context.count.store(0, Relaxed);
        self.closed.push_back(context);
        Some(context.team.load(Relaxed))
    }
}

impl Context {
    const fn closed() -> Self {
        Self {
            count: AtomicUsize::new(0),
            members: AtomicPtr::new(ptr::null_mut()),
            team: AtomicUsize::new(0),
        }
    }

    /// `None` for `SHMEM_CTX_INVALID`.
    ///
    /// # Safety
    /// Any other handle must have come from this module. During `'call` the context must be neither
    /// created nor destroyed.
    #[inline(always)]
    pub unsafe fn from_handle<'call>(handle: Handle) -> Option<&'call Self> {
        // SAFETY: as the caller promises, and no context is ever freed.
        unsafe { handle.cast::<Self>().as_ref() }
    }

    fn handle(&self) -> Handle {
        ptr::from_ref(self).cast_mut().cast()
    }

    #[inline(always)]
    pub fn find(&self, pe: i32) -> Option<&Pe> {
        let pe = pe as u32 as usize;
        // SAFETY: the table has that many elements, and lives while their count is not zero.
        (pe < self.count.load(Relaxed)).then(|| unsafe { &**self.members.load(Relaxed).add(pe) })
    }

    /// Ends the job if the context has been destroyed.
    pub fn team(&self) -> TeamHandle {
        match self.count.load(Relaxed) {
            0 => refuse(self.handle()),
            _ => self.team.load(Relaxed),
        }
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

pub fn open_default(team: TeamHandle, members: &[u32], pes: &Pes) {
    POOL.lock().bind(&DEFAULT, team, members, pes);
}

pub fn create(team: TeamHandle, members: &[u32], pes: &Pes) -> Handle {
    let mut pool = POOL.lock();
    let spare = pool.closed.pop_front();
    let context = spare.unwrap_or_else(|| Box::leak(Box::new(Context::closed())));
    let address = context.handle().addr();
    pool.bind(context, team, members, pes).open.insert(address);
    pool.open.insert(address, context);
    context.handle()
}

/// Leaves the default context alone, and the invalid one.
pub fn destroy(handle: Handle) {
    if handle.is_null() || handle == default_handle() {
        return;
    }
    let mut pool = POOL.lock();
    match (pool.close(handle.addr())).and_then(|team| pool.teams.get_mut(&team)) {
        Some(team) => _ = team.open.remove(&handle.addr()),
        None => refuse(handle),
    }
}

/// Returns whether the program had created any. The default context goes with its team.
pub fn destroy_those_of(team: TeamHandle) -> bool {
    let mut pool = POOL.lock();
    if DEFAULT.team.load(Relaxed) == team {
        DEFAULT.count.store(0, Relaxed);
    }
    let Some(contexts) = pool.teams.remove(&team) else {
        return false;
    };
    // The team's table goes only after the contexts that point to it.
    contexts.open.iter().for_each(|&one| _ = pool.close(one));
    !contexts.open.is_empty()
}

pub fn destroy_all() {
    let teams: Vec<_> = POOL.lock().teams.keys().copied().collect();
    teams.iter().for_each(|&team| _ = destroy_those_of(team));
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
    match (context.find(pe), context.count.load(Relaxed)) {
        (Some(pe), _) => pe.number(),
        (None, 0) => refuse(handle),
        (None, count) => process::abort_job(format_args!(
            "PE {pe} is out of range: the context's team has {count} PEs"
        )),
    }
}
