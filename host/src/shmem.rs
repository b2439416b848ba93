//! The entry points of the OpenSHMEM components, and the host's services to them.

use std::ffi::{c_int, c_long, c_void};

use crate::component::Component;

// SAFETY: the declarations match the shim's, and the one marked safe only sets two flags.
unsafe extern "C" {
    fn rucx_shmem_fill(components: &ShmemComponents, version: &[c_int; 3]);
    fn rucx_shmem_allgather(own: *const u8, all: *mut u8, len: c_int) -> c_int;
    fn rucx_shmem_set_heap_size(len: usize);
    safe fn rucx_shmem_disown();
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
type Compare<R> = unsafe extern "C" fn(*mut u8, usize, c_int, i64) -> R;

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
    pub barrier: unsafe extern "C" fn(&ActiveSet),
    pub collect: unsafe extern "C" fn(&ActiveSet, *mut u8, *mut u8, usize, bool),
    pub all_to_all: unsafe extern "C" fn(&ActiveSet, *mut u8, *mut u8, isize, isize, usize, usize),
    pub allocated: unsafe extern "C" fn(*mut u8, usize),
    pub put: Transfer,
    pub put_nb: Transfer,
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
    pub compare_swap:
        unsafe extern "C" fn(Context, *mut u8, *mut u8, u64, u64, usize, c_int) -> c_int,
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

/// Keeps a forked child's `exit` from finalizing in its parent's name. Async-signal-safe.
pub fn disown() {
    rucx_shmem_disown();
}
