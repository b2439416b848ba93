//! Communicators.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{ffi, fields};

// SAFETY: the declarations match those of `shim/members.c`.
unsafe extern "C" {
    safe fn rucx_comm_companions(comm: Comm) -> i32;
    fn rucx_comm_companion_name(comm: Comm, rank: i32) -> u64;
}

/// Open MPI has begun to destroy the communicators that are left, whoever still holds them.
static TEARING_DOWN: AtomicBool = AtomicBool::new(false);

/// A communicator that is live for `'call`. A [`CommHold`] keeps it for longer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Comm<'call>(
    pub(crate) NonNull<c_void>,
    pub(crate) PhantomData<&'call ()>,
);

impl Comm<'_> {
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

    /// Steers the host's choice of collectives, which follows `add_comm`, away from those that would fail.
    pub fn prepare(self) {
        ffi::rucx_comm_prepare(self);
    }

    /// Equal on all members, below 2^63, and perhaps used again after the communicator is freed.
    /// `None` if the host's id does not fit.
    pub fn context(self) -> Option<u64> {
        Some(ffi::rucx_comm_context(self)).filter(|&context| context != u64::MAX)
    }

    /// What `MPI_Comm_get_name` would give, or else the host's own name for it. It may be empty.
    pub fn name(self) -> String {
        let mut name = [0; 64];
        ffi::rucx_comm_name(self, &mut name);
        let name = CStr::from_bytes_until_nul(&name).expect("the shim ends the name");
        name.to_string_lossy().into_owned()
    }

    pub fn rank(self) -> u32 {
        ffi::rucx_comm_rank(self) as u32
    }

    /// The size of the group that ranks in sends and receives refer to: an intercommunicator's
    /// remote group.
    pub fn peer_count(self) -> usize {
        ffi::rucx_comm_peers(self) as usize
    }

    /// A peer's job and rank in it, as [`crate::process::name`] gives them.
    pub fn peer_name(self, rank: usize) -> u64 {
        assert!(rank < self.peer_count());
        // SAFETY: the rank is in the group.
        unsafe { ffi::rucx_comm_peer_name(self, rank as i32) }
    }

    /// The names of all its processes, an intercommunicator's own group included.
    pub fn members(self) -> impl Iterator<Item = u64> {
        // SAFETY: the rank is in that group.
        let own = (0..rucx_comm_companions(self))
            .map(move |rank| unsafe { rucx_comm_companion_name(self, rank) });
        own.chain((0..self.peer_count()).map(move |rank| self.peer_name(rank)))
    }

    /// Whether it lives until MPI is finalized, and so needs no hold.
    pub fn is_permanent(self) -> bool {
        ffi::rucx_comm_is_permanent(self)
    }

    #[inline]
    pub fn hold(self) -> CommHold {
        ffi::rucx_comm_retain(self);
        // SAFETY: the hold has a reference, and lends the handle only while it has.
        CommHold(unsafe { self.detach() })
    }

    /// # Safety
    /// The result must not be used once the communicator has been through the PML's `del_comm`.
    pub unsafe fn detach(self) -> Comm<'static> {
        Comm(self.0, PhantomData)
    }

    /// Whether holds still mean anything: not once the host has begun to finalize.
    pub fn honour_holds(are_honoured: bool) {
        TEARING_DOWN.store(!are_honoured, Relaxed);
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
            unsafe { ffi::rucx_comm_release(self.0) }
        }
    }
}
