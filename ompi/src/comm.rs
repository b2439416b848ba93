//! Communicators.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::sys::{self, Comm, CommId, fields};

/// Open MPI has begun to destroy the communicators that are left, whoever still holds them.
static TEARING_DOWN: AtomicBool = AtomicBool::new(false);

impl Comm<'_> {
    /// `MPI_COMM_SELF`, for a call that has no communicator.
    pub fn alone() -> Self {
        // SAFETY: it is the address of a static.
        unsafe { Self::from_raw(NonNull::new_unchecked(sys::rucx_comm_self())) }
    }

    /// The word that the communicator keeps for the PML.
    #[inline]
    pub fn state(self) -> *mut c_void {
        // SAFETY: the communicator is live.
        unsafe { *fields::COMM_STATE.of(self.0) }
    }

    /// # Safety
    /// Only from the PML's `add_comm` and `del_comm`, and with what the word's readers expect.
    pub unsafe fn set_state(self, state: *mut c_void) {
        // SAFETY: the communicator is live, and nobody else uses it then.
        unsafe { *fields::COMM_STATE.of(self.0) = state };
    }

    /// Steers Open MPI's choice of collectives, which follows `add_comm`, away from those that would fail.
    pub fn prepare(self) {
        // SAFETY: the communicator is live.
        unsafe { sys::rucx_comm_prepare(self) }
    }

    /// What all members know it by, which may be used again once it is freed.
    pub fn id(self) -> CommId {
        // SAFETY: the communicator is live.
        unsafe { sys::rucx_comm_identify(self) }
    }

    /// Has every member of the parent call `next_generation` for each communicator that
    /// `MPI_Comm_split_type` makes of it.
    ///
    /// # Safety
    /// No other thread may be in MPI.
    pub unsafe fn watch_splits(next_generation: extern "C" fn(Comm) -> u32) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_watch_splits(next_generation) }
    }

    /// In `add_comm`, the answer that [`Comm::watch_splits`] has got for this communicator.
    pub fn split_generation(self) -> Option<u32> {
        let mut generation = 0;
        // SAFETY: the shim only compares the handle, and writes the number.
        unsafe { sys::rucx_split_generation(self, &mut generation) }.then_some(generation)
    }

    /// What `MPI_Comm_get_name` would give, or else Open MPI's own name for it. It may be empty.
    pub fn name(self) -> String {
        let mut name = [0; sys::COMM_NAME_BYTES as usize];
        // SAFETY: the shim writes a C string of at most that size.
        unsafe {
            sys::rucx_comm_name(self, name.as_mut_ptr());
            sys::string(name.as_ptr()).unwrap_or_default()
        }
    }

    pub fn rank(self) -> u32 {
        // SAFETY: the communicator is live.
        unsafe { sys::rucx_comm_rank(self) as u32 }
    }

    pub fn is_inter(self) -> bool {
        // SAFETY: the communicator is live.
        unsafe { sys::rucx_comm_is_inter(self) }
    }

    /// The size of the group that ranks in sends and receives refer to: an intercommunicator's
    /// remote group.
    pub fn peer_count(self) -> usize {
        // SAFETY: the communicator is live.
        unsafe { sys::rucx_comm_size(self, true) as usize }
    }

    /// A peer's job and rank in it, as [`crate::process::name`] gives them.
    pub fn peer_name(self, rank: usize) -> u64 {
        assert!(rank < self.peer_count());
        // SAFETY: the rank is in the group.
        unsafe { sys::rucx_comm_member(self, true, rank as i32) }
    }

    /// The names of all its processes, an intercommunicator's own group included.
    pub fn members(self) -> impl Iterator<Item = u64> {
        // SAFETY: the communicator is live, and each rank is in that group.
        let own = self.is_inter().then(|| unsafe {
            (0..sys::rucx_comm_size(self, false))
                .map(move |rank| sys::rucx_comm_member(self, false, rank))
        });
        (own.into_iter().flatten())
            .chain((0..self.peer_count()).map(move |rank| self.peer_name(rank)))
    }

    /// Whether it lives until MPI is finalized, and so needs no hold.
    pub fn is_permanent(self) -> bool {
        // SAFETY: the communicator is live.
        unsafe { sys::rucx_comm_is_permanent(self) }
    }

    #[inline]
    pub fn hold(self) -> CommHold {
        // SAFETY: the hold gets a reference, and lends the handle only while it has that.
        unsafe {
            sys::rucx_comm_retain(self);
            CommHold(self.detach())
        }
    }

    /// # Safety
    /// The caller has forgotten a hold on it, and takes that over once.
    #[inline]
    pub unsafe fn resume_hold(self) -> CommHold {
        // SAFETY: the forgotten hold's reference is still there.
        CommHold(unsafe { self.detach() })
    }

    /// # Safety
    /// The result must not be used once the communicator has been through the PML's `del_comm`.
    pub unsafe fn detach(self) -> Comm<'static> {
        // SAFETY: as the caller promises.
        unsafe { Comm::from_raw(self.0) }
    }

    /// Has holds give nothing back from now on, since Open MPI has begun to finalize.
    pub fn void_holds() {
        TEARING_DOWN.store(true, Relaxed);
    }

    /// # Safety
    /// No hold from before [`Comm::void_holds`] may be used or dropped from now on.
    pub unsafe fn honour_holds() {
        TEARING_DOWN.store(false, Relaxed);
    }
}

/// A reference to a communicator. Dropping the last one calls the PML, so no lock may be held.
pub struct CommHold(Comm<'static>);

impl CommHold {
    pub fn comm(&self) -> Comm<'_> {
        self.0
    }
}

impl Drop for CommHold {
    #[inline]
    fn drop(&mut self) {
        if !TEARING_DOWN.load(Relaxed) {
            // SAFETY: this gives back the reference that `hold` took.
            unsafe { sys::rucx_comm_release(self.0) }
        }
    }
}
