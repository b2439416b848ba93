//! The entry points of the OpenSHMEM components, and the host's services to them.

use std::ffi::{c_int, c_long, c_void};
use std::mem::MaybeUninit;

use crate::component::Component;

// SAFETY: the declarations match the shim's, and those marked safe only touch its own variables.
unsafe extern "C" {
    fn rucx_shmem_fill(components: &ShmemComponents, version: &[c_int; 3]);
    fn rucx_shmem_allgather(own: *const u8, all: *mut u8, len: c_int) -> c_int;
    fn rucx_shmem_set_heap_size(len: usize);
    safe fn rucx_shmem_disown();
    safe fn rucx_shmem_lock_nodes() -> *mut u32;
    safe fn rucx_shmem_has_recursive_locks() -> bool;
    fn rucx_shmem_pointer(address: *const u8, pe: c_int) -> *mut u8;
    fn rucx_combine_long_doubles(operation: Operation, into: *mut u8, other: *const u8, len: usize);
}

/// A `shmem_ctx_t`.
pub type Context = *mut c_void;

/// A range of symmetric memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Segment {
    pub start: *mut u8,
    pub len: usize,
}

/// The PEs of a collective. Only the shim makes one.
#[repr(C)]
pub struct ActiveSet {
    members: *const u32,
    count: usize,
    sync: *const c_long,
}

impl ActiveSet {
    /// In ascending order, this PE among them.
    pub fn members(&self) -> &[u32] {
        // SAFETY: the host keeps the group's list for the length of the call.
        unsafe { std::slice::from_raw_parts(self.members, self.count) }
    }

    /// The address of the program's `pSync`; `None` for the calls on all PEs that take none.
    pub fn sync(&self) -> Option<usize> {
        (!self.sync.is_null()).then(|| self.sync.addr())
    }
}

/// A `shmem_team_t`, which is a number here. 0 is `SHMEM_TEAM_INVALID`.
pub type TeamHandle = usize;

/// `SHMEM_SIGNAL_SET`.
pub const SIGNAL_SET: c_int = 1;
/// `SHMEM_SIGNAL_ADD`.
pub const SIGNAL_ADD: c_int = 2;
/// `SHMEM_TEAM_NUM_CONTEXTS`.
pub const TEAM_NUM_CONTEXTS: c_long = 1;

/// `shmem_team_config_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TeamConfig {
    pub num_contexts: c_int,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Signed,
    Unsigned,
    Real,
    LongDouble,
    Complex,
}

/// One of the standard's types.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Element {
    pub kind: Kind,
    /// In bytes.
    pub width: u8,
}

impl Element {
    /// The bytes of `count` elements. A product that overflows fits no memory, and neither does this.
    pub fn len_of(self, count: usize) -> usize {
        count.saturating_mul(self.width.into())
    }
}

/// What a reduction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Operation {
    And,
    Or,
    Xor,
    Max,
    Min,
    Sum,
    Product,
}

/// Combines each `long double` of `into` with its like in `other`. The operation is not bitwise.
pub fn combine_long_doubles(operation: Operation, into: &mut [u8], other: &[u8]) {
    let len = into.len().min(other.len());
    // SAFETY: both have that many bytes, and the shim needs no alignment.
    unsafe { rucx_combine_long_doubles(operation, into.as_mut_ptr(), other.as_ptr(), len) }
}

/// How many words of a [`Watch`] must meet their conditions.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Quantity {
    All,
    Any,
    Some,
}

/// A wait or test on an array, as the program has asked for it.
#[repr(C)]
pub struct Watch {
    pub words: *mut u8,
    pub count: usize,
    /// Null, or for each word whether to leave it out.
    pub status: *const c_int,
    /// One for each word with `is_vector`, and otherwise one for all.
    pub values: *const u8,
    /// Only for [`Quantity::Some`].
    pub indices: *mut usize,
    pub comparison: c_int,
    pub element: Element,
    pub quantity: Quantity,
    pub is_vector: bool,
    pub blocks: bool,
}

/// `struct rucx_shmem_components`.
#[repr(C)]
pub struct ShmemComponents {
    pub spml: &'static Component,
    pub atomic: &'static Component,
    pub sshmem: &'static Component,
    pub scoll: &'static Component,
    pub register_params: unsafe extern "C" fn() -> c_int,
    pub init: unsafe extern "C" fn(threads: bool) -> &'static ShmemCalls,
    pub finalize: unsafe extern "C" fn(),
}

impl ShmemComponents {
    /// # Safety
    /// Nothing else may be using the components.
    pub unsafe fn fill(&self, version: [c_int; 3]) {
        // SAFETY: the shim has checked the sizes, and the caller promises exclusive access.
        unsafe { rucx_shmem_fill(self, &version) }
    }
}

/// The symmetric address comes first in puts and gets alike. The nonblocking ones get a further
/// argument, which the C interface leaves null.
type Transfer = unsafe extern "C" fn(Context, *mut u8, usize, *mut u8, c_int) -> c_int;
type Update = unsafe extern "C" fn(Context, *mut u8, u64, usize, c_int) -> c_int;
type Fetch = unsafe extern "C" fn(Context, *mut u8, *mut u8, u64, usize, c_int) -> c_int;
type CompareSwap = unsafe extern "C" fn(Context, *mut u8, *mut u8, u64, u64, usize, c_int) -> c_int;
type Signal =
    unsafe extern "C" fn(Context, *mut u8, usize, *mut u8, *mut u8, u64, c_int, c_int) -> c_int;
type Compare<R> = unsafe extern "C" fn(*mut u8, Element, c_int, *const u8) -> R;
type Collective<T> = unsafe extern "C" fn(TeamHandle, *mut u8, *mut u8, usize, Element, T);

/// Where a routine stores a result. A program may pass null by mistake.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// `struct rucx_team_calls`. Those that return a code have the signatures of the standard's routines.
#[repr(C)]
pub struct TeamCalls {
    pub world: TeamHandle,
    pub shared: TeamHandle,
    pub my_pe: extern "C" fn(TeamHandle) -> c_int,
    pub n_pes: extern "C" fn(TeamHandle) -> c_int,
    pub get_config: extern "C" fn(TeamHandle, c_long, Out<TeamConfig>) -> c_int,
    pub translate_pe: extern "C" fn(TeamHandle, c_int, TeamHandle) -> c_int,
    pub split_strided: unsafe extern "C" fn(
        TeamHandle,
        c_int,
        c_int,
        c_int,
        *const TeamConfig,
        c_long,
        Out<TeamHandle>,
    ) -> c_int,
    pub split_2d: unsafe extern "C" fn(
        TeamHandle,
        c_int,
        *const TeamConfig,
        c_long,
        Out<TeamHandle>,
        *const TeamConfig,
        c_long,
        Out<TeamHandle>,
    ) -> c_int,
    pub create_context: extern "C" fn(TeamHandle, c_long, Out<Context>) -> c_int,
    pub of_context: unsafe extern "C" fn(Context, Out<TeamHandle>) -> c_int,
    pub destroy: extern "C" fn(TeamHandle) -> c_int,
    pub sync: extern "C" fn(TeamHandle) -> c_int,
    pub all_to_all:
        unsafe extern "C" fn(TeamHandle, *mut u8, *mut u8, isize, isize, usize, Element),
    pub broadcast: Collective<c_int>,
    pub collect: Collective<bool>,
    pub reduce: Collective<Operation>,
}

/// `struct rucx_shmem_calls`.
#[repr(C)]
pub struct ShmemCalls {
    pub create_heap: unsafe extern "C" fn(usize) -> *mut u8,
    pub find_static_data: unsafe extern "C" fn(*mut Segment, usize) -> usize,
    pub connect: unsafe extern "C" fn(*const Segment, usize, c_int, c_int),
    pub disconnect: unsafe extern "C" fn(),
    pub pointer: unsafe extern "C" fn(*mut u8, c_int) -> *mut u8,
    pub send: unsafe extern "C" fn(*mut u8, usize, c_int),
    pub receive: unsafe extern "C" fn(*mut u8, usize, c_int),
    pub wait: Compare<()>,
    pub test: Compare<bool>,
    pub watch: unsafe extern "C" fn(&Watch) -> usize,
    pub barrier: unsafe extern "C" fn(&ActiveSet),
    pub collect: unsafe extern "C" fn(&ActiveSet, *mut u8, *mut u8, usize, bool),
    pub all_to_all: unsafe extern "C" fn(&ActiveSet, *mut u8, *mut u8, isize, isize, usize, usize),
    pub default_context: extern "C" fn() -> Context,
    pub create_context: extern "C" fn(c_long, Out<Context>) -> c_int,
    pub destroy_context: extern "C" fn(Context),
    pub allocated: unsafe extern "C" fn(*mut u8, usize),
    pub put: Transfer,
    pub put_nb: Transfer,
    pub put_signal: Signal,
    pub put_signal_nb: Signal,
    pub get: Transfer,
    pub get_nb: Transfer,
    pub fence: unsafe extern "C" fn(Context) -> c_int,
    pub quiet: unsafe extern "C" fn(Context) -> c_int,
    pub put_all_nb: unsafe extern "C" fn(*mut u8, *mut u8, usize, *mut u8) -> c_int,
    pub add: Update,
    pub and: Update,
    pub or: Update,
    pub xor: Update,
    pub fetch_add: Fetch,
    pub fetch_and: Fetch,
    pub fetch_or: Fetch,
    pub fetch_xor: Fetch,
    pub swap: Fetch,
    pub compare_swap: CompareSwap,
    pub fetch_add_nb: Fetch,
    pub fetch_and_nb: Fetch,
    pub fetch_or_nb: Fetch,
    pub fetch_xor_nb: Fetch,
    pub swap_nb: Fetch,
    pub compare_swap_nb: CompareSwap,
    pub teams: TeamCalls,
}

/// Every PE's `own` bytes, by PE. The error is MPI's code.
///
/// # Safety
/// All `pes` PEs call this together, while the SPML runs.
pub unsafe fn allgather(own: &[u8], pes: usize) -> Result<Vec<Vec<u8>>, c_int> {
    let gather = |own: &[u8]| {
        let mut all = vec![0; own.len() * pes];
        // SAFETY: `all` has room for as many bytes from each PE.
        match unsafe { rucx_shmem_allgather(own.as_ptr(), all.as_mut_ptr(), own.len() as c_int) } {
            0 => Ok(all),
            code => Err(code),
        }
    };
    let lens = gather(&(own.len() as u32).to_le_bytes())?;
    let lens: Vec<_> = lens
        .as_chunks()
        .0
        .iter()
        .map(|len| u32::from_le_bytes(*len) as usize)
        .collect();
    let mut padded = own.to_vec();
    padded.resize(lens.iter().copied().fold(1, usize::max), 0);
    let all = gather(&padded)?;
    Ok(all
        .chunks(padded.len())
        .zip(lens)
        .map(|(bytes, len)| bytes[..len].to_vec())
        .collect())
}

/// Replaces the size that the host has read from the environment.
///
/// # Safety
/// Only from the SPML's `init`.
pub unsafe fn set_heap_size(len: usize) {
    // SAFETY: liboshmem is loaded, and has not yet made the heap.
    unsafe { rucx_shmem_set_heap_size(len) }
}

/// `RUCX_LOCK_NODES`.
pub const LOCK_NODES: usize = 1 << 16;

/// That many words of the heap, which the program never gets. They exist while the job runs.
pub fn lock_nodes() -> *mut u32 {
    rucx_shmem_lock_nodes()
}

/// The host's parameter `oshmem_lock_recursive`.
pub fn has_recursive_locks() -> bool {
    rucx_shmem_has_recursive_locks()
}

/// The host's `shmem_ptr`.
///
/// # Safety
/// Only while the SPML runs.
pub unsafe fn pointer(address: *const u8, pe: c_int) -> *mut u8 {
    // SAFETY: as the caller promises. The host checks the arguments.
    unsafe { rucx_shmem_pointer(address, pe) }
}

/// Keeps a forked child's `exit` from finalizing in its parent's name. Async-signal-safe.
pub fn disown() {
    rucx_shmem_disown();
}
