//! The entry points of the osc component, and what they need of Open MPI.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::coll::RequestBase;
pub use crate::sys::fields::{
    ERR_ARG, ERR_GROUP, ERR_NO_MEM, ERR_OP, ERR_RANK, ERR_RMA_ATTACH, ERR_RMA_FLAVOR,
    ERR_RMA_RANGE, ERR_RMA_SHARED, ERR_RMA_SYNC, ERR_TYPE, LOCK_EXCLUSIVE, MODE_NOCHECK,
    MODE_NOSUCCEED, PROC_NULL,
};
use crate::sys::{self, Comm, Datatype, Op, fields};
pub use crate::sys::{Flavor, OscCalls, Processes, Win, WindowPart};

/// The slots that Open MPI calls. They come first in whatever a component keeps for a window.
#[repr(C, align(8))]
pub struct Module(MaybeUninit<[u8; sys::MODULE_BYTES as usize]>);

impl Module {
    pub const UNFILLED: Self = Self(MaybeUninit::uninit());
}

impl Win<'_> {
    #[inline(always)]
    pub fn module(self) -> *mut Module {
        // SAFETY: the window is live.
        unsafe { fields::WINDOW_MODULE.of(self.0).read().cast() }
    }

    /// Fills the module in, and makes it the window's.
    ///
    /// # Safety
    /// Only while the window is being made. The module is writable, and stays in place until it is freed.
    pub unsafe fn set_module(self, module: NonNull<Module>) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_window_set_module(self, module.as_ptr().cast()) }
    }

    /// # Safety
    /// The result is not used once the window's module has been freed.
    pub unsafe fn detach(self) -> Win<'static> {
        // SAFETY: as the caller promises.
        unsafe { Win::from_raw(self.0) }
    }

    /// What `MPI_Win_get_name` would give. It may be empty.
    pub fn name(self) -> String {
        let mut name = [0; sys::WINDOW_NAME_BYTES as usize];
        // SAFETY: the shim writes a C string of at most that size.
        unsafe {
            sys::rucx_window_name(self, name.as_mut_ptr());
            sys::string(name.as_ptr()).unwrap_or_default()
        }
    }

    /// Has `MPI_Win_get_info` show the key, with whatever value the program has last given.
    ///
    /// # Safety
    /// Only while the window is being made, and for a key of at most 27 characters.
    pub unsafe fn show_hint(self, key: &CStr, default: &CStr) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_window_show_hint(self, key.as_ptr(), default.as_ptr()) }
    }

    /// The start of that key's value.
    pub fn hint(self, key: &CStr) -> Option<String> {
        let mut value = [0; sys::HINT_BYTES as usize];
        // SAFETY: the window is live, and the shim writes a C string of at most that size.
        unsafe {
            sys::rucx_window_hint(self, key.as_ptr(), value.as_mut_ptr())
                .then(|| sys::string(value.as_ptr()))?
        }
    }

    /// Makes an inactive request of the window's.
    ///
    /// # Safety
    /// As for [`RequestBase::construct`].
    pub unsafe fn construct_request(self, base: NonNull<RequestBase>) {
        // SAFETY: as the caller promises, and the room is that of a longer request.
        unsafe { sys::rucx_window_request_construct(RequestBase::request(base), self) }
    }
}

impl Processes<'_> {
    /// As [`crate::process::name`] gives them.
    pub fn names(self) -> impl Iterator<Item = u64> {
        // SAFETY: the group is live, and each rank is in it.
        unsafe {
            (0..sys::rucx_processes_count(self))
                .map(move |rank| sys::rucx_processes_member(self, rank))
        }
    }
}

fn succeeded(code: c_int) -> Result<(), c_int> {
    if code == fields::SUCCESS {
        Ok(())
    } else {
        Err(code)
    }
}

/// The collectives by which a window is made. Each fails with MPI's code.
impl Comm<'_> {
    /// The largest of the members' numbers at each place.
    pub fn largest<const N: usize>(self, mut numbers: [i64; N]) -> Result<[i64; N], c_int> {
        // SAFETY: the communicator is live, and the array is that long.
        succeeded(unsafe { sys::rucx_window_agree(self, numbers.as_mut_ptr(), N as c_int) })
            .map(|()| numbers)
    }

    /// Each member's number, by rank.
    pub fn gather(self, own: u64) -> Result<Vec<u64>, c_int> {
        let mut all = vec![0; self.peer_count()];
        // SAFETY: the communicator is live, and each member has its place.
        succeeded(unsafe { sys::rucx_window_gather(self, own, all.as_mut_ptr()) }).map(|()| all)
    }

    /// Replaces the bytes by rank 0's.
    pub fn broadcast(self, bytes: &mut [u8]) -> Result<(), c_int> {
        let len = bytes.len().try_into().expect("they are few");
        // SAFETY: the communicator is live, and the bytes are that many.
        succeeded(unsafe { sys::rucx_window_broadcast(self, bytes.as_mut_ptr(), len) })
    }
}

impl Datatype<'_> {
    /// The one predefined type that it is made of, which may be itself.
    pub fn basis(self) -> Option<Datatype<'static>> {
        // SAFETY: the type is live, and a predefined one always is.
        unsafe {
            NonNull::new(sys::rucx_datatype_basis(self)).map(|basis| Datatype::from_raw(basis))
        }
    }
}

impl Op<'_> {
    /// Whether it is `MPI_REPLACE`.
    pub fn replaces(self) -> bool {
        // SAFETY: it only compares addresses.
        unsafe { sys::rucx_op_replaces(self) }
    }

    /// Whether it is `MPI_NO_OP`.
    pub fn does_nothing(self) -> bool {
        // SAFETY: it only compares addresses.
        unsafe { sys::rucx_op_does_nothing(self) }
    }
}
