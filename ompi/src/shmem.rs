//! The entry points of the OpenSHMEM components, and Open MPI's services to them.

use std::ffi::c_int;

use crate::sys;
pub use crate::sys::{
    ActiveSet, Context, LOCK_NODES, Quantity, SIGNAL_ADD, SIGNAL_SET, Segment, ShmemCalls,
    ShmemComponents, TEAM_NUM_CONTEXTS, TeamCalls, TeamConfig, TeamHandle, Watch,
};

impl ActiveSet {
    /// In ascending order, this PE among them.
    pub fn members(&self) -> &[u32] {
        // SAFETY: Open MPI keeps the group's list for the length of the call.
        unsafe { std::slice::from_raw_parts(self.members, self.count) }
    }

    /// The address of the program's `pSync`; `None` for the calls on all PEs that take none.
    pub fn sync(&self) -> Option<usize> {
        (!self.sync.is_null()).then(|| self.sync.addr())
    }
}

impl ShmemComponents {
    /// # Safety
    /// The pointers must be those of four components that nothing else is using.
    pub unsafe fn fill(&self, version: [c_int; 3]) {
        // SAFETY: the shim has checked the sizes, and the caller promises exclusive access.
        unsafe { sys::rucx_shmem_fill(self, version.as_ptr()) }
    }
}

/// Names rucx as the SPML of an OpenSHMEM job that has not chosen one.
///
/// # Safety
/// Only from the PML's `register_params`.
pub unsafe fn become_default() {
    // SAFETY: as the caller promises.
    unsafe { sys::rucx_shmem_become_default() }
}

/// Every PE's `own` bytes, by PE. The error is MPI's code.
///
/// # Safety
/// All `pes` PEs call this together, while the SPML runs.
pub unsafe fn allgather(own: &[u8], pes: usize) -> Result<Vec<Vec<u8>>, c_int> {
    let gather = |own: &[u8]| {
        let mut all = vec![0; own.len() * pes];
        // SAFETY: `all` has room for as many bytes from each PE.
        match unsafe {
            sys::rucx_shmem_allgather(own.as_ptr(), all.as_mut_ptr(), own.len() as c_int)
        } {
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

/// Replaces the size that Open MPI has read from the environment.
///
/// # Safety
/// Only from the SPML's `init`.
pub unsafe fn set_heap_size(len: usize) {
    // SAFETY: liboshmem is loaded, and has not yet made the heap.
    unsafe { sys::rucx_shmem_set_heap_size(len) }
}

/// [`LOCK_NODES`] words of the heap, which the program never gets. They exist while the job runs.
pub fn lock_nodes() -> *mut u32 {
    // SAFETY: it only reads a variable.
    unsafe { sys::rucx_shmem_lock_nodes() }
}

/// Open MPI's parameter `oshmem_lock_recursive`.
pub fn has_recursive_locks() -> bool {
    // SAFETY: it only reads a variable.
    unsafe { sys::rucx_shmem_has_recursive_locks() }
}

/// Open MPI's `shmem_ptr`.
///
/// # Safety
/// Only while the SPML runs.
pub unsafe fn pointer(address: *const u8, pe: c_int) -> *mut u8 {
    // SAFETY: as the caller promises. Open MPI checks the arguments.
    unsafe { sys::rucx_shmem_pointer(address, pe) }
}

/// Keeps a forked child's `exit` from finalizing in its parent's name. Async-signal-safe.
pub fn disown() {
    // SAFETY: it only sets two flags, if it has found them.
    unsafe { sys::rucx_shmem_disown() }
}
